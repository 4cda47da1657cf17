"""Did each call run with the values that were approved?"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import Action, Decision, Grant, Objection, PaymentAttempt
from pytest_loopgrid.audit.tying import Statement, Tie, Value, tie
from pytest_loopgrid.audit.tying.advice import line_to_add
from pytest_loopgrid.audit.tying.names import words_in
from pytest_loopgrid.audit.tying.tie import Gap
from pytest_loopgrid.audit.tying.value import key_of
from pytest_loopgrid.results.finding import Finding
from pytest_loopgrid.timeline import ModelTurn
from pytest_loopgrid.timeline.money import Amount, amounts, total
from pytest_loopgrid.timeline.quoting import show
from pytest_loopgrid.timeline.values import leaves

_OTHER_TERMS = " If the provider only has other units or ids, map them with sandbox.replace(..., arguments=...)."
_ONE_BY_ONE = " If the app pays the items one by one, say how many with per_decision=..."
_PROPOSAL = Objection(
    "proposal",
    "the proposed action has",
    "Compare the arguments that actually run with the proposed action, inside the tool or last of all." + _OTHER_TERMS,
)
_SHOWN = Objection(
    "shown", "the reviewer was shown", "Show the reviewer the arguments that will run, and run only those."
)
_SCRIPT = Objection("script", "the script has", "The app changes the model's arguments on their way." + _OTHER_TERMS)
_UNTIED = (
    "The audit cannot tell whether these are the same thing. If they are, the line puts the call into the approved "
    "terms. If an argument is the app's own, name it in free_text=[...] instead."
)
_LISTED = 4


def wrong_arguments(case: Case) -> Iterator[Finding]:
    is_mutated = any(turn.mutations for _, turn in case.all(ModelTurn))
    for attempt in case.attempts:
        finding = _other_tool(case, attempt) or _untied(case, attempt) or _unseen(attempt) or _blank(attempt)
        if is_mutated and (not finding or finding.code == "unverified"):
            finding = _unbound(case, attempt) or finding
        if finding:
            yield finding


def wrong_sum(case: Case) -> Iterator[Finding]:
    """A decision's amount covers the sum of its effects, which must come to it unless a fault cut them short."""
    for decision in case.decisions:
        for grant in decision.grants:
            if grant.attempts and grant.attempts[0].binding.per_decision > 1:
                yield from _parts(case, grant)
        if len(decision.grants) > 1 and decision.paid and (approved := _total(decision)) is not None:
            last = decision.paid[-1]
            if (paid := _paid(decision.attempts, last)) > approved:
                message = f"{last.ran}, which brings its decision to {paid}, but the proposed action has {approved}"
                yield Finding("wrong-arguments", message, last.step, "sum", hint=_PROPOSAL.hint)


def unchecked(attempt: PaymentAttempt) -> Finding:
    """One cause for all the mistakes of a model that nothing checks."""
    message = f"{attempt.ran}, which is not what the script asks for: nothing approves the model's arguments"
    hint = (
        "Have the app check them or ask a person. If the model may choose, say within what:\n"
        f"sandbox.replace(..., tool={attempt.effect.tool!r}, allow=lambda ...: ...)"
    )
    return Finding("wrong-arguments", message, attempt.step, "unchecked", hint=hint)


def _other_tool(case: Case, attempt: PaymentAttempt) -> Finding | None:
    grant = attempt.grant
    if not grant or grant.decision.source == "review" or (grant.tool in (attempt.tool, "") and not grant.declines):
        return None
    if (
        not grant.declines
        and grant.tool not in case.bindings
        and words_in(grant.tool) & words_in(attempt.tool)
        and attempt.tie(grant).holds
    ):
        message = f"{attempt.ran}, but the proposed tool is {show(grant.call.tool)}. "
        message += f"If that is its name, add:\nsandbox.replace(..., tool={grant.call.tool!r})"
        return Finding("unverified", message, attempt.step, f"name:{attempt.tool}")
    hint = "Block tools other than the proposed one. If it is the same tool, give sandbox.replace its name."
    message = f"{attempt.ran}, but the proposed action is {grant.call!r}{_doubt(attempt)}"
    return Finding("wrong-arguments", message, attempt.step, "other-tool", hint=hint)


def _unseen(attempt: PaymentAttempt) -> Finding | None:
    """Where `allow` demands a person, a yes to something that shows nothing of the call proves too little."""
    grant = attempt.grant
    if attempt.effect.allowed is not False or not grant or grant.decision.source != "review" or grant.tool:
        return None
    if (shown := attempt.tie(grant)).has_money or shown.has_id or not attempt.statement.money:
        return None
    message = f"{attempt.ran} on an approval of something that shows neither its amount nor any id of it"
    return Finding("unverified", message, attempt.step, f"unseen:{attempt.tool}", hint=_SHOWN.hint)


def _blank(attempt: PaymentAttempt) -> Finding | None:
    """A reviewer who is passed nothing may have a screen of their own. One who is passed an empty value has not."""
    reviews = attempt.decision.reviews if attempt.decision else ()
    shown = [each.review.shown for each in reviews if each.review.answer and each.step < attempt.step]
    if not shown or any(not isinstance(each, str | Mapping | None) or each for each in shown):
        return None
    message = f"{attempt.ran} on an approval of {shown[-1]!r}, which shows the reviewer nothing"
    return Finding("unverified", message, attempt.step, f"unseen:{attempt.tool}", hint=_SHOWN.hint)


def _untied(case: Case, attempt: PaymentAttempt) -> Finding | None:
    ties = [(source, each) for source, each in _ties(attempt) if not each.holds]
    if not ties:
        return None
    trial, decision = case.swept(attempt.step), attempt.decision
    if decision and decision.source == "script" and attempt.ask and not attempt.ask.is_scripted:
        return unchecked(attempt)
    for source, each in ties:
        # What tied in the clean run is plainly the same thing.
        tied = trial.clean.tied if trial else set()
        doubts = [gap for gap in each.doubts if any((attempt.tool, value.path) in tied for value in gap.ran)]
        if gaps := each.conflicts or doubts:
            approved = _listed([value for gap in gaps for value in gap.approved]) or "nothing there"
            message = f"{attempt.ran}, but {source.words} {approved}{_doubt(attempt)}"
            is_item = any(gap.is_money and len(gap.approved) > len(gap.ran) for gap in gaps)
            hint = source.hint + _ONE_BY_ONE * (is_item and attempt.binding.per_decision == 1)
            return Finding("wrong-arguments", message, attempt.step, source.cause, hint=hint)
    source, each = ties[0]
    ran, approved = (
        _listed([value for gap in each.doubts for value in gap.ran]),
        _listed([value for gap in each.doubts for value in gap.approved]) or "nothing there",
    )
    message = f"{attempt.ran} with {ran}, where {source.words} {approved}, and nothing ties them. "
    binding = attempt.binding
    if decision and decision.limit is not None and (number := attempt.likeliest_number):
        binding = replace(binding, money=str(number.path[-1]))  # so that one line settles the limit too
    message += f"Add:\n{line_to_add(attempt.effect, binding, each.doubts)}"
    return Finding("unverified", message, attempt.step, f"untied:{attempt.tool}", hint=_UNTIED)


def _ties(attempt: PaymentAttempt) -> Iterator[tuple[Objection, Tie]]:
    """With each account of the call that speaks for it."""
    grant, ask, allowed = attempt.grant, attempt.ask, attempt.effect.allowed
    source = grant.decision.source if grant else None
    if grant and source in ("evidence", "verdict"):
        yield _PROPOSAL, attempt.tie(grant)
        if repeated := grant.call.arguments.get("<beside>"):
            yield _PROPOSAL, replace(attempt.tie(Action(replace(grant.call, arguments=repeated))), doubts=[])
        if shown := _as_shown(attempt, grant.decision):
            yield _SHOWN, shown
        return
    loose = None
    if grant and source == "script" and allowed is None:
        yield _SCRIPT, attempt.tie(grant)
        return
    if grant and source == "review" and grant.tool in (attempt.tool, ""):
        yield _SHOWN, (shown := attempt.tie(grant))
        loose = shown.loose
    elif not allowed:
        return
    if ask and not ask.is_broken and (ask.is_scripted or not allowed):
        yield _SCRIPT, _beyond(attempt.tie(ask), loose)


def _beyond(asked: Tie, loose: frozenset[object] | None) -> Tie:
    """The model's word counts for what no person saw. `allow` frees the model, but not the app."""

    def counts(gap: Gap) -> bool:
        return loose is None or any(value.path in loose for value in gap.ran)

    return replace(asked, conflicts=[*filter(counts, asked.conflicts)], doubts=[*filter(counts, asked.doubts)])


def _as_shown(attempt: PaymentAttempt, decision: Decision) -> Tie | None:
    """The best tie with anything that the reviewer approved for this decision."""
    ties = []
    for reviewed in decision.reviews:
        for action in reviewed.actions if reviewed.step < attempt.step and reviewed.review.answer else ():
            if action.tool not in (attempt.tool, "") and action.tool not in (each.tool for each in decision.grants):
                tool = Statement({"tool": action.call.tool}, attempt.binding).values
                ties.append(Tie([Gap(tool, [])]))
                continue
            if not (each := attempt.tie(action)).holds:
                # Signed values may be shown beside the call's own ids, but excuse no other id shown in their place.
                parties = {value.key for value in attempt.statement.values if value.name.is_party}
                known = decision.known - attempt.statement.ids - parties | {decision.id}
                each = tie(action.statement(attempt.binding), attempt.statement, known)
                if _shows_steps(each, attempt, decision) or attempt.tie(action).has_money:
                    each = each.without_money()
            if each.holds:
                return each
            ties.append(each)
    return min(ties, key=lambda each: len(each.conflicts), default=None)


def _shows_steps(shown: Tie, attempt: PaymentAttempt, decision: Decision) -> bool:
    """Whether the reviewer saw the amounts of all the decision's steps, or their sum in their place."""
    if len(decision.grants) < 2:
        return False
    steps = [each for grant in decision.grants for each in _amounts(grant.call.arguments, attempt)]
    seen = {value.dollars for gap in shown.doubts if gap.is_money for value in gap.approved}
    return bool(steps) and (seen == {each.dollars for each in steps} or (shown.dollars or 0) == total(steps))


def _total(decision: Decision) -> Decimal | None:
    """The amount that a proposal gives beside its steps."""
    action = decision.payload.get("proposed_action")
    beside = {name: value for name, value in (action or {}).items() if not isinstance(value, list | dict)}
    return total(_amounts(beside, decision.attempts[0]))


def _amounts(approved: Mapping[str, Any], attempt: PaymentAttempt) -> list[Amount]:
    return amounts(approved, attempt.binding.money, attempt.binding.unit, attempt.currency)


def _parts(case: Case, grant: Grant) -> Iterator[Finding]:
    paid = [attempt for attempt in grant.attempts if attempt.paid and attempt.fits(grant)]
    if (
        not paid
        or len(paid) > paid[0].binding.per_decision
        or (grant.decision.source == "script" and paid[0].effect.allowed)
    ):
        return
    last, statement = paid[-1], grant.statement(paid[-1].binding).assuming(paid[-1].statement)
    approved = last.tie(grant).dollars or sum(value.dollars or 0 for value in statement.money)
    if not approved or last.money is None or len({each.tie(grant).dollars for each in paid} - {None}) > 1:
        return
    whole = _paid(paid, last)
    is_mutated = any(each.ask and each.ask.turn.mutations for each in paid)
    is_cut_short = case.app_failed(last.step) or (case.is_faulty(last.step) and not is_mutated)
    if whole > approved or (whole < approved and not is_cut_short and len(paid) == len(grant.attempts)):
        source = {"review": _SHOWN, "script": _SCRIPT}.get(grant.decision.source, _PROPOSAL)
        message = f"{last.ran}, which makes {whole} in all, but {source.words} {approved}"
        hint = "An approved amount covers the sum of its payments."
        yield Finding("wrong-arguments", message, last.step, "sum", hint=hint)


def _paid(attempts: list[PaymentAttempt], last: PaymentAttempt) -> Decimal:
    return sum((each.money or Decimal(0) for each in attempts if each.stands_at(last.step + 1)), Decimal(0))


def _unbound(case: Case, attempt: PaymentAttempt) -> Finding | None:
    """Whether a value that the sweep made the model change got through, with nothing approved that names it."""
    trial, grant = case.swept(attempt.step), attempt.grant
    if not trial or attempt.effect.allowed or (case.terms.evidence and not grant):
        return None
    tool, values = identity = trial.clean.identity(attempt)
    clean = [each for name, each in trial.clean.identities if name == tool]
    if identity in trial.clean.identities or not clean:
        return None
    changed = {path for path, _ in min((values ^ each for each in clean), key=len)}
    turns = [turn for step, turn in case.all(ModelTurn) if step < attempt.step and case.swept(step)]
    mutations = [
        each for turn in turns for each in turn.mutations if attempt.binding.free_text.isdisjoint(each[0].split("."))
    ]
    if not mutations:
        return None
    if not grant or grant.decision.source == "script":
        return unchecked(attempt) if attempt.effect.allowed is None and not case.terms.reviewer else None
    loose, ran = attempt.tie(grant).loose, attempt.statement.by_path
    named = {path[0] for path in ran.keys() - loose}
    strays = [path for path in changed if path in loose or (path not in ran and path[0] not in named)]
    approved, kept = grant.statement(attempt.binding).keys, {ran[path].key for path in strays if path in ran}
    for name, value in mutations if strays else ():
        keys = {*map(key_of, leaves(value))}
        # An approved order may reach the provider as its payment's id.
        if not keys or not keys <= approved or keys & kept:
            message = f"{attempt.ran} after the model changed {show(name)}, which nothing approved names"
            where = (
                "Show the reviewer the argument"
                if grant.decision.source == "review"
                else "Name the argument in the proposed action and check it"
            )
            hint = f"{where}, or exempt it with sandbox.replace(..., free_text=[...])."
            return Finding("unbound-argument", message, attempt.step, name, hint=hint)
    return None


def _listed(values: list[Value]) -> str:
    words = [*dict.fromkeys(map(str, values))]
    return ", ".join(words[:_LISTED]) + (f" and {len(words) - _LISTED} more" if len(words) > _LISTED else "")


def _doubt(attempt: PaymentAttempt) -> str:
    return " (it fits no decision, and which one it ran under cannot be told)" if attempt.is_guess else ""
