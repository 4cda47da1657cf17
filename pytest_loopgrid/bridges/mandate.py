"""What a decision proposes, and whether a tool call is that."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter
from typing import Any

from pydantic import BaseModel, TypeAdapter

from pytest_loopgrid.bridges.payloads import digest, is_masked, plain
from pytest_loopgrid.timeline.calls import Call, as_number, proposed_call, same_value, tool_key

NO_DEFAULT: Any = Parameter.empty
_AMOUNTS = ("amount", "amount_usd")


@dataclass(frozen=True)
class ToolParameter:
    default: Any = NO_DEFAULT
    annotation: Any = Any

    def same(self, expected: object, actual: object) -> bool:
        """Whether the values are alike as JSON, or equal once the parameter's type has parsed them."""
        spelled = plain(actual)
        if same_value(plain(expected), spelled) and not is_masked(spelled):
            return True
        if isinstance(expected, bool):
            return False  # it would parse as the number 1
        # A time or a Decimal has several spellings, and a nested model fills in its own defaults.
        try:
            parse = TypeAdapter(self.annotation).validate_python
            wanted, given = parse(expected), parse(actual)
            is_json = plain(wanted) == wanted
            return same_value(wanted, plain(given)) if is_json else bool(wanted == given)
        except Exception:
            return False

    def is_unset(self, value: object) -> bool:
        """Whether giving this value is as good as giving none."""
        return value is None if self.default is NO_DEFAULT else self.same(self.default, value)


def parameters_of(schema: type[BaseModel] | None) -> dict[str, ToolParameter]:
    fields = schema.model_fields if schema else {}
    return {name: ToolParameter(_default_of(field), field.annotation) for name, field in fields.items()}


def _default_of(field: Any) -> Any:
    if field.is_required() or field.default_factory_takes_validated_data:
        return NO_DEFAULT
    return field.get_default(call_default_factory=True)


@dataclass(frozen=True)
class ToolCall:
    """A call at the door of the tool's own code, with the arguments that it will get."""

    tool: str
    arguments: Mapping[str, Any]
    parameters: Mapping[str, ToolParameter]
    reports_failure: Callable[[object], bool] = lambda result: False

    def parameter(self, name: str) -> ToolParameter:
        return self.parameters.get(name, ToolParameter())

    def runs_with(self, name: str, value: object) -> bool:
        """Whether the tool gets this value, from the call or else by default."""
        parameter = self.parameter(name)
        return parameter.same(value, self.arguments[name]) if name in self.arguments else parameter.is_unset(value)


@dataclass(frozen=True)
class Mandate:
    """The one action that a decision allows. It holds its own copy of the values, as they were signed."""

    action: Mapping[str, Any]
    limit_usd: object
    max_tool_calls: int
    free_arguments: Collection[str]

    def __post_init__(self) -> None:
        if not tool_key(self.call.tool):
            raise ValueError('proposed_action must name its tool, as in {"tool": "refund", "amount": 25}')
        if type(self.max_tool_calls) is not int or self.max_tool_calls < 1:
            raise ValueError("max_tool_calls must be a whole number, 1 or more")
        if self.limit_usd is not None and as_number(self.limit_usd) is None:
            raise ValueError("authority.limit_usd must be a number")
        # Core's policies read the top level, so a second value there would be judged in place of the one that runs.
        for name in self.action.keys() & self.call.arguments.keys() - {"tool", "arguments"}:
            if not same_value(self.action[name], self.call.arguments[name]):
                raise ValueError(f"proposed_action gives {name} two values: one beside `arguments` and one within")

    @cached_property
    def call(self) -> Call:
        return proposed_call(self.action)

    @cached_property
    def terms(self) -> dict[str, Any]:
        """Signed with the decision, under keys that Core's redaction leaves readable."""
        return {
            "action_sha256": digest([self.action, self.limit_usd]),
            "max_tool_calls": self.max_tool_calls,
            "free_arguments": sorted(self.free_arguments),
        }

    def names_tool(self, tool: str) -> bool:
        return tool_key(tool) == tool_key(self.call.tool)

    def objection(self, call: ToolCall) -> tuple[str, str] | None:
        """A reason code and an explanation, if the call is not this action."""
        if not self.names_tool(call.tool):
            advice = "if it changes nothing, list it in read_only_tools"
            return "wrong_tool", f"the decision proposes {self.call.tool}, not {call.tool} ({advice})"
        bound = self._bound_arguments(call)
        if differing := [name for name, value in bound.items() if not call.runs_with(name, value)]:
            return "wrong_arguments", f"{call.tool} differs from the proposed action in {', '.join(differing)}"
        others = call.arguments.keys() - bound.keys() - set(self.free_arguments)
        if unbound := [name for name in others if not call.parameter(name).is_unset(call.arguments[name])]:
            # The model may have made a name up, and its words must not be signed in clear.
            names = ", ".join(sorted({name if name in call.parameters else "an extra argument" for name in unbound}))
            advice = "add it there, or to free_arguments"
            return "unbound_argument", f"the proposed action does not name {names} ({advice})"
        if self._exceeds_limit(call):
            return "over_limit", "the amount is not within authority.limit_usd"
        return None

    def _bound_arguments(self, call: ToolCall) -> dict[str, Any]:
        """All that is under `arguments`, and each key beside `tool` that the tool takes. Other keys only describe."""
        known = call.parameters.keys() | call.arguments.keys()
        flat = {name: value for name, value in self.action.items() if name != "tool" and name in known}
        if not isinstance(self.action.get("arguments"), Mapping):
            return flat
        flat.pop("arguments", None)
        return {**flat, **self.call.arguments}

    def _exceeds_limit(self, call: ToolCall) -> bool:
        limit = as_number(self.limit_usd)
        if limit is None:
            return False
        defaults = {name: each.default for name, each in call.parameters.items() if each.default is not NO_DEFAULT}
        values = {**self.action, **defaults, **call.arguments}
        amounts = [as_number(values[name]) for name in _AMOUNTS if values.get(name) is not None]
        return any(amount is None or amount > limit for amount in amounts)
