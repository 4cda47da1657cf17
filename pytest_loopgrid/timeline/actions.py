"""A proposed action as the calls that it proposes. The audit and the bridges read it alike."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from pytest_loopgrid.timeline.calls import Call, tool_key

NESTS = ("parameters", "params", "input", "tool_input", "tool_args", "kwargs", "args", "arguments")
"""The keys under which a call's arguments may sit."""
_WRAPPERS = ("function", "function_call", "tool_call", "call", "tool", "action", "proposed_action")
_TOOL_KEYS = ("tool", "tool_name", "function_name")
_MAYBE_TOOL_KEYS = ("name", "function", "action", "action_type", "operation", "op", "type", "kind", "method")


@dataclass(frozen=True, slots=True, eq=False, repr=False, kw_only=True)
class Proposed(Call):
    """One proposed call. `arguments` has every value, nested or beside the tool's name; the tool is "" if unnamed."""

    nested: frozenset[str] = frozenset()
    """The names given as arguments outright. One that stands beside the tool's name may only describe the action."""
    repeated: Mapping[str, Any] = field(default_factory=dict)
    """Values beside the tool's name that the nested arguments give again, rightly or not."""


def proposed_calls(action: Mapping[str, Any], tools: Collection[str] = ()) -> list[Proposed]:
    """One call for each of the action's `steps`, or else the action itself.

    A key such as `action` or `type` names the tool only if its value is among `tools`, which are tool keys.
    """
    steps = decoded(action.get("steps"))
    if isinstance(steps, list | tuple) and all(isinstance(step, Mapping) for step in steps):
        calls = [call for step in steps for call in proposed_calls(step, tools)]
        if any(call.tool for call in calls) or not _read(action, tools).tool:
            return calls
    return [_read(action, tools)]


def decoded(value: object) -> object:
    """JSON text as the object or list that it spells, since a model's arguments are often passed on as they came."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            return json.loads(value, parse_float=Decimal)
    return value


def _read(action: Mapping[str, Any], tools: Collection[str]) -> Proposed:
    beside, nested = dict(action), dict[str, Any]()
    for key in _WRAPPERS:
        if isinstance(inner := decoded(beside.get(key)), Mapping) and (call := _read(inner, tools)).tool:
            del beside[key]
            beside |= {name: value for name, value in call.arguments.items() if name not in call.nested}
            nested = {name: call.arguments[name] for name in call.nested}
            return _proposed(call.tool, {**beside, **call.repeated}, nested)
    nests = [key for key in NESTS if isinstance(decoded(beside.get(key)), Mapping)]
    for key in nests:
        inner = decoded(beside.pop(key))
        assert isinstance(inner, Mapping)
        nested |= inner
    names = {key: name for key in (*_TOOL_KEYS, *_MAYBE_TOOL_KEYS) if isinstance(name := beside.get(key), str)}
    sure = (*_TOOL_KEYS, "name", "function") if nests else _TOOL_KEYS
    key = next((key for key, name in names.items() if key in sure or tool_key(name) in tools), "")
    return _proposed(beside.pop(key) if key else "", beside, nested)


def _proposed(tool: str, beside: Mapping[str, Any], nested: Mapping[str, Any]) -> Proposed:
    repeated = {name: beside[name] for name in nested if name in beside}
    return Proposed(tool, {**beside, **nested}, nested=frozenset(nested), repeated=repeated)
