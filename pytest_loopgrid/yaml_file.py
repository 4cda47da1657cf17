"""Read a YAML file so that every value keeps its written meaning, and every error names its line."""

import re
from collections.abc import Iterator, Mapping
from copy import copy
from decimal import Decimal
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, GetCoreSchemaHandler, ValidationError, model_validator
from pydantic_core import CoreSchema, ErrorDetails, PydanticCustomError

from pytest_loopgrid.runtime.errors import short_path
from pytest_loopgrid.timeline.quoting import printable

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64
MAX_VALUES = MAX_BYTES
"""More values than any file could spell out, so only aliases of aliases reach it."""

M = TypeVar("M", bound=BaseModel)
Keys = tuple[str | int, ...]

_TOO_DEEP = f"the file is nested more than {MAX_DEPTH} levels deep"
_NO_BREAK = "\u00a0"
_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]{1,3})?|[eE][-+][0-9]{1,3})")
_CURLY_QUOTED = re.compile("[\u201c\u201e\u2018].*[\u201c\u201d\u2019]")
_KINDS = {"model": "a mapping", "dict": "a mapping", "list": "a list", "string": "text", "bool": "true or false"}
_KINDS |= {"int": "a whole number", "float": "a number", "decimal": "a number"}


class FileError(ValueError):
    """Something is wrong in a file. The message begins with `file:line`."""


class ExactFloat(float):
    """A number that prints as it was written: 19.90 is a float to JSON, and "19.90" to `str` and so to `Decimal`."""

    digits: str

    def __new__(cls, digits: str) -> Self:
        number = super().__new__(cls, digits)
        number.digits = str(digits)
        return number

    def __repr__(self) -> str:
        return self.digits


def as_written(value: object) -> object:
    """Where text is wanted, a number such as order 1001 is its digits."""
    return str(value) if isinstance(value, int | float | Decimal) and not isinstance(value, bool) else value


Text = Annotated[str, BeforeValidator(as_written, json_schema_input_type=str | float)]


class Strict(BaseModel):
    """A mapping in a file. An unknown key is an error, which suggests the nearest known one."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise problem_at((key,), f"unknown key. {cls.advice_on(key)}")
        return given

    @classmethod
    def advice_on(cls, key: str) -> str:
        return suggestion(key, [*cls.model_fields])

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        schema = handler(source)
        _stop_lists_at_first_error(schema)
        return schema


def _stop_lists_at_first_error(schema: object) -> None:
    """Only one error is shown, and a file may hold half a million."""
    if isinstance(schema, dict):
        if schema.get("type") == "list":
            schema["fail_fast"] = True
        schema = [*schema.values()]
    for part in schema if isinstance(schema, list | tuple) else ():
        _stop_lists_at_first_error(part)


def problem_at(keys: Keys, cause: str) -> PydanticCustomError:
    """For a validator to raise about something inside the value that it checks."""
    return PydanticCustomError("problem", "{cause}", {"keys": keys, "cause": cause})


def suggestion(given: object, known: list[str]) -> str:
    nearest = get_close_matches(str(given).lower()[:100], known, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(known) or 'nothing'}."


class _Node(NamedTuple):
    value: Any
    line: int
    children: dict[Any, "_Node"]
    size: int = 1
    height: int = 0


def _node_of(value: object, line: int) -> _Node:
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return _Node(value, line, {key: _node_of(item, line) for key, item in items})


class YamlFile:
    """One YAML document as plain `data`.

    Only `true`, `false`, `null` and plain decimal numbers are not text, so `NO`, `007`, `1:30` and dates stay as typed.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        with self.path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise self._error(1, "the file is larger than 1 MB")
        self._anchors: dict[str, _Node] = {}
        try:
            self._root = self._document(yaml.parse(content, _PARSER))
        except yaml.reader.ReaderError as error:
            cause = f"this is not plain UTF-8 text ({error.reason}). Save the file as UTF-8"
            raise self._error(content.count(b"\n", 0, error.position) + 1, cause) from None
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error, content) from None
        self.data = self._root.value

    def changed(self, values: Mapping[str, object]) -> Self:
        """A copy with other values under these top-level keys, or without those given as None."""
        changed, given = copy(self), {key: _node_of(value, self._find((key,)).line) for key, value in values.items()}
        children = {
            key: node for key, node in (self._root.children | given).items() if values.get(key, ...) is not None
        }
        changed.data = {key: child.value for key, child in children.items()}
        changed._root = _Node(changed.data, self._root.line, children)
        return changed

    def parse(self, model: type[M], under: Keys = ()) -> M:
        """The data, or the part of it under these keys, as a pydantic model."""
        try:
            return model.model_validate(self._find(under).value)
        except ValidationError as error:
            raise self._invalid(under, error.errors(include_url=False)) from None

    def place(self, keys: Keys) -> str:
        """`file:line: a.b[0]` for the value under these keys."""
        name = "".join(f"[{key}]" if isinstance(key, int) else f".{printable(key)}" for key in keys).removeprefix(".")
        return f"{short_path(str(self.path))}:{self._find(keys).line}" + (f": {name}" if name else "")

    def error(self, keys: Keys, cause: str) -> FileError:
        return FileError(f"{self.place(keys)}: {cause}")

    def _find(self, keys: Keys) -> _Node:
        """The value under these keys, or the nearest above it if the file leaves it out."""
        node = self._root
        for key in keys:
            if key not in node.children:
                break
            node = node.children[key]
        return node

    def _error(self, line: int, cause: str) -> FileError:
        return FileError(f"{short_path(str(self.path))}:{line}: {cause}")

    def _syntax_error(self, error: yaml.MarkedYAMLError, content: bytes) -> FileError:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause, lines = str(error.problem), content.splitlines()
        if "nesting depth" in cause:  # libyaml reads ahead, and may reach its own limit first
            cause = _TOO_DEEP
        elif any(_NO_BREAK.encode() in text for text in lines[max(line - 2, 0) : line]):
            cause = "there is a non-breaking space here or on the line above. Use plain spaces"
        elif b"\t" in (text := b"".join(lines[line - 1 : line])):
            cause = "YAML does not allow a tab here. Use spaces"
        elif text.startswith(b"```"):
            cause = "this is a Markdown fence. Remove it"
        elif "mapping values" in cause:
            cause += ". Check the indentation, and put quotes around text that holds ': '"
        elif error.context and error.context_mark:
            cause += f", {error.context} that starts on line {error.context_mark.line + 1}"
        return self._error(line, cause)

    def _document(self, events: Iterator[yaml.Event]) -> _Node:
        documents = (self._node(next(events), events, 0) for e in events if isinstance(e, yaml.DocumentStartEvent))
        filled = (document for document in documents if document.value is not None)
        if (root := next(filled, None)) is None:
            raise self._error(1, "the file is empty")
        if second := next(filled, None):
            raise self._error(second.line, "a second document starts here. Give it a file of its own")
        return root

    def _node(self, event: Any, events: Iterator[yaml.Event], depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(line, f"*{event.anchor} names no finished anchor. If it is text, put it in quotes")
            node = self._anchors[str(event.anchor)]
        elif event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(line, f"the tag {event.tag} is not supported. If it is text, put it in quotes")
        elif isinstance(event, yaml.ScalarEvent):
            node = _Node(self._scalar(event, line), line, {})
        elif depth == MAX_DEPTH:
            node = _Node(None, line, {}, height=1)
        else:
            node = self._collection(event, events, line, depth + 1)
        if depth + node.height > MAX_DEPTH:
            raise self._error(line, _TOO_DEEP)
        if node.size > MAX_VALUES:
            raise self._error(line, "with its aliases written out, the file is larger than 1 MB")
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _scalar(self, event: yaml.ScalarEvent, line: int) -> object:
        text = event.value
        if event.style or event.tag:
            return text
        self._check_spaces(event, line)
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        if _INTEGER.fullmatch(text):
            return int(text)
        if _FRACTION.fullmatch(text):
            return ExactFloat(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)
        if _CURLY_QUOTED.fullmatch(text):
            raise self._error(line, f"{text} is in curly quotes, which YAML takes as part of the text. Use \" or '")
        return text

    def _check_spaces(self, event: yaml.ScalarEvent, line: int) -> None:
        """A space that YAML does not know, as pasted from a web page, would become part of a key or a value."""
        text = event.value
        if not event.style and (text != text.strip() or f":{_NO_BREAK}" in text or text.startswith(f"-{_NO_BREAK}")):
            raise self._error(line, f"{text!r:.80} has a non-breaking space. Use plain spaces, or quotes")

    def _collection(self, start: Any, events: Iterator[yaml.Event], line: int, depth: int) -> _Node:
        is_list = isinstance(start, yaml.SequenceStartEvent)
        children: dict[Any, _Node] = {}
        while not isinstance(event := next(events), yaml.CollectionEndEvent):
            if is_list:
                children[len(children)] = self._node(event, events, depth)
            else:
                key, child = self._entry(event, events, depth, in_braces=start.flow_style)
                if key in children:
                    raise self._error(child.line, f"{key!r} is given twice, first on line {children[key].line}")
                children[key] = child
        size = 1 + sum(child.size for child in children.values())
        height = 1 + max((child.height for child in children.values()), default=0)
        if "<<" in children and size <= MAX_VALUES:
            children = self._merged(children.pop("<<")) | children
        values = {key: child.value for key, child in children.items()}
        return _Node([*values.values()] if is_list else values, line, children, size, height)

    def _entry(self, key: Any, events: Iterator[yaml.Event], depth: int, *, in_braces: bool) -> tuple[str, _Node]:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarEvent):
            raise self._error(line, "a key must be text. Put quotes around text that starts with { or [")
        self._check_spaces(key, line)
        value = next(events)
        if in_braces and isinstance(value, yaml.ScalarEvent) and not (value.value or value.style):
            advice = "Put a space after each colon, quotes around text with a comma, and no comma in a number"
            raise self._error(line, f"{key.value!r} reads as a key with no value. {advice}")
        return key.value, self._node(value, events, depth)._replace(line=line)

    def _merged(self, node: _Node) -> dict[Any, _Node]:
        sources = [*node.children.values()] if isinstance(node.value, list) else [node]
        if not all(isinstance(source.value, dict) for source in sources):
            raise self._error(node.line, "<< takes a mapping, or a list of mappings")
        return {key: child for source in reversed(sources) for key, child in source.children.items()}

    def _invalid(self, under: Keys, errors: list[ErrorDetails]) -> FileError:
        """Each member of a union reports its own error. The one that got furthest is the one that was meant."""
        located = [(self._keys_of(under, error), error) for error in errors]
        keys = located[0][0]
        for deeper, _ in located:
            if deeper[: len(keys)] == keys:
                keys = deeper
        here = [error for place, error in located if place == keys]
        if specific := next((error for error in here if not _kind_wanted(error)), None):
            return self.error(keys, _cause(specific))
        given = here[0]["input"]
        shown = {dict: "a mapping", list: "a list", type(None): "empty"}.get(type(given)) or f"{given!r:.80}"
        wanted = " or ".join(dict.fromkeys(map(_kind_wanted, here)))
        return self.error(keys, f"should be {wanted}, but is {shown}")

    def _keys_of(self, under: Keys, error: ErrorDetails) -> Keys:
        """Pydantic's location also names the members of unions."""
        node, keys = self._find(under), [*under]
        for part in error["loc"][: -1 if error["type"] == "missing" else None]:
            if part in node.children:
                node = node.children[part]
                keys.append(part)
        return *keys, *error.get("ctx", {}).get("keys", ())


def _kind_wanted(error: ErrorDetails) -> str:
    kind, _, rest = error["type"].partition("_")
    return _KINDS.get(kind, "") if rest in ("type", "parsing") else ""


def _cause(error: ErrorDetails) -> str:
    if error["type"] == "missing":
        return f"the key {error['loc'][-1]!r} is missing"
    if error["type"] == "literal_error":
        choices = re.findall("'([^']*)'", error["ctx"]["expected"])
        return f"{error['input']!r:.80} is not allowed here. {suggestion(error['input'], choices)}"
    return error["msg"].removeprefix("Value error, ").removeprefix("Input ")
