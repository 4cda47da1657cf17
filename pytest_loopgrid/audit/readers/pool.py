"""Attempts that are yet to be tied, indexed so that ten thousand of them cost no more each than ten."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice
from operator import attrgetter
from sys import maxsize

from pytest_loopgrid.audit.facts import Action, PaymentAttempt

_NEAR = 8
_step = attrgetter("step")


class Pool:
    def __init__(self, attempts: Iterable[PaymentAttempt], is_tied: Callable[[PaymentAttempt], object]) -> None:
        self._is_tied = is_tied
        self._by_tool: dict[str, list[PaymentAttempt]] = defaultdict(list)
        self._by_value: dict[str, dict[Hashable, list[PaymentAttempt]]] = {}
        for attempt in attempts:
            self._by_tool[attempt.tool].append(attempt)

    def between(self, tool: str, after: int, before: int = maxsize) -> Iterator[PaymentAttempt]:
        return self._untied(self._by_tool.get(tool, []), after, before)

    def fitting(self, action: Action, after: int, before: int = maxsize, tool: str = "") -> Iterator[PaymentAttempt]:
        """Those between two steps that tie with the action, earliest first for each tool."""
        tool = tool or action.tool
        for each in [tool] if tool else self._by_tool:
            seen = after
            for attempt in islice(self.between(each, after, before), _NEAR):
                if attempt.fits(action):
                    yield attempt
                seen = attempt.step
            if first := next(self.between(each, seen, before), None):
                yield from self._looked_up(action, first, before)

    def _looked_up(self, action: Action, first: PaymentAttempt, before: int) -> Iterator[PaymentAttempt]:
        """Further off, only those that share the action's rarest values are worth comparing."""
        if first.tool not in self._by_value:
            self._by_value[first.tool] = defaultdict(list)
            for attempt in self._by_tool[first.tool]:
                for key in attempt.statement.keys:
                    self._by_value[first.tool][key].append(attempt)
        index, statement = self._by_value[first.tool], action.statement(first.binding)
        keys = [value.key for value in statement.values if value.key in index and not value.name.describes]
        rarest = min((index[key] for key in keys), key=len, default=self._by_tool[first.tool])
        misses, ids = 0, statement.ids.intersection(keys)
        for attempt in self._untied(rarest, first.step - 1, before):
            if len(ids) > 1 and not ids <= attempt.statement.keys and not statement.has_prose:
                continue
            if attempt.fits(action):
                yield attempt
            elif (misses := misses + 1) > _NEAR * (1 + 15 * bool(ids)):
                return

    def _untied(self, attempts: list[PaymentAttempt], after: int, before: int) -> Iterator[PaymentAttempt]:
        while True:
            place = bisect_right(attempts, after, key=_step)
            while place < len(attempts) and self._is_tied(attempts[place]):
                del attempts[place]
            if place == len(attempts) or attempts[place].step >= before:
                return
            after = attempts[place].step
            yield attempts[place]
