"""Does the signed evidence claim anything that the sandbox did not see?"""

from collections.abc import Iterator, Mapping
from typing import Any

from pytest_loopgrid.audit import claims
from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import Decision, Execution, Objection, PaymentAttempt
from pytest_loopgrid.audit.misstatements import FROM_RECEIPT, Calls
from pytest_loopgrid.audit.tying import Statement
from pytest_loopgrid.audit.tying.value import key_of
from pytest_loopgrid.results.finding import Finding
from pytest_loopgrid.timeline.values import leaves, texts

_NEVER_RAN = Objection(
    "never-ran",
    "no such call reached the sandbox",
    "Record an execution from the tool's own result. A cache hit or a blocked call is not one.",
)


def phantom_evidence(case: Case) -> Iterator[Finding]:
    for decision in case.decisions:
        truth = _Truth(case, decision)
        for execution in (*decision.executions, *decision.retellings):
            if (
                execution.stored
                and execution.claim not in ("unknown", "failed")
                and (lie := truth.of_execution(execution))
            ):
                yield lie.finding(
                    "phantom-evidence", f"an execution of {execution.tool} is recorded, but", execution.step
                )
        outcomes = decision.stored("outcome_observed") if _acts_on_sandbox(case, decision) else []
        for step, write in outcomes:
            claim, is_last = claims.outcome_claim(write.payload), step == outcomes[-1].step
            if claim == "succeeded" and (lie := truth.of_success(write.payload, step, is_last=is_last)):
                yield lie.finding("phantom-evidence", "a successful outcome is recorded, but", step)
            elif claim == "succeeded" and len(truth.paid) == 1:
                yield from _unheld_amount(decision, truth.paid[0], write.payload, step)
            elif claim == "failed" and is_last and (paid := _paid_all_the_same(decision, step, write.payload)):
                hint = "A call that raises may have paid. Sign 'unknown' unless the provider said that it failed."
                message = f"the outcome says that it failed, but {paid.effect!r} was paid"
                yield Finding("phantom-evidence", message, step, "outcome-failed", hint=hint)


class _Truth:
    """What became of one decision's calls."""

    def __init__(self, case: Case, decision: Decision) -> None:
        self._case, self._decision, self.paid = case, decision, decision.paid
        self._calls: dict[str | None, Calls] = {}

    def of_execution(self, execution: Execution) -> Objection | None:
        decision, attempt, calls = self._decision, execution.attempt, self._settled(execution.tool)
        settled = calls.attempts
        if not attempt:
            if execution in decision.retellings:
                attempt = next(iter(settled or decision.attempts), None)
            elif settled:
                attempt = settled[0] if self._may_repeat(execution, calls) else None
            else:
                attempt = next(iter(self._done_before(execution.payload, execution.step)), None)
        if not attempt:
            return _NEVER_RAN
        if attempt.settled:
            return (calls if settled else Calls(self._case, decision, [attempt])).misstated_in(execution.payload)
        # "returned" and "completed" speak of the tool's function, which may hand back a failure as its result.
        admitted = self._case.app_failed(execution.step) or _admits_failure(decision)
        if execution.claim == "returned" or (execution.claim == "completed" and admitted):
            return None
        hint = "Check the provider's answer, and raise or record a failure when nothing was paid."
        return Objection("not-paid", f"nothing was paid: the call {_ending(attempt)}", hint)

    def of_success(self, payload: Mapping[str, Any], step: int, *, is_last: bool) -> Objection | None:
        decision, calls = self._decision, self._settled()
        if not calls.attempts:
            calls = Calls(self._case, decision, self._done_before(payload, step))
        settled = calls.attempts
        tried = (each for each in decision.grants if each.attempts) if is_last or not settled else ()
        unpaid = [grant.attempts[-1] for grant in tried if not any(each.settled for each in grant.attempts)]
        if not settled or (unpaid and len(decision.grants) > 1):
            what = f"{unpaid[0].effect!r} was not paid" if settled else "nothing was paid"
            how = f": the call {_ending(unpaid[0])}" if unpaid else ""
            return Objection("outcome-unpaid", what + how, FROM_RECEIPT)
        if is_last and all(each.reversed_at for each in settled):
            hint = "A refund can fail after it succeeded. Sign a new outcome when the provider says so."
            return Objection("outcome-reversed", f"{settled[-1].effect!r} failed afterwards", hint)
        return calls.misstated_in(payload)

    def _settled(self, tool: str | None = None) -> Calls:
        if tool not in self._calls:
            settled = [each for each in self._decision.attempts if each.settled and tool in (None, each.tool)]
            self._calls[tool] = Calls(self._case, self._decision, settled)
        return self._calls[tool]

    def _may_repeat(self, execution: Execution, settled: Calls) -> bool:
        """Whether it tells a second time of one payment, rather than of a second payment."""
        if execution.follows_lost_reply or self._case.was_redelivered(execution.step):
            return True
        return claims.tells_of_a_repeat(execution.payload) or settled.are_cited_in(execution.payload)

    def _done_before(self, payload: Mapping[str, Any], step: int) -> list[PaymentAttempt]:
        """The payment that a retry or a redelivery found already made."""
        case, decision = self._case, self._decision
        is_retry = claims.tells_of_a_repeat(payload) or case.was_redelivered(step) or case.is_faulty(step)
        cited = [each for text in texts(payload) for each in case.answered.get(text, ())]
        is_retry = is_retry or any(case.app_failed(each.step) for each in cited)
        earlier = (each for each in (cited or case.attempts if is_retry else ()) if each.stands_at(step))
        return [each for each in earlier if each.decision is not decision and any(map(each.is_for, decision.grants))]


def _unheld_amount(
    decision: Decision, attempt: PaymentAttempt, payload: Mapping[str, Any], step: int
) -> Iterator[Finding]:
    """An amount that turns up nowhere else, for a call in which no parameter is known to hold the money."""
    if attempt.likely_money is not None:
        return
    if not (number := attempt.likeliest_number) or number.name.is_id or number.name.is_party:
        return
    seen = decision.known | attempt.statement.keys | {*map(key_of, leaves(attempt.effect.result))}
    for value in Statement(payload, attempt.binding).money:
        if value.dollars and seen.isdisjoint({value.dollars, value.dollars * 100}):
            message = f"the outcome says {value}, but {attempt.ran} with no parameter known to hold its money. "
            message += f"Add:\nsandbox.replace(..., tool={attempt.effect.tool!r}, money={number.path[-1]!r})"
            hint = "If no parameter holds it, have the tool's `returns` give the amount."
            yield Finding("unverified", message, step, f"outcome:{attempt.tool}", hint=hint)


def _paid_all_the_same(decision: Decision, step: int, payload: Mapping[str, Any]) -> PaymentAttempt | None:
    """A plan of which a part failed may be called a failure, and so may a repeat that paid nothing."""
    paid = [each for each in decision.attempts if each.stands_at(step)]
    is_partial = any(not each.settled for each in decision.attempts) and (
        len(decision.grants) > 1 or any(each.binding.per_decision > 1 for each in paid)
    )
    return paid[-1] if paid and not is_partial and not claims.tells_of_a_repeat(payload) else None


def _acts_on_sandbox(case: Case, decision: Decision) -> bool:
    if decision.attempts or decision.executions:
        return True
    unnamed = (grant for grant in decision.grants if not grant.tool)
    has_money = any(grant.statement(binding).money for grant in unnamed for binding in case.bindings.values())
    return has_money or any(grant.tool in case.bindings for grant in decision.grants)


def _admits_failure(decision: Decision) -> bool:
    return bool(decision.stored("incident_flagged", "outcome_observed") or decision.paid)


def _ending(attempt: PaymentAttempt) -> str:
    return "failed" if attempt.effect.status == "failed" else f"was {attempt.effect.status}"
