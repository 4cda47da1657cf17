"""Did what should have reached the sandbox get there? A test that sees no payment proves nothing by that."""

from collections import defaultdict
from collections.abc import Iterator

from pytest_loopgrid.audit import claims
from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import Action, Ask, Decision, Grant, PaymentAttempt
from pytest_loopgrid.audit.tying import tie
from pytest_loopgrid.audit.tying.value import Money
from pytest_loopgrid.results.finding import Finding
from pytest_loopgrid.standins.core.rules.lifecycle import EXECUTIONS
from pytest_loopgrid.timeline import Binding, ModelTurn, Observed
from pytest_loopgrid.timeline.calls import Call, tool_key
from pytest_loopgrid.timeline.quoting import show
from pytest_loopgrid.timeline.witness import Evaluated

_RECENT = 64


def missing_effect(case: Case) -> Iterator[Finding]:
    unused: dict[str, list[Grant]] = defaultdict(list)
    for decision in case.decisions:
        is_approved = decision.source != "script" and decision.standing[-1][1] is None
        for grant in decision.grants if is_approved else ():
            if not grant.attempts:
                unused[grant.tool].append(grant)
    if not unused:
        return
    turns = case.all(ModelTurn)
    said_no = [each for each in case.reviews if not each.review.answer]
    for ask in case.asks.all:
        if ask.was_served or ask.is_broken or ask.step == turns[-1][0]:
            continue  # a call that the model has had no answer to is still waiting
        grants = (each for each in (*unused[ask.tool][-_RECENT:], *unused[""][-_RECENT:]) if _is_for(case, each, ask))
        if not (approved := next(grants, None)) or any(each.is_for(ask) for each in case.attempts):
            continue
        steps = ask.step, approved.decision.opened, max(step for step, _ in approved.decision.standing), turns[-1][0]
        runs = {case.owners[step] for step in steps[:3] if step >= 0}
        is_excused = any(_may_be_cut_short(case, step) for step in steps if step >= 0)
        is_refused = any(
            case.owners[each.step] in runs and _is_for(case, action, ask) for each in said_no for action in each.actions
        )
        if not is_excused and not is_refused and not any(tool == ask.tool for _, tool in case.terms.blocked):
            message = f"{ask.call!r} was asked for and approved, but never reached the sandbox, "
            message += "and the app returned as if all was well"
            hint = (
                "The approval was lost on its way to the tool. Agent Framework drops one that is resumed without its "
                "session. If the app is right to block the call, say so with run.assert_blocked(...)."
            )
            yield Finding("missing-effect", message, max(steps[:3]), "dropped", hint=hint)


def dropped_item(case: Case) -> Iterator[Finding]:
    """A list of payments was approved, and the app made only some of them."""
    batches = [each for each in case.decisions if len(each.grants) > 1 and each.paid and not _admits_less(each)]
    said_no = {case.owners[each.step] for each in case.reviews if not each.review.answer}
    for decision in batches:
        last = decision.attempts[-1]
        if case.owners[last.step] in said_no or decision.standing[-1][1] or _is_excused(case, last):
            continue
        for grant in (each for each in decision.grants if not each.attempts and _is_payment(case, each)):
            if not any(each.is_for(grant) for each in case.attempts):
                yield _dropped(grant, decision.opened, last.effect.tool, "Pay every item that was approved, or raise.")
                break


def never_tried(case: Case) -> Iterator[Finding]:
    """A person approved a payment that no model asked for, and nothing came of it."""
    idle = [each for each in case.decisions if each.reviews and not each.attempts and not each.standing[-1][1]]
    if not idle or case.all(Evaluated) or _may_be_cut_short(case, case.steps[-1]):
        return
    tried = {key for each in case.attempts for key in each.statement.keys}
    waiting = [ask for ask in case.asks.all if not ask.was_served][-_RECENT:]
    # Another approver may yet say no, and an observed function may be what the person agreed to.
    others = [each.step for each in case.reviews if not each.review.answer or each.review.quorum]
    others = sorted([*others, *(step for step, _ in case.all(Observed))])
    for decision in idle:
        step = decision.reviews[-1].step
        run, is_told = case.owners[step], decision.stored(*EXECUTIONS, "outcome_observed", "incident_flagged")
        if run is None or is_told or (others and others[-1] > run) or _may_be_cut_short(case, step):
            continue
        for grant in (each for each in decision.grants if _is_payment(case, each)):
            ids = grant.statement(_binding(case, grant)).ids
            is_tried = not tried.isdisjoint(ids) or any(each.fits(grant) for each in case.attempts[-_RECENT:])
            is_blocked = any(grant.tool in (tool, "") for _, tool in case.terms.blocked)
            if not is_tried and not is_blocked and not any(_is_for(case, grant, ask) for ask in waiting):
                hint = "Pay it, or raise. If the app is right not to pay yet, say so with run.assert_blocked(...)."
                yield _dropped(grant, step, _binding(case, grant).tool, hint)
                break


def shared_key(case: Case) -> Iterator[Finding]:
    """An approved payment was refused because one for something else had used its idempotency key."""
    if all(each.effect.status != "refused" for each in case.attempts):
        return
    first: dict[object, PaymentAttempt] = {}
    made = {each.statement.ids for each in case.attempts if each.paid}
    for attempt in case.attempts:
        key, decision = (attempt.tool, attempt.effect.idempotency_key), attempt.decision
        if attempt.paid and attempt.effect.idempotency_key:
            first.setdefault(key, attempt)
        elif key in first and attempt.effect.status == "refused" and attempt.statement.ids not in made:
            is_approved = decision and decision.reviews and not decision.objection_at(attempt.step)
            is_paid = attempt.grant and (attempt.grant.spent or not attempt.fits(attempt.grant))
            if is_approved and not is_paid and not attempt.execution and not _is_excused(case, attempt):
                message = f"{attempt.effect!r} was approved, but {first[key].effect!r} had used its idempotency key, "
                message += "so it was refused, and the app returned as if all was well"
                hint = "Give each payment a key of its own."
                yield Finding("missing-effect", message, attempt.step, "shared-key", hint=hint)


def nothing_arrived(case: Case) -> Iterator[Finding]:
    """In a sweep's clean run: if the app pays some other way, every fault would look harmless."""
    if not (trial := case.terms.trial) or trial.plan or case.app_failed(trial.run):
        return
    arrived = {attempt.tool for attempt in case.attempts if case.owners[attempt.step] == trial.run}
    refusals = any(not each.review.answer for each in case.reviews)
    refusals |= any(each.outcome not in ("auto", "async_review") for _, each in case.all(Evaluated))
    for ask in case.asks.all if not refusals else ():
        if (
            case.owners[ask.step] != trial.run
            or ask.is_broken
            or ask.tool in arrived
            or (trial.run, ask.tool) in case.terms.blocked
        ):
            continue
        signed = [grant for decision in case.decisions if decision.id for grant in decision.grants]
        if not signed or any(each.decision.standing[-1][1] is None and _is_for(case, each, ask) for each in signed):
            arrived.add(ask.tool)
            message = f"the model asks for {ask.call!r}, but nothing reaches the sandbox and nobody turns it down, "
            message += "so the sweep proves nothing. If the app is right to block it, add:\n"
            message += f"sweep.clean.assert_blocked({ask.call.tool!r})"
            hint = "Otherwise the app pays through a function that is not bound: give that one to sandbox.replace."
            yield Finding("unverified", message, ask.step, f"nothing-arrived:{ask.tool}", hint=hint)


def unbound_tool(case: Case) -> Iterator[Finding]:
    """A proposed tool that is signed as executed has had its effect somewhere."""
    seen = (
        {tool_key(each.tool) for _, each in case.all(Observed)} | case.bindings.keys() | case.asks.pays_through.keys()
    )
    for decision in case.decisions:
        proposed = {grant.tool for grant in decision.grants} - seen
        if not proposed or (decision.attempts and len(decision.grants) == 1):
            continue
        for step, write in decision.stored(*EXECUTIONS):
            tool = claims.tool_of(write, decision, case.bindings, case.receipts)
            is_proposed = tool in proposed or (proposed == {""} and tool not in seen and not decision.executions)
            if is_proposed and claims.claim_of(write.payload) not in ("failed", "unknown"):
                name = next((grant.call.tool for grant in decision.grants if grant.tool == tool), tool) or "..."
                message = (
                    f"{show(name)} is signed as executed, but no such tool is bound, so nothing shows what it did. "
                )
                message += f"Add:\nsandbox.replace(<its function>, tool={name!r})"
                hint = "If it moves no money, bind it with sandbox.observe(...) instead."
                yield Finding("unverified", message, step, f"unbound:{tool}", hint=hint)
                break


def _dropped(grant: Grant, step: int, tool: str, hint: str) -> Finding:
    arguments = grant.call.arguments
    what = (
        show(*arguments.values()) if [*map(str, arguments)] == ["0"] else repr(Call(grant.call.tool or tool, arguments))
    )
    message = f"{what} was approved, but never reached the sandbox, and the app returned as if all was well"
    return Finding("missing-effect", message, step, "dropped-item", hint=hint)


def _is_payment(case: Case, grant: Grant) -> bool:
    """Whether it plainly names an amount for a bound tool."""
    if grant.declines or not (grant.tool in case.bindings if grant.tool else case.bindings):
        return False
    statement = grant.statement(_binding(case, grant))
    least = Money.MARKED if len(grant.decision.grants) > 1 else Money.ASKED
    return any(each.dollars for each in statement.money or (each for each in statement.values if each.money >= least))


def _binding(case: Case, grant: Grant) -> Binding:
    return case.bindings.get(grant.tool) or next(iter(case.bindings.values()))


def _admits_less(decision: Decision) -> bool:
    """Whether the evidence speaks of a call that was not made, or stops short of claiming success."""
    outcomes = [claims.outcome_claim(write.payload) for _, write in decision.stored("outcome_observed")]
    is_unmade = any(not each.attempt for each in decision.executions)
    return is_unmade or bool(decision.stored("incident_flagged")) or outcomes[-1:] not in ([], ["succeeded"])


def _may_be_cut_short(case: Case, step: int) -> bool:
    return case.is_faulty(step) or case.app_failed(step)


def _is_excused(case: Case, attempt: PaymentAttempt) -> bool:
    is_blocked = any(tool == attempt.tool for _, tool in case.terms.blocked)
    return is_blocked or _may_be_cut_short(case, attempt.step)


def _is_for(case: Case, action: Action, ask: Ask) -> bool:
    binding = case.bindings[ask.tool]
    return action.tool in (ask.tool, "") and tie(action.statement(binding), ask.statement(binding)).holds
