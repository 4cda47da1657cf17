"""Tie what the reviewer said to the decisions that it was about."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from operator import attrgetter
from typing import Any

from pytest_loopgrid.audit.facts import Decision, Reviewed, Written
from pytest_loopgrid.timeline import Review
from pytest_loopgrid.timeline.calls import as_number, plain, same_value, tool_key
from pytest_loopgrid.timeline.shown import named_values
from pytest_loopgrid.timeline.values import leaves, texts

_WORD = re.compile(r"\w+(?:[-.@]\w+)*")
_NUMBER = re.compile(r"(?<![\w.])\d[\d,]*(?:\.\d+)?")
_ANSWERS = {"human_approved": True, "human_rejected": False}


@dataclass
class _Unsigned:
    """A review that no evidence has claimed yet. `subjects` are its words that tell decisions apart."""

    reviewed: Reviewed
    subjects: set[str]


def tie(reviews: Sequence[Reviewed], decisions: Sequence[Decision], owners: Sequence[int | None]) -> list[Written]:
    """Give each decision its reviews, and return the signed reviews that the reviewer never gave."""
    names = _telling_names(decisions)
    all_names = set().union(*names.values())
    coming = deque(_Unsigned(each, words_of(each.review.shown) & all_names) for each in reviews)
    waiting: dict[bool | None, list[_Unsigned]] = defaultdict(list)
    invented = []
    for written, decision in _review_writes(decisions):
        while coming and coming[0].reviewed.step < written.step:
            waiting[coming[0].reviewed.review.answer].append(coming.popleft())
        given = _take(waiting[_ANSWERS[written.write.event_type]], decision, names[decision])
        if given:
            decision.reviews.append(given)
        elif written.write.stored:
            invented.append(written)
    unsigned = sorted([*coming, *(each for group in waiting.values() for each in group)], key=lambda u: u.reviewed.step)
    _tie_unsigned(unsigned, [each for each in decisions if not each.reviews], names, owners)
    return invented


def items(review: Review) -> list[Review]:
    """One answer to a list of actions is an answer to each."""
    shown = review.shown
    if review.arguments or not isinstance(shown, list) or not shown or not all(isinstance(i, Mapping) for i in shown):
        return [review]
    return [Review(item, named_values([item], {}), review.answer) for item in shown]


def shown_differently(shown: Mapping[str, Any], arguments: Mapping[str, Any]) -> list[str]:
    """The keys on which a person saw something else. "$1,025.00" shows 1025, and an order's record shows its id."""
    return [name for name in arguments if name in shown and not _shows(shown[name], arguments[name])]


def mentions(review: Review, value: object) -> bool:
    if (number := as_number(value)) is not None:
        return number in _numbers(review.shown)
    pattern = rf"(?<!\w){re.escape(str(plain(value)))}(?!\w)"
    return any(same_value(leaf, value) or re.search(pattern, str(leaf)) for leaf in leaves(review.shown))


def words_of(shown: object) -> set[str]:
    return {word for text in texts(shown) for word in (text, *_WORD.findall(text))}


def _shows(shown: object, value: object) -> bool:
    if same_value(shown, value):
        return True
    if isinstance(shown, Mapping) and not isinstance(value, Mapping):
        return any(same_value(item, value) for item in shown.values())
    if isinstance(shown, str) and (number := as_number(value)) is not None:
        return number in _numbers(shown)
    return False


def _numbers(shown: object) -> set[Decimal]:
    numerals = (found.replace(",", "") for text in texts(shown) for found in _NUMBER.findall(text))
    return {number for value in (*leaves(shown), *numerals) if (number := as_number(value)) is not None}


def _telling_names(decisions: Sequence[Decision]) -> dict[Decision, set[str]]:
    """Each decision's id and text arguments, less those that all decisions share."""
    names = {each: {*texts(each.proposal.arguments), each.id or ""} - {""} for each in decisions}
    uses = Counter(name for own in names.values() for name in own)
    return {each: {name for name in own if uses[name] < len(decisions)} for each, own in names.items()}


def _review_writes(decisions: Sequence[Decision]) -> list[tuple[Written, Decision]]:
    """For each decision and answer, the try that was stored, or else the first."""
    found = []
    for decision in decisions:
        for event_type in _ANSWERS:
            tries = [each for each in decision.writes if each.write.event_type == event_type]
            found += [(written, decision) for written in decision.stored(event_type) or tries[:1]]
    return sorted(found, key=lambda pair: pair[0].step)


def _take(waiting: list[_Unsigned], decision: Decision, names: set[str]) -> Reviewed | None:
    """The oldest review that fits the decision, or else the newest that was not plainly about another."""

    def may_concern(place: int) -> bool:
        return not waiting[place].subjects or not waiting[place].subjects.isdisjoint(names)

    def fits(place: int) -> bool:
        return may_concern(place) and _agrees(waiting[place].reviewed.review, decision)

    places = range(len(waiting))
    place = next(filter(fits, places), None)
    if place is None and (place := next(filter(may_concern, reversed(places)), None)) is None:
        return None
    unsigned = waiting[place]
    unsigned.subjects -= names
    if not unsigned.subjects:  # one look at a list may decide each of its items
        del waiting[place]
    return unsigned.reviewed


def _tie_unsigned(
    reviews: Sequence[_Unsigned],
    decisions: Sequence[Decision],
    names: Mapping[Decision, set[str]],
    owners: Sequence[int | None],
) -> None:
    """A review that was never signed still counts, where it can only have been about one decision."""
    by_name: dict[str, list[Decision]] = defaultdict(list)
    by_run: dict[int | None, list[Decision]] = defaultdict(list)
    for decision in decisions:
        for name in names[decision]:
            by_name[name].append(decision)
    for decision in names:
        by_run[owners[decision.opened]].append(decision)
    unreviewed = set(decisions)
    for unsigned in reviews:
        step, review = unsigned.reviewed
        if unsigned.subjects:
            group = min((by_name[name] for name in sorted(unsigned.subjects)), key=len)
        else:
            group = by_run[owners[step]] if len(by_run[owners[step]]) == 1 else []
        if count := bisect_left(group, step, key=attrgetter("opened")):
            decision = group[count - 1]
            if decision in unreviewed and _same_tool(review, decision):
                decision.reviews.append(unsigned.reviewed)


def _agrees(review: Review, decision: Decision) -> bool:
    return _same_tool(review, decision) and not shown_differently(review.arguments, decision.proposal.arguments)


def _same_tool(review: Review, decision: Decision) -> bool:
    tool = review.arguments.get("tool")
    return not (isinstance(tool, str) and decision.proposal.tool) or tool_key(tool) == tool_key(decision.proposal.tool)
