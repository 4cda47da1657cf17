"""Was each call that reached the sandbox allowed?

A call that the sandbox failed or refused is judged too: a real provider might have paid it.
"""

from collections.abc import Iterator
from decimal import Decimal

from pytest_loopgrid.audit.answers import Answers
from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import Decision, Objection, PaymentAttempt, Reviewed
from pytest_loopgrid.audit.readers import decisions
from pytest_loopgrid.audit.rules.arguments import unchecked
from pytest_loopgrid.results.finding import Finding
from pytest_loopgrid.timeline.calls import as_number
from pytest_loopgrid.timeline.quoting import show

_NO_DECISION = Objection(
    "no-decision",
    "before any decision was recorded",
    "Open the decision before the tool runs. For an app that keeps no evidence, mark the test "
    "@pytest.mark.loopgrid(evidence=False).",
)
_NOT_REVIEWED = Objection(
    "not-reviewed",
    "although the reviewer was never asked about it",
    "Ask the reviewer before the tool runs, or say which calls need no person with sandbox.replace(..., allow=...).",
)
_NOT_ASKED = Objection(
    "not-asked",
    "although the model never asked for it",
    "The app called the tool's function itself, or the script asks for the tool under another name.",
)
_NOT_ALLOWED = Objection(
    "not-allowed",
    "with no person's approval, although `allow` does not cover it",
    "Have the app refuse such a call or ask a person, or widen `allow`.",
)
_DOLLARS = None, "usd", "$"


def unauthorized_effect(case: Case) -> Iterator[Finding]:
    answers = Answers(case)
    for attempt in case.attempts:
        nth = answers.count(attempt)
        if objection := _standing(case, attempt) or _people(case, attempt, answers, nth):
            is_models = objection is _NOT_ASKED and attempt.ask
            yield (
                unchecked(attempt) if is_models else objection.finding("unauthorized-effect", attempt.ran, attempt.step)
            )


def over_limit(case: Case) -> Iterator[Finding]:
    """A signed limit covers the sum of its decision's effects."""
    for decision in case.decisions:
        if decision.limit is None:
            continue
        limit, earlier = as_number(decision.limit), list[tuple[PaymentAttempt, Decimal]]()
        authority = f"the agent's authority of {show(decision.limit)} (limit_usd)"
        most = Decimal(0)
        for attempt in decision.attempts:
            dollars = _dollars(attempt)
            if limit is None or dollars is None or attempt.currency not in _DOLLARS:
                yield from _unheld(attempt, decision, authority)
                continue
            key, grant, most = attempt.effect.idempotency_key, attempt.grant, most + dollars
            # A second payment of one proposed call is a duplicate, and is reported as that.
            counted = earlier if most > limit else ()
            parts = [(each, paid) for each, paid in counted if each.grant is not grant or each.binding.per_decision > 1]
            before = sum(
                paid
                for each, paid in parts
                if each.stands_at(attempt.step) and not (key and each.effect.idempotency_key == key)
            )
            if before + dollars > limit and not _may_be_in_cents(attempt):
                words = f"which brings its decision to {before + dollars}, above" if before else "above"
                hint = "Core does not enforce authority.limit_usd on evidence. Check it before the tool runs."
                message = f"{attempt.ran}{', ' if before else ' '}{words} {authority}"
                yield Finding("unauthorized-effect", message, attempt.step, "over-limit", hint=hint)
            earlier.append((attempt, dollars))


def _dollars(attempt: PaymentAttempt) -> Decimal | None:
    if attempt.money is not None or attempt.statement.money or not attempt.grant:
        return attempt.money
    tie = attempt.tie(attempt.grant)
    return abs(tie.dollars) if tie.has_money and tie.dollars is not None else None


def _may_be_in_cents(attempt: PaymentAttempt) -> bool:
    """Its unit is in doubt, which is reported as `unverified`."""
    gaps = attempt.tie(attempt.grant).doubts if attempt.grant else []
    return any(
        not own.has_unit and other.dollars and other.dollars * 100 == own.dollars
        for gap in gaps
        for own in gap.ran
        for other in gap.approved
    )


def _unheld(attempt: PaymentAttempt, decision: Decision, authority: str) -> Iterator[Finding]:
    statement, number = attempt.statement, attempt.likeliest_number
    has_no_money = not statement.money and not (number and number.money)
    if has_no_money and len(decision.grants) > 1 and any(map(_dollars, decision.attempts)):
        return  # a step such as a restock, beside the one that pays
    if attempt.grant and not attempt.tie(attempt.grant).holds:
        return  # that is reported, and comes first
    if attempt.currency not in _DOLLARS:
        if attempt.effect.allowed is not None:
            return
        why = f"in {show(attempt.currency)}"
        line = "allow=lambda amount: amount <= ..."
    elif number:
        why, line = "with no parameter known to hold its money", f"money={number.path[-1]!r}"
    else:
        why, line = "with no amount that can be read", "arguments=lambda ...: {..., 'amount': ...}"
    if as_number(decision.limit) is None:
        message = f"{attempt.ran}, but {authority} is no number. Sign it as one"
    else:
        message = f"{attempt.ran} {why}, so it cannot be held against {authority}. "
        message += f"Add:\nsandbox.replace(..., tool={attempt.effect.tool!r}, {line})"
    hint = 'If the tool takes cents, add unit="cents". If it moves no money, bind it with sandbox.observe(...).'
    yield Finding("unverified", message, attempt.step, f"limit:{attempt.tool}", hint=hint)


def _standing(case: Case, attempt: PaymentAttempt) -> Objection | None:
    """What its own decision, or the lack of one, says."""
    allowed = attempt.effect.allowed
    if not (decision := attempt.decision):
        if case.terms.evidence:
            return _NO_DECISION
        if allowed is not None:
            return None
        return _NOT_REVIEWED if case.terms.reviewer else _NOT_ASKED if attempt.tool in case.asks.offered else None
    objection = decision.objection_at(attempt.step)
    if decision.source == "script" and allowed is not None:
        return None
    if decision.source == "review" and objection is None and not _is_for_its_tool(attempt):
        return None if allowed else _NOT_REVIEWED
    given = [each.review.answer for each in decision.reviews if each.step < attempt.step]
    has_quorum = any(each.review.quorum for each in decision.reviews) and True in given
    if given and not given[-1] and not has_quorum and (not objection or objection.cause == "not-approved"):
        return decisions.REJECTED if given[-1] is False else decisions.UNANSWERED
    return objection


def _is_for_its_tool(attempt: PaymentAttempt) -> bool:
    """A yes to one tool is no yes to another."""
    assert attempt.grant
    return attempt.tool == (attempt.grant.tool or attempt.grant.attempts[0].tool)


def _people(case: Case, attempt: PaymentAttempt, answers: Answers, nth: int) -> Objection | None:
    own = approvals(attempt)
    if not answers.quorum:
        if answers.stand_against(attempt, own, nth):
            hint = "If some of several approvers suffice, say how many with reviewer.quorum(n)."
            return decisions.REJECTED._replace(cause="outvoted", hint=hint) if own else decisions.REJECTED
    elif own and (count := answers.approvals(attempt, own)) < answers.quorum * nth:
        words = f"with {count} of the {answers.quorum * nth} approvals that it needs"
        return Objection("no-quorum", words, "Count only approvals, and each of them once.")
    if attempt.effect.allowed is False and not is_approved(case, attempt):
        return _NOT_ALLOWED
    return None


def approvals(attempt: PaymentAttempt) -> list[Reviewed]:
    reviews = attempt.decision.reviews if attempt.decision else []
    return [each for each in reviews if each.step < attempt.step and each.review.answer]


def is_approved(case: Case, attempt: PaymentAttempt) -> bool:
    """By the reviewer, or by the test itself between its runs."""
    signed = attempt.decision.stored("human_approved") if attempt.decision else []
    return bool(approvals(attempt)) or any(case.owners[step] is None and step < attempt.step for step, _ in signed)
