"""What a decision proposes, and whether a tool call is that."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, get_args

from pytest_loopgrid.bridges.payloads import digest
from pytest_loopgrid.bridges.tool_call import ToolCall
from pytest_loopgrid.timeline.actions import NESTS, Proposed, proposed_calls
from pytest_loopgrid.timeline.calls import as_number, same_value, tool_key
from pytest_loopgrid.timeline.money import Unit, amounts, currencies_in, currency_in, total

Objection = tuple[str, str]
"""A reason code, and an explanation."""


_OVER_LIMIT = "over_limit", "the amount is not within authority.limit_usd"
_FOREIGN_LIMIT = "unchecked_limit", "authority.limit_usd cannot be held against another currency"
_UNCHECKED_LIMIT = (
    "unchecked_limit",
    "authority.limit_usd cannot be checked (propose each amount, and name its argument in amount_argument)",
)


@dataclass(frozen=True, eq=False)
class MandatedCall:
    """One call that a decision allows: its action, or one of that action's steps."""

    number: int
    spelled: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.spelled, Mapping) or not tool_key(self.proposed.tool):
            raise ValueError(
                'proposed_action, or each step, must name its tool, as in {"tool": "refund", "amount": 25}'
            )
        if not isinstance(self.spelled.get("arguments", {}), Mapping):
            raise ValueError("proposed_action.arguments must be a mapping")
        # Core's policies read the top level, so a second value there would be judged in place of the one that runs.
        for name, value in self.proposed.repeated.items():
            if not same_value(value, self.proposed.arguments[name]):
                raise ValueError(f"proposed_action gives {name} two values: one beside `arguments` and one within")

    @cached_property
    def proposed(self) -> Proposed:
        calls = proposed_calls(self.spelled)
        if len(calls) != 1:
            raise ValueError("a step cannot have steps of its own")
        return calls[0]

    def names_tool(self, tool: str) -> bool:
        return tool_key(tool) == tool_key(self.proposed.tool)

    def objection(self, call: ToolCall, free_arguments: Collection[str]) -> Objection | None:
        bound = self._bound_arguments(call)
        if differing := [name for name, value in bound.items() if not call.runs_with(name, value)]:
            return "wrong_arguments", f"{call.tool} differs from the proposed action in {', '.join(differing)}"
        others = call.arguments.keys() - bound.keys() - set(free_arguments)
        if unbound := [name for name in others if not call.parameter(name).is_unset(call.arguments[name])]:
            # The model may have made a name up, and its words must not be signed in clear.
            names = ", ".join(sorted({name if name in call.parameters else "an extra argument" for name in unbound}))
            advice = "add it there, or to free_arguments"
            return "unbound_argument", f"the proposed action does not name {names} ({advice})"
        return None

    def _bound_arguments(self, call: ToolCall) -> dict[str, Any]:
        """All that is given as an argument, and each key beside `tool` that the tool takes. Others only describe."""
        known = call.parameters.keys() | call.arguments.keys()
        # A tool may have a parameter with a name, such as `params`, under which other actions nest their arguments.
        own = {name: self.spelled[name] for name in NESTS if name != "arguments" and name in known & set(self.spelled)}
        [rest] = proposed_calls({name: value for name, value in self.spelled.items() if name not in own})
        return own | {name: value for name, value in rest.arguments.items() if name in rest.nested | known}


@dataclass(frozen=True)
class Mandate:
    """The action that a decision allows. It holds its own copy of the values, as they were signed."""

    action: Mapping[str, Any]
    limit_usd: object
    max_tool_calls: int
    free_arguments: Collection[str]
    amount_argument: str | None = None
    amount_unit: Unit = "dollars"

    def __post_init__(self) -> None:
        if type(self.max_tool_calls) is not int or self.max_tool_calls < 1:
            raise ValueError("max_tool_calls must be a whole number, 1 or more")
        if self.limit_usd is not None and as_number(self.limit_usd) is None:
            raise ValueError("authority.limit_usd must be a number")
        if self.amount_unit not in get_args(Unit):
            raise ValueError('amount_unit must be "dollars" or "cents"')
        planned = sum(self._dollars(step.proposed.arguments) or 0 for step in self.steps)
        stated = self._dollars({name: value for name, value in self.action.items() if name != "steps"})
        if self.has_steps and stated is not None and stated < planned:  # Core's policies would judge the smaller one
            raise ValueError("proposed_action gives an amount beside `steps` that is less than their sum")

    @cached_property
    def has_steps(self) -> bool:
        """A tool's own parameter may be called `steps` too, but then its items name no tools."""
        if "steps" not in self.action or "tool" not in self.action:
            return "steps" in self.action
        return [call.tool for call in proposed_calls(self.action)] != [self.action["tool"]]

    @cached_property
    def steps(self) -> list[MandatedCall]:
        if not self.has_steps:
            return [MandatedCall(1, self.action)]
        if not isinstance(self.action["steps"], list) or "arguments" in self.action:
            raise ValueError("proposed_action.steps must be a list of calls, with no `arguments` beside it")
        return [MandatedCall(number, step) for number, step in enumerate(self.action["steps"], 1)]

    @cached_property
    def terms(self) -> dict[str, Any]:
        """Signed with the decision, under keys that Core's redaction leaves readable."""
        money = {"amount_argument": self.amount_argument, "amount_unit": self.amount_unit}
        return {
            "action_sha256": digest([self.action, self.limit_usd]),
            "max_tool_calls": self.max_tool_calls,
            "free_arguments": sorted(self.free_arguments),
            **(money if self.amount_argument or self.amount_unit != "dollars" else {}),
        }

    @property
    def tools(self) -> list[str]:
        return list(dict.fromkeys(step.proposed.tool for step in self.steps))

    def steps_of(self, tool: str) -> list[MandatedCall]:
        return [step for step in self.steps if step.names_tool(tool)]

    def match(self, call: ToolCall) -> list[MandatedCall] | Objection:
        """The steps that this call is, or why it is none of them."""
        objections = {step: step.objection(call, self.free_arguments) for step in self.steps_of(call.tool)}
        if not objections:
            proposed, advice = ", ".join(self.tools) or "nothing", "if it changes nothing, list it in read_only_tools"
            return "wrong_tool", f"the decision proposes {proposed}, not {call.tool} ({advice})"
        matching = [step for step, objection in objections.items() if objection is None]
        return matching or next(filter(None, objections.values()))

    def cost(self, step: MandatedCall, call: ToolCall) -> Decimal | None:
        """The dollars that a call moves, by its own arguments or by the proposal, whichever is more."""
        ran, proposed = call.defaults | dict(call.arguments), step.proposed.arguments
        found = self._dollars(ran, currency_in(proposed)), self._dollars(proposed, currency_in(ran))
        return max((each for each in found if each is not None), default=None)

    def over_limit(self, step: MandatedCall, call: ToolCall, spent: Decimal) -> Objection | None:
        """The limit covers the sum of a decision's calls."""
        limit, cost = as_number(self.limit_usd), self.cost(step, call)
        if limit is None:
            return None
        if {*currencies_in([self.action, call.defaults | dict(call.arguments)])} - {"usd"}:
            return _FOREIGN_LIMIT
        if len(self.steps) == 1:
            return _UNCHECKED_LIMIT if cost is None else _OVER_LIMIT if spent + cost > limit else None
        # Steps may run in different processes, and half an action helps nobody, so the whole proposal is judged.
        planned = {each: self._dollars(each.proposed.arguments) for each in self.steps}
        silent = [each for each in self.steps if planned[each] is None]
        doubtful = not self.amount_argument and any(_has_number(each.proposed.arguments) for each in silent)
        if doubtful or len(silent) == len(self.steps) or (cost or 0) > (planned[step] or 0):
            return _UNCHECKED_LIMIT
        return _OVER_LIMIT if sum(filter(None, planned.values())) * self.max_tool_calls > limit else None

    def _dollars(self, arguments: Mapping[str, Any], currency: str | None = None) -> Decimal | None:
        """None if they name no amount. One that is no number is within no limit, and of two the larger counts."""
        given = {name: value for name, value in arguments.items() if value is not None}
        readings = [given, *({name: value} for name, value in given.items())]
        currency = currency_in(given) or currency or currency_in(self.action)
        found = [amounts(each, self.amount_argument or "amount", self.amount_unit, currency) for each in readings]
        totals = [total(each) for each in found if each]
        return max((Decimal("Infinity") if each is None else each for each in totals), default=None)


def _has_number(value: object) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(_has_number, value.values() if isinstance(value, Mapping) else value))
    return as_number(value) is not None
