"""One tool can have several names, as an MCP tool has with and without its server's prefix."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pytest_loopgrid.timeline import Binding, ModelTurn, Record, Review, Write
from pytest_loopgrid.timeline.calls import tool_key

_NAMING_A_TOOL = "tool", "tool_name", "name", "action", "function"


def under_bound_names(records: Iterable[Record]) -> list[Record]:
    """The records, with each alias of a bound tool replaced by that tool's name. One that could mean two stays."""
    copy = [*records]
    meant: dict[str, set[str]] = defaultdict(set)
    bindings = [record for record in copy if isinstance(record, Binding)]
    for binding in bindings:
        for alias in binding.aliases:
            meant[alias].add(binding.tool)
    bound = {tool_key(binding.tool) for binding in bindings}
    names = {alias: min(tools) for alias, tools in meant.items() if len(tools) == 1 and alias not in bound}
    return [_renamed(record, names) for record in copy] if names else copy


def _renamed(record: Record, names: Mapping[str, str]) -> Record:
    def name(tool: str) -> str:
        return names.get(tool_key(tool), tool)

    def within(value: Any, key: object = None) -> Any:
        if isinstance(value, Mapping):
            return {key: item if key == "arguments" else within(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [*map(within, value)]
        return name(value) if isinstance(value, str) and key in _NAMING_A_TOOL else value

    if isinstance(record, ModelTurn):
        calls, scripted = (
            tuple(replace(call, tool=name(call.tool)) for call in each)
            for each in (record.reply.calls, record.scripted)
        )
        schemas = {name(tool): schema for tool, schema in record.request.schemas.items()}
        request = replace(record.request, tools=tuple(map(name, record.request.tools)), schemas=schemas)
        return replace(record, request=request, reply=replace(record.reply, calls=calls), scripted=scripted)
    if isinstance(record, Write):
        return replace(record, payload=within(record.payload))
    if isinstance(record, Review):
        return replace(record, shown=within(record.shown), arguments=within(record.arguments))
    return record
