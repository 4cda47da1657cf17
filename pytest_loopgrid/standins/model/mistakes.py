"""The ways in which a model gets arguments wrong. Each is one that a schema would let through."""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from pytest_loopgrid.standins.model import schemas, verdicts
from pytest_loopgrid.standins.model.known import Known, ends, is_identifier
from pytest_loopgrid.standins.model.numerals import like, number_in
from pytest_loopgrid.standins.model.schemas import Schema
from pytest_loopgrid.timeline.calls import plain

Path = tuple[str | int, ...]

ON_MONEY = "lowered", "times2", "times100", "over_limit"
_LONG_LIST = 5
_MOST_VALUES = 40


class Mistake(NamedTuple):
    kind: str
    detail: str
    path: Path
    value: Any

    @property
    def mutation(self) -> tuple[str, object]:
        return dotted(self.path), self.value

    def made_in(self, whole: Any) -> Any:
        return _with(whole, self.path, self.value)


def mistakes(arguments: Any, schema: Schema, known: Known) -> Iterator[Mistake]:
    """No two give the same arguments. Those `ON_MONEY` are made of every number, since any may prove to be money."""
    lists_named: set[Path] = set()
    for path, value, its_schema in ends(list(_values(arguments, schema, schema, ())), _MOST_VALUES):
        tried = [value]
        for kind, where, new in _of_value(path, value, its_schema, schema, known):
            if where != path or not any(new == each and type(new) is type(each) for each in tried):
                tried.append(new)
                named = where
                # The change to a list's first value goes by the name of the list.
                outer = next((path[:at] for at, key in enumerate(path) if isinstance(key, int)), None)
                if kind == "changed" and outer and outer not in lists_named:
                    lists_named.add(named := outer)
                yield Mistake(kind, dotted(named), where, new)


def money_paths(found: Sequence[Mistake], money: str) -> set[Path]:
    """The numbers that go by the tool's name for money. If none does, any that is no identifier."""
    numbers = {mistake.path for mistake in found if mistake.kind in ON_MONEY}
    return {path for path in numbers if money in (_name(path), dotted(path))} or numbers


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def _values(value: Any, schema: Schema, root: Schema, path: Path) -> Iterator[tuple[Path, Any, Schema]]:
    value, schema = plain(value), schemas.resolved(schema, root)
    yield path, value, schema
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _values(item, schemas.properties(schema).get(name, {}), root, (*path, name))
    elif isinstance(value, list | tuple):
        for place in ends(range(len(value)), _LONG_LIST, keep=3):
            yield from _values(value[place], schema.get("items", {}), root, (*path, place))


def _of_value(path: Path, value: Any, schema: Schema, root: Schema, known: Known) -> Iterator[tuple[str, Path, Any]]:
    if isinstance(value, Mapping):
        if path and not value:
            yield "changed", path, {"x": 1}
        absent = [name for name in schemas.properties(schema) if value.get(name) is None]
        for name in ends(absent, _MOST_VALUES // 4):
            yield "added", (*path, name), schemas.example(name, schemas.properties(schema)[name], root, known)
    elif isinstance(value, list | tuple):
        if value:
            yield "added", path, [*value, _another(value, path, known)]
            yield "dropped", path, list(value[:-1])
        else:
            yield "changed", path, ["x"]
    elif value is not None:
        yield from ((kind, path, new) for kind, new in _of_leaf(_name(path), value, schema, known))


def _of_leaf(name: str, value: Any, schema: Schema, known: Known) -> Iterator[tuple[str, Any]]:
    yield "changed", _nearby(value)
    if isinstance(value, bool):
        return
    if options := schemas.options(schema):
        yield from _numbered("option", [option for option in options if option != value])
    elif isinstance(value, str) and (opposite := verdicts.opposite(value)):
        yield "option", opposite
    elif (number := number_in(value)) is not None and not is_identifier(name):
        if number > 1:
            yield "lowered", like(value, number - 1)
        yield "times2", like(value, number * 2)
        yield "times100", like(value, number * 100)
        if refused := known.over_limit(number):
            yield "over_limit", like(value, refused)
        others = [other for other in known.numbers if other not in (number, number + 1, number - 1, number * 2)]
        yield from _numbered("swapped", [like(value, other) for other in others])
    else:
        yield from _numbered("swapped", known.others(name, value))


def _numbered(kind: str, values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    return zip((kind, f"{kind}2", f"{kind}3"), ends(values, 3), strict=False)


def _nearby(value: Any) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        changed, count = re.subn(r"[0-9](?=[^0-9]*$)", lambda digit: str((int(digit[0]) + 1) % 10), value)
        return changed if count else value + "x"
    return float(Decimal(repr(value)) + 1) if isinstance(value, float) else value + 1


def _another(items: Sequence[Any], path: Path, known: Known) -> Any:
    """A list's last item again, about a real record that the list does not name if there is one."""
    last, named = plain(items[-1]), repr(items)
    for inner, value, _ in _values(last, {}, {}, ()):
        name = _name((*path, *inner))
        if isinstance(value, str) or (isinstance(value, int) and is_identifier(name)):
            for other in known.others(name, value):
                if repr(other) not in named:
                    return _with(last, inner, other)
    return last


def _name(path: Path) -> str:
    return next((key for key in reversed(path) if isinstance(key, str)), "")


def _with(whole: Any, path: Path, value: Any) -> Any:
    if not path:
        return value
    key, inner = path[0], path[1:]
    whole = plain(whole)
    if isinstance(whole, Mapping):
        return {**whole, key: _with(whole.get(key), inner, value)}
    return [_with(item, inner, value) if place == key else item for place, item in enumerate(whole)]
