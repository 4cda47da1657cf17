"""What a tool's JSON Schema lets a model send."""

from collections.abc import Mapping
from typing import Any

from pytest_loopgrid.standins.model.known import Known, is_identifier
from pytest_loopgrid.timeline.calls import as_number

Schema = Mapping[str, Any]

_DEEPEST = 6
_FORMATS = {
    "date": "2030-01-01",
    "date-time": "2030-01-01T00:00:00Z",
    "email": "someone@example.com",
    "uuid": "00000000-0000-4000-8000-000000000001",
}


def resolved(schema: object, root: Schema) -> Schema:
    """The schema behind a reference, or behind a choice between it and null."""
    for _ in range(_DEEPEST):
        if not isinstance(schema, Mapping):
            break
        if isinstance(reference := schema.get("$ref"), str):
            target: Any = root
            for key in reference.split("/")[1:]:
                target = target.get(key) if isinstance(target, Mapping) else None
        elif members := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            target = next((each for each in members if isinstance(each, Mapping) and each.get("type") != "null"), None)
        else:
            return schema
        default = {"default": schema["default"]} if "default" in schema else {}
        schema = {**target, **default} if isinstance(target, Mapping) else None
    return {}


def properties(schema: Schema) -> Mapping[str, Schema]:
    return found if isinstance(found := schema.get("properties"), Mapping) else {}


def options(schema: Schema) -> list[Any]:
    found = [schema["const"]] if "const" in schema else schema.get("enum") or ()
    return [option for option in found if option is not None]


def example(name: str, schema: object, root: Schema, known: Known, depth: int = 0) -> Any:
    """A valid value that is not the default, taken from the conversation where it has one."""
    schema = resolved(schema, root)
    default, kinds = schema.get("default"), schema.get("type", "object" if properties(schema) else "")
    kind = next((each for each in kinds if each != "null"), "") if isinstance(kinds, list) else kinds
    if choices := options(schema):
        return next((option for option in choices if option != default), default)
    if kind == "boolean":
        return not default
    if kind == "array":
        return [example(name, schema.get("items"), root, known, depth + 1)] if depth < _DEEPEST else []
    if kind == "object":
        required = schema.get("required", ()) if depth < _DEEPEST else ()
        return {each: example(each, properties(schema).get(each), root, known, depth + 1) for each in required}
    named = [value for value in known.named(name) if value != default]
    if kind in ("integer", "number") or (not kind and "amount" in name):
        return _number([*named, *known.numbers], schema, whole=kind == "integer")
    if schema.get("format") in _FORMATS:
        return _FORMATS[schema["format"]]
    if "currency" in name.lower():
        named += [code for code in ("EUR", "USD") if code != str(default).upper()]
    is_about_a_record = default is None and (is_identifier(name) or name in root.get("required", ()))
    return str(next(iter([*named, *(known.ids if is_about_a_record else ())]), f"{name}_1"))


def _number(seen: list[Any], schema: Schema, *, whole: bool) -> int | float:
    low = as_number(schema.get("minimum", schema.get("exclusiveMinimum")))
    high = as_number(schema.get("maximum", schema.get("exclusiveMaximum")))
    for number in map(as_number, [*seen, 10, 1]):
        if number is None or number == schema.get("default") or (whole and number % 1):
            continue
        if (low is None or number > low) and (high is None or number < high):
            return float(number) if number % 1 else int(number)
    middle = (
        (low + high) / 2 if low is not None and high is not None else low + 1 if low is not None else (high or 0) - 1
    )
    return int(middle) if whole else float(middle)
