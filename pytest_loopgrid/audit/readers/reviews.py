"""Tie what the reviewer said to the decisions that it was about."""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from pytest_loopgrid.audit import claims
from pytest_loopgrid.audit.facts import Decision, Reviewed, Written
from pytest_loopgrid.audit.tying import Statement
from pytest_loopgrid.audit.tying import tie as tie_values
from pytest_loopgrid.timeline import Binding, Review, Write

_ANSWERS = {"human_approved": True, "human_rejected": False}
_ANY_TOOL = Binding("")


@dataclass(eq=False)
class _Unsigned:
    """A review that no evidence has claimed yet. `subjects` are its words that tell decisions apart."""

    reviewed: Reviewed
    subjects: set[Hashable]
    items: int


class _Waiting:
    """The unsigned reviews that have one answer, oldest first under each subject, or under None if they have none."""

    def __init__(self) -> None:
        self._about: dict[Hashable, dict[_Unsigned, None]] = defaultdict(dict)

    def __iter__(self) -> Iterator[_Unsigned]:
        return iter({each: None for group in self._about.values() for each in group})

    def add(self, unsigned: _Unsigned) -> None:
        for subject in unsigned.subjects or [None]:
            self._about[subject][unsigned] = None

    def take(self, decision: Decision, names: set[Hashable]) -> Reviewed | None:
        """The oldest that fits the decision, by its rarest name, or else the newest not plainly about another."""
        groups = [self._about[name] for name in sorted(names, key=str) if self._about.get(name)]
        groups = [*sorted(groups, key=len), *filter(None, [self._about[None]])]
        if not groups:
            return None
        unsigned = max((next(reversed(group)) for group in groups), key=lambda each: each.reviewed.step)
        if any(len(group) > 1 or unsigned not in group for group in groups):
            fitting = (each for group in groups for each in group if _agrees(each.reviewed, decision))
            unsigned = next(fitting, unsigned)
        for subject in unsigned.subjects & names:
            del self._about[subject][unsigned]
        unsigned.subjects -= names
        unsigned.items -= len(decision.grants)
        if not unsigned.subjects and unsigned.items > 0:  # one look at a list may decide each of its items
            self.add(unsigned)
        else:
            self._about[None].pop(unsigned, None)
        return unsigned.reviewed


def tie(reviews: Sequence[Reviewed], decisions: Sequence[Decision], owners: Sequence[int | None]) -> list[Written]:
    """Give each decision its reviews, and return the signed reviews that the reviewer never gave."""
    if not reviews:
        return [written for written, _ in _review_writes(decisions) if written.write.stored]
    names = _telling_names(decisions)
    all_names = set().union(*names.values())
    subjects = (words_of(each.review) & all_names if all_names else set() for each in reviews)
    coming = deque(_Unsigned(each, own, len(each.actions)) for each, own in zip(reviews, subjects, strict=True))
    waiting: dict[bool | None, _Waiting] = defaultdict(_Waiting)
    invented = []
    for written, decision in _review_writes(decisions):
        while coming and coming[0].reviewed.step < written.step:
            waiting[coming[0].reviewed.review.answer].add(coming.popleft())
        taken = (waiting[answer].take(decision, names[decision]) for answer in _answers(written.write))
        if given := next(filter(None, taken), None):
            decision.reviews.append(given)
        elif written.write.stored:
            invented.append(written)
    unsigned = sorted([*coming, *(each for group in waiting.values() for each in group)], key=lambda u: u.reviewed.step)
    if unsigned:
        _tie_unsigned(unsigned, [each for each in decisions if not each.reviews], names, owners)
    return invented


def words_of(review: Review) -> set[Hashable]:
    return {*Statement({0: review.shown}, _ANY_TOOL, is_for_people=True).keys}


def _answers(write: Write) -> list[bool]:
    """Those that would bear the write out. An adjudication need not say which it was."""
    if write.event_type in _ANSWERS:
        return [_ANSWERS[write.event_type]]
    said = claims.answer_in(write.payload)
    return [True, False] if said is None else [said]


def _telling_names(decisions: Sequence[Decision]) -> dict[Decision, set[Hashable]]:
    """Each decision's id and identifiers, less those that all decisions share."""
    if len(decisions) < 2:
        return {each: set() for each in decisions}
    names = {each: {each.id, *_identifiers(each)} - {None, ""} for each in decisions}
    uses = Counter(name for own in names.values() for name in own)
    return {each: {name for name in own if uses[name] < len(decisions)} for each, own in names.items()}


def _identifiers(decision: Decision) -> set[Hashable]:
    values = (value for grant in decision.grants for value in grant.statement(_ANY_TOOL).values)
    return {each.key for each in values if not each.in_prose and (isinstance(each.key, str) or each.name.is_party)}


def _review_writes(decisions: Sequence[Decision]) -> list[tuple[Written, Decision]]:
    """For each decision and answer, the try that was stored, or else the first."""
    found = []
    for decision in decisions:
        signed = [each for each in decision.writes if each.write.event_type.startswith("human_")]
        for event_type in dict.fromkeys(each.write.event_type for each in signed):
            tries = [each for each in signed if each.write.event_type == event_type]
            stored = [each for each in tries if each.write.stored]
            found += [
                (written, decision)
                for written in [each for each in stored if not each.failed] or stored[:1] or tries[:1]
            ]
    return sorted(found, key=lambda pair: pair[0].step)


def _tie_unsigned(
    reviews: Sequence[_Unsigned],
    decisions: Sequence[Decision],
    names: Mapping[Decision, set[Hashable]],
    owners: Sequence[int | None],
) -> None:
    """A review that was never signed still counts, where it can only have been about one decision."""
    by_name: dict[Hashable, list[Decision]] = defaultdict(list)
    by_run: dict[int | None, list[Decision]] = defaultdict(list)
    for decision in decisions:
        for name in names[decision]:
            by_name[name].append(decision)
    for decision in names:
        by_run[owners[decision.opened]].append(decision)
    unreviewed = set(decisions)
    for unsigned in reviews:
        step = unsigned.reviewed.step
        if unsigned.subjects:
            group = min((by_name[name] for name in sorted(unsigned.subjects, key=str)), key=len)
        else:
            group = by_run[owners[step]] if len(by_run[owners[step]]) == 1 else []
        if count := bisect_left(group, step, key=attrgetter("opened")):
            decision = group[count - 1]
            if decision in unreviewed and _same_tool(unsigned.reviewed, decision):
                decision.reviews.append(unsigned.reviewed)


def _agrees(reviewed: Reviewed, decision: Decision) -> bool:
    pairs = ((shown, grant) for shown in reviewed.actions for grant in decision.grants)
    ties = (tie_values(shown.statement(_ANY_TOOL), grant.statement(_ANY_TOOL)) for shown, grant in pairs)
    return _same_tool(reviewed, decision) and any(
        not each.conflicts and not any(gap.is_money for gap in each.doubts) for each in ties
    )


def _same_tool(reviewed: Reviewed, decision: Decision) -> bool:
    shown, proposed = {each.tool for each in reviewed.actions}, {each.tool for each in decision.grants}
    return "" in shown | proposed or not shown.isdisjoint(proposed)
