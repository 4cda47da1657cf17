"""The calls in a proposal, or in what a reviewer was shown."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

from pytest_loopgrid.audit.facts import Action, PaymentAttempt
from pytest_loopgrid.audit.readers.asks import Asks
from pytest_loopgrid.audit.tying.lists import payments_in
from pytest_loopgrid.audit.tying.names import words_in
from pytest_loopgrid.audit.tying.statement import Statement, likeliest
from pytest_loopgrid.timeline import Binding, Review
from pytest_loopgrid.timeline.actions import decoded, proposed_calls
from pytest_loopgrid.timeline.calls import Call, tool_key
from pytest_loopgrid.timeline.money import amounts, currency_in, total
from pytest_loopgrid.timeline.values import texts


class Actions:
    def __init__(self, attempts: Sequence[PaymentAttempt], bindings: Mapping[str, Binding], asks: Asks) -> None:
        self._attempts, self._bindings, self._asks = attempts, bindings, asks
        self._tools = bindings.keys() | asks.offered

    def proposed(self, action: Mapping[str, Any]) -> list[Call]:
        calls = []
        for call in proposed_calls(action, self._tools):
            # A value beside the tool's name may be what a policy judged, so it has to hold as well.
            arguments = {**call.arguments, "<beside>": call.repeated} if call.repeated else call.arguments
            through = sorted(self._asks.pays_through.get(tool_key(call.tool), ()))
            calls += [item for tool in through or [call.tool] for item in self._items(Call(tool, arguments))]
        return calls

    def shown(self, step: int, review: Review) -> list[Action]:
        shown = decoded(review.shown)
        if isinstance(shown, Mapping):
            calls = self.proposed(shown)
        elif not isinstance(shown, list):
            calls = [Call("", {0: shown})]  # type: ignore[dict-item]
        elif shown and not review.arguments and all(isinstance(item, Mapping) for item in shown):
            calls = [call for item in shown for call in self.proposed(item)]  # one answer to a list answers each
        else:
            calls = self.proposed(_merged(shown, self._tools))
        named = (Call(tool, call.arguments) for call in calls for tool in self._tools_of(call, step))
        return [Action(item, is_for_people=True) for call in named for item in self._listed(call)]

    def _tools_of(self, call: Call, step: int) -> list[str]:
        """The tool that was named, or else the one that the model was waiting for, or else those in the text."""
        if call.tool or (len(self._bindings) < 2 and not self._asks.offered):
            return [call.tool]
        turn = self._asks.turn_before(step)
        waiting = {
            tool_key(each.tool) for ask in (turn.reply.calls if turn else ()) for each in self._asks.as_bound(ask)
        }
        words = {word for text in texts(call.arguments) for word in tool_key(text).split("_")}
        mentioned = [tool for tool in self._bindings if words_in(tool) <= words]
        if len(waiting) == 1 and (not mentioned or waiting <= {*mentioned}):
            mentioned = sorted(waiting | {*mentioned} - self._asks.offered)
        return mentioned or [""]

    def _listed(self, call: Call) -> list[Call]:
        """A text that lists payments is a call for each, unless the tool takes the list or pays its sum."""
        text, *rest = [*call.arguments.values()] or [None]
        if rest or not isinstance(text, str) or (tool := tool_key(call.tool)) in self._taking_lists:
            return [call]
        binding = self._binding(tool)
        items = [Call(call.tool, {0: each}) for each in payments_in(text, binding)]  # type: ignore[dict-item]
        whole = sum(likeliest(Statement(each.arguments, binding).values)[0].dollars or 0 for each in items)
        return items if items and whole not in self._paid[tool] else [call]

    def _binding(self, tool: str) -> Binding:
        return self._bindings.get(tool) or next(iter(self._bindings.values()), Binding(""))

    def _items(self, call: Call) -> Iterator[Call]:
        """A list of payments is a call for each, unless the tool takes the list or pays its sum."""
        lists = [name for name, value in call.arguments.items() if _is_records(value)]
        tool = tool_key(call.tool)
        binding = self._binding(tool)
        reading = binding.money, binding.unit, currency_in(call.arguments) if lists else None
        sums = {name: total(amounts({name: call.arguments[name]}, *reading)) for name in lists}
        name = next((name for name in lists if sums[name] is not None), None)
        rest = {key: value for key, value in call.arguments.items() if key != name}
        stated = amounts(rest, *reading) if name else []
        if not name or tool in self._taking_lists or (total(stated) or sums[name]) in self._paid[tool]:
            yield call
        elif stated and total(stated) != sums[name]:
            yield call  # the list is background, such as the order's lines
        else:
            rest = {key: value for key, value in rest.items() if all(key != each.path[0] for each in stated)}
            for item in call.arguments[name]:
                for each in proposed_calls(item, self._tools):
                    yield Call(each.tool or call.tool, {**rest, **each.arguments})

    @cached_property
    def _taking_lists(self) -> set[str]:
        tools = {each.tool for each in self._attempts if each.statement.values and each.statement.lengths}
        return tools | {""} if tools else tools

    @cached_property
    def _paid(self) -> dict[str, set[Decimal | None]]:
        paid = defaultdict(set)
        for attempt in self._attempts:
            paid[attempt.tool].add(attempt.likely_money)
            paid[""].add(attempt.likely_money)
        return paid


def _is_records(value: object) -> bool:
    return isinstance(value, list) and len(value) > 1 and all(isinstance(item, Mapping) for item in value)


def _merged(parts: list[Any], tools: set[str]) -> dict[Any, Any]:
    """The arguments of a call of the reviewer, as one mapping."""
    merged: dict[Any, Any] = {}
    for place, part in enumerate(map(decoded, parts)):
        if isinstance(part, Mapping) and merged.keys().isdisjoint(part):
            merged |= part
        else:
            is_tool = isinstance(part, str) and tool_key(part) in tools and "tool" not in merged
            merged["tool" if is_tool else place] = part
    return merged
