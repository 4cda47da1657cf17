"""The real ids and numbers that a model has seen. Its wrong values are nearly always among them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeVar

from pytest_loopgrid.timeline import Message
from pytest_loopgrid.timeline.calls import as_number, tool_key

T = TypeVar("T")

_MOST_MESSAGES = 16
_MOST_CHARACTERS = 16_000
_WORD = re.compile(r"#?\w(?:[\w.@+-]{0,200}\w)?", re.ASCII)
_NUMBER = re.compile(r"(?<![\w.#:/-])(?:\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(?:\.\d{1,6})?(?![\w%:/-]|\.\d)", re.ASCII)
_LIST_MARK = re.compile(r"^\s*\d+[.)] ", re.MULTILINE)
_FIELD = re.compile(r"""["']?\b(\w{1,60})(?:["']: ?|=)(?:["']([^"'\n]{1,200})["']|(\d{1,30})\b(?!\.))""")
_IDENTIFIER = re.compile(r"(^|_)(id|number|no|ref|reference|key|code|order|account|invoice|ticket|customer)s?$")


def ends(items: Sequence[T], most: int, keep: int | None = None) -> Sequence[T]:
    """All the items, unless there are more than `most`: then the first ones and the last, `keep` in all."""
    return items if len(items) <= most else [*items[: (keep or most) - 1], items[-1]]


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(tool_key(name)))


class Known:
    """What a conversation and the sandbox hold. Of a long conversation, only the start and the end are read."""

    def __init__(
        self,
        messages: Sequence[Message],
        orders: Sequence[str] = (),
        over_limit: Callable[[Decimal], Decimal | None] = lambda amount: None,
    ) -> None:
        self._messages, self._orders, self.over_limit = messages, orders, over_limit

    @cached_property
    def numbers(self) -> list[Decimal]:
        found = (Decimal(each.replace(",", "")) for each in _NUMBER.findall(_LIST_MARK.sub("", self._text)))
        return [number for number in dict.fromkeys(found) if number]

    @cached_property
    def ids(self) -> list[str]:
        return list(dict.fromkeys([*filter(_looks_like_an_id, self._words), *self._orders]))

    def named(self, name: str) -> list[Any]:
        """The values that have gone by this name, in the model's calls and in what it was told."""
        key = _singular(name)
        return list(dict.fromkeys(value for field, value in self._fields if _singular(field) == key))

    def others(self, name: str, value: Any) -> list[Any]:
        """Real ids that could stand in this one's place, the most alike first."""
        text = str(value)
        if " " in text and not is_identifier(name) and len(text.split()) > 3:
            return []
        found = [str(each) for each in self.named(name)]
        if text.isdigit():
            found += [word for word in self._words if word.isdigit() and len(word) == len(text)]
        elif _looks_like_an_id(text):
            ids = [each for each in self.ids if each != text and ("@" in each) == ("@" in text)]
            alike = [each for each in ids if _shape(each) == _shape(text) or each[:3] == text[:3]]
            found += alike or [each for each in ids if _punctuation(each) == _punctuation(text)]
            if not set(found) - {text}:
                found += [each for each in ids if any(each in m.text for m in self._read if m.role == "user")][:1]
        is_an_order = _singular(name).removesuffix("_number") == "order"
        if is_an_order or text in self._orders:
            found += self._orders
        others = [each for each in dict.fromkeys(found) if each != text]
        if isinstance(value, str):
            return others
        return [int(each) for each in others if each.isascii() and each.isdigit()]

    @cached_property
    def _read(self) -> Sequence[Message]:
        messages = self._messages
        return messages if len(messages) <= _MOST_MESSAGES else [*messages[:4], *messages[4 - _MOST_MESSAGES :]]

    @cached_property
    def _text(self) -> str:
        half = _MOST_CHARACTERS // 2
        texts = (message.text for message in self._read)
        return "\n".join(text if len(text) <= 2 * half else f"{text[:half]}x x{text[-half:]}" for text in texts)

    @cached_property
    def _words(self) -> list[str]:
        called = [value for _, value in self._called if isinstance(value, str)]
        return list(dict.fromkeys([*_WORD.findall(self._text), *called]))

    @cached_property
    def _called(self) -> list[tuple[str, Any]]:
        return [leaf for message in self._read for call in message.calls for leaf in _leaves("", call.arguments)]

    @cached_property
    def _fields(self) -> list[tuple[str, Any]]:
        told = [(name, text or int(digits)) for name, text, digits in _FIELD.findall(self._text)]
        return [*self._called, *told]


def _leaves(name: str, value: object) -> Iterator[tuple[str, Any]]:
    inner: Iterable[tuple[str, object]] = ()
    if isinstance(value, Mapping):
        inner = value.items()
    elif isinstance(value, list | tuple):
        inner = ((name, item) for item in ends(value, 20))
    elif isinstance(value, str) or as_number(value) is not None:
        yield name, value
    for each in inner:
        yield from _leaves(*each)


def _looks_like_an_id(word: str) -> bool:
    has_digit = any(character.isdigit() for character in word)
    return " " not in word and ("@" in word or (has_digit and as_number(word) is None))


def _shape(word: str) -> str:
    return re.sub(r"[0-9]+", "9", re.sub(r"[^\W0-9]+", "a", word))


def _punctuation(word: str) -> str:
    return re.sub(r"[^\W_]", "", word)


def _singular(name: str) -> str:
    return tool_key(name).removesuffix("s").removesuffix("_id")
