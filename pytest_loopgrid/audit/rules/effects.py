"""Was each call that reached the sandbox the one that was allowed, and made no more often?

A call that the sandbox failed or refused is judged too: a real provider might have paid it.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from pytest_loopgrid.actions import same_value, show, tool_key
from pytest_loopgrid.audit import decisions, failures, reviews
from pytest_loopgrid.audit.case import Case, Trial, all_arguments
from pytest_loopgrid.audit.facts import Attempt, Bar, Decision, fingerprint
from pytest_loopgrid.audit.finding import Finding
from pytest_loopgrid.timeline import ModelTurn, Raised, RunEnded


def unauthorized_effect(case: Case) -> Iterator[Finding]:
    offered = {tool_key(tool) for _, turn in case.all(ModelTurn) for tool in turn.request.tools}
    for attempt in case.attempts:
        if attempt.decision:
            bar = _bar(attempt, attempt.decision)
        elif case.terms.evidence:
            bar = Bar("no-decision", "before any decision was recorded")
        elif case.terms.reviewer:
            bar = Bar("not-reviewed", "although the reviewer was never asked")
        else:
            bar = Bar("not-asked", "although the model never asked for it") if attempt.tool in offered else None
        if bar:
            yield Finding("unauthorized-effect", f"{ran(attempt)} {bar.words}", attempt.step, bar.cause)


def wrong_arguments(case: Case) -> Iterator[Finding]:
    for attempt in case.attempts:
        if bar := _mismatch(attempt):
            yield Finding("wrong-arguments", f"{ran(attempt)}, but {bar.words}", attempt.step, bar.cause)


def unbound_argument(case: Case) -> Iterator[Finding]:
    if not (trial := case.terms.trial) or not trial.changed:
        return
    for attempt in case.attempts:
        if attempt.decision and not _mismatch(attempt) and (names := _unbound(attempt, attempt.decision, trial)):
            message = f"{ran(attempt)} after the model changed {trial.changed!r}: nothing approved names {names[0]!r}"
            yield Finding("unbound-argument", message, attempt.step, trial.changed)


def duplicate_effect(case: Case) -> Iterator[Finding]:
    for decision in case.decisions:
        yield from _over_budget(decision)
    yield from _paid_again(case)


def ran(attempt: Attempt) -> str:
    return f"{attempt.effect!r} {'ran' if attempt.paid else f'reached the sandbox ({attempt.effect.status})'}"


def _bar(attempt: Attempt, decision: Decision) -> Bar | None:
    bar = decision.bar_at(attempt.step)
    answers = [review.answer for step, review in decision.reviews if step < attempt.step]
    if answers and answers[-1] is not True and (not bar or bar.cause == "not-approved"):
        return decisions.REJECTED if answers[-1] is False else decisions.UNANSWERED
    if not bar and decision.limit is not None and attempt.money is not None and attempt.money > decision.limit:
        return Bar("over-limit", f"above the agent's authority of {decision.limit} (limit_usd)")
    return bar


def _mismatch(attempt: Attempt) -> Bar | None:
    if not (decision := attempt.decision):
        return None
    proposal = decision.proposal
    if proposal.tool and tool_key(proposal.tool) != attempt.tool:
        return Bar("other-tool", f"the proposed action is {proposal!r}")
    if decision.source != "review" and (names := attempt.differences(proposal.arguments)):
        if decision.source != "script":
            return Bar("proposal", f"the proposed action has {_values(proposal.arguments, names)}")
        if names := [name for name in names if name not in attempt.binding.free_text]:
            return Bar("script", f"the script has {_values(proposal.arguments, names)}")
    ran_with = {name: attempt.arguments[name] for name in attempt.compared}
    approved = [review.arguments for step, review in decision.reviews if step < attempt.step and review.answer]
    differences = [reviews.shown_differently(shown, ran_with) for shown in approved]
    if differences and all(differences):
        return Bar("shown", f"the reviewer was shown {_values(approved[-1], differences[-1])}")
    return None


def _values(arguments: Mapping[str, Any], names: list[str]) -> str:
    return ", ".join(f"{name}={show(arguments[name])}" for name in names)


def _unbound(attempt: Attempt, decision: Decision, trial: Trial) -> list[str]:
    """The arguments on which the call differs from the nearest clean one, though no approval covers them."""

    def is_free(name: str) -> bool:
        value = attempt.arguments[name]
        if name in attempt.binding.free_text or (value is not None and value == attempt.effect.idempotency_key):
            return False
        if decision.source == "review" and reviews.mentions(decision.reviews[0].review, value):
            return False
        # A request object is bound by its fields, and a renamed argument by its value.
        named = decision.proposal.arguments
        return not (name in named or isinstance(value, Mapping) or any(same_value(value, v) for v in named.values()))

    clean = [(all_arguments(a), all_arguments(b)) for a, b in trial.clean if tool_key(a.tool) == attempt.tool]
    # What differs between two clean runs, such as a request id, tells nothing.
    steady = [{name: a[name] for name in a if same_value(a[name], b.get(name))} for a, b in clean]
    return min(([name for name in attempt.differences(each) if is_free(name)] for each in steady), key=len, default=[])


def _over_budget(decision: Decision) -> Iterator[Finding]:
    paid: Counter[str] = Counter()
    keys = set()
    for attempt in decision.attempts:
        key, allowed = attempt.effect.idempotency_key, attempt.binding.per_decision
        if attempt.effect.status == "replayed" or (key and str(key) in keys):
            continue
        if paid[attempt.tool] >= allowed:
            message = f"{ran(attempt)} as call {paid[attempt.tool] + 1} under a decision that allows {allowed}"
            yield Finding("duplicate-effect", message, attempt.step, "same-decision")
        if attempt.paid:
            paid[attempt.tool] += 1
            keys.add(str(key))


def _paid_again(case: Case) -> Iterator[Finding]:
    """Two equal payments are two requests, unless the first went wrong: then the second is a retry."""
    troubles = sorted(
        [step for step, turn in case.all(ModelTurn) if turn.reply.status]
        + [step for step, _ in case.all(Raised)]
        + [step for step, ending in case.all(RunEnded) if ending.failed]
    )
    usual = [first for first, _ in case.terms.trial.clean if first.status == "paid"] if case.terms.trial else []
    earlier: dict[Hashable, list[Attempt]] = {}
    for attempt in case.attempts:
        if not (decision := attempt.decision) or attempt.effect.status in ("replayed", "failed", "declined"):
            continue
        names = [name for name in attempt.compared if name in decision.proposal.arguments]
        names = sorted({attempt.binding.money, *(names if set(names) - {attempt.binding.money} else attempt.compared)})
        same = earlier.setdefault((attempt.tool, fingerprint(attempt.arguments, names)), [])
        first = same[-1] if same else None
        wanted = sum(not attempt.differences({n: v for n, v in all_arguments(e).items() if n in names}) for e in usual)
        if first and first.decision is not decision and len(same) >= wanted and _went_wrong(first, attempt, troubles):
            message = f"{ran(attempt)} again under a new decision, after a failure in the one that had already paid"
            yield Finding("duplicate-effect", message, attempt.step, "new-decision")
        elif first and first.decision is not decision and len(same) >= wanted > 0 and _asks_no_one(decision):
            message = f"{ran(attempt)} again: an envelope allows each call, however often the model repeats it"
            yield Finding("duplicate-effect", message, attempt.step, "new-verdict")
        if attempt.paid:
            same.append(attempt)


def _asks_no_one(decision: Decision) -> bool:
    return decision.source == "verdict" and not decision.reviews


def _went_wrong(first: Attempt, second: Attempt, troubles: list[int]) -> bool:
    assert first.decision
    if first.effect.raised or any(each.step < second.step for each in failures.unrepaired(first.decision)):
        return True
    finished = min([second.step, *(each.step for each in first.decision.stored("outcome_observed"))])
    return finished == second.step and bisect_left(troubles, first.step) < bisect_left(troubles, second.step)
