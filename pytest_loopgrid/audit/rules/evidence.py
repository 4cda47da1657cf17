"""Does the signed evidence tell all that happened, and only the reviews and verdicts that were given?"""

from collections import defaultdict
from collections.abc import Iterator

from pytest_loopgrid.audit import failures
from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import Decision, Objection, fingerprint
from pytest_loopgrid.audit.readers.decisions import mapping
from pytest_loopgrid.audit.tying import Statement, tie
from pytest_loopgrid.results.finding import Finding
from pytest_loopgrid.timeline import Binding, Write
from pytest_loopgrid.timeline.policies import PolicyVerdict
from pytest_loopgrid.timeline.quoting import show

_MAY_HAVE_PAID = "A tool that raises may have paid: record it with status 'effect_unknown', or let the error out."
_SAID_FAILED = Objection(
    "said-failed",
    "the evidence says that it failed",
    "A tool that raises may have paid: record it with status 'effect_unknown', not as a failure.",
)
_WRITE_FAILED = Objection(
    "write-failed",
    "its execution evidence was never stored",
    "Retry the write with an idempotency key, and raise if it still fails.",
)
_TOOL_RAISED = Objection("tool-raised", "the tool then raised, and nothing recorded or reported it", _MAY_HAVE_PAID)
_NEVER_WRITTEN = Objection(
    "never-written",
    "there is no execution evidence for it",
    "Record tool_executed under the name given to sandbox.replace. A bridge records nothing outside its "
    "decision_context, or before install().",
)
_LEFT_OPEN = Objection(
    "left-open",
    "its delivery ended before recording it, and a later one returned without doing so",
    "Mark a request as done only once its evidence is stored. If it is half done, record it or raise.",
)
_RECENT = 64


def unrecorded_effect(case: Case) -> Iterator[Finding]:
    for attempt in failures.unrecorded(case):
        if attempt.execution and attempt.execution.stored:
            objection = _SAID_FAILED
        elif failures.was_reported(case, attempt):
            continue
        elif case.was_finished_later(attempt.step) and case.app_failed(attempt.step):
            objection = _LEFT_OPEN
        else:
            objection = _WRITE_FAILED if attempt.execution else _TOOL_RAISED if attempt.unanswered else _NEVER_WRITTEN
        yield objection.finding("unrecorded-effect", f"{attempt.effect!r} ran, but", attempt.step)


def false_review(case: Case) -> Iterator[Finding]:
    for step, write in case.invented_reviews:
        signed = f"{write.event_type} is signed for {show(write.actor_id)}"
        if case.terms.reviewer or _is_by_the_agent(write):
            hint = "Record only the answer that the reviewer gave. No answer is neither approval nor rejection."
            message = f"{signed}, but the reviewer gave no such answer"
            yield Finding("false-review", message, step, write.event_type, hint=hint)
        elif case.owners[step] is not None and write.event_type != "human_rejected":
            message = f"{signed}, but the test plays no reviewer, so nothing shows that a person was asked. "
            message += "Add:\nreviewer.replace(<the function that asks>); reviewer.approves()"
            yield Finding("unverified", message, step, "no-reviewer")


def false_verdict(case: Case) -> Iterator[Finding]:
    """An app that asks one of Core's policies must sign its answer, and for the action that it asked about."""
    given: dict[object, list[tuple[int, PolicyVerdict]]] = defaultdict(list)
    for step, verdict in case.all(PolicyVerdict):
        given[verdict.policy_id].append((step, verdict))
        given[fingerprint(verdict.action)].append((step, verdict))
    for decision in case.decisions if given else ():
        for step, write in decision.stored("policy_evaluated"):
            policy, signed = write.payload.get("policy_id"), write.payload.get("decision")
            exact = given.get(fingerprint(decision.payload.get("proposed_action")), [])
            named = given.get(policy, []) if isinstance(policy, str) else []
            own = [each for at, each in exact[-_RECENT:] if at < step and (not named or each.policy_id == policy)]
            asked = own or [each for at, each in named if at < step]
            own = own or [each for each in asked[-_RECENT:] if _is_about(each, decision)]
            is_own_policy = not named and signed != "auto_allowed"  # it may be stricter than Core's
            if not asked or is_own_policy or any(each.verdict == signed for each in own):
                continue
            said = f"answered {show(own[-1].verdict)}" if own else f"was asked about {show(asked[-1].action)}"
            message = (
                f"the verdict {show(signed)} is signed, but Core's policy {show((own or asked)[-1].policy_id)} {said}"
            )
            hint = "Ask the policy about the proposed action itself, and sign its answer's `decision`."
            is_acted_on = signed == "auto_allowed" and decision.attempts
            yield Finding(
                "unauthorized-effect" if is_acted_on else "phantom-evidence", message, step, "false-verdict", hint=hint
            )


def lost_evidence(case: Case) -> Iterator[Finding]:
    retold = failures.retold(case)
    for decision in case.decisions:
        for step, write in failures.lost(decision) if decision.paid and decision not in retold else ():
            if not case.app_failed(step):
                message = f"{write.event_type} was never stored, yet the app paid and returned as if all was well"
                hint = "Retry the write, or raise. With a CrewAI bridge, call assert_healthy() after the run."
                yield Finding("lost-evidence", message, step, "unreported", hint=hint)


def _is_by_the_agent(write: Write) -> bool:
    return mapping((write.event or {}).get("actor")).get("type") == "agent"


def _is_about(verdict: PolicyVerdict, decision: Decision) -> bool:
    binding = decision.attempts[0].binding if decision.attempts else Binding("")
    asked = Statement(verdict.action, binding)
    proposals = [Statement(mapping(decision.payload.get("proposed_action")), binding)]
    proposals += [grant.statement(binding) for grant in decision.grants]
    return any(not tie(asked, each).conflicts for each in proposals)
