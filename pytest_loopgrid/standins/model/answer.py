"""A reply as a provider would send it, with ids, JSON arguments and token counts."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self

from pytest_loopgrid.runtime.tools import as_offered
from pytest_loopgrid.timeline import Message, ModelRequest, Reply
from pytest_loopgrid.timeline.calls import Call, plain

_CHARACTERS_PER_TOKEN = 4
_MOST_PIECES = 200
_NUMBERS = re.compile(r"[:\[,]\s*-?\d(?=\d)"), re.compile(r"(?<![\w.])\d(?=\d)")
"""Up to the first digit of a longer number: a JSON value, or else any."""


@dataclass(frozen=True, slots=True)
class SentCall:
    id: str
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Answer:
    id: str
    text: str
    calls: tuple[SentCall, ...]
    status: int | None
    input_tokens: int
    output_tokens: int
    failure: str | None = None

    @classmethod
    def to(cls, request: ModelRequest, reply: Reply, id: str) -> Self:
        calls = tuple(
            SentCall(f"call_{id}{place}", as_offered(call.tool, request.tools), arguments_text(call))
            for place, call in enumerate(reply.calls)
        )
        told = sum(map(_tokens, request.messages))
        said = _tokens(Message("assistant", reply.text, reply.calls))
        # A whole reply that breaks off is no reply at all.
        failure = "outage" if reply.failure == "stream_cut" and not request.streamed else reply.failure
        answer = cls(id, reply.text, calls, reply.status, told, said, failure)
        if failure not in ("length", "stream_cut"):
            return answer
        if calls:
            return replace(answer, calls=(*calls[:-1], replace(calls[-1], arguments=_cut(calls[-1].arguments))))
        return replace(answer, text=_cut(reply.text))

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def finish_reason(self) -> str:
        return "length" if self.failure == "length" else "tool_calls" if self.calls else "stop"

    @property
    def is_error(self) -> bool:
        """Whether the provider gives none of it."""
        return bool(self.status) or self.failure in ("timeout", "outage", "content_filter")

    @property
    def breaks_off(self) -> bool:
        """Whether its stream ends without the closing events."""
        return self.failure == "stream_cut"


def pieces(text: str) -> list[str]:
    """Text as a stream delivers it: a word at a time, or more where that would make a test slow."""
    words = re.findall(r"\s+|\S+", text)
    size = 1 + len(words) // _MOST_PIECES
    return ["".join(words[start : start + size]) for start in range(0, len(words), size)]


def arguments_text(call: Call) -> str:
    return json.dumps(as_json(call.arguments), ensure_ascii=False) if call.raw is None else call.raw


def read_call(tool: str, arguments: str | Mapping[str, Any] | None) -> Call:
    """A call as a model sent it. Arguments that are no JSON object stay text."""
    try:
        parsed = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments or {}
    except ValueError:
        parsed = None
    return Call(tool, dict(parsed)) if isinstance(parsed, Mapping) else Call(tool, raw=str(arguments))


def as_json(value: object) -> Any:
    value = plain(value)
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if not isinstance(value, Decimal):
        return value
    if value.as_tuple().exponent == 0:
        return int(value)
    # Models send money as a number, which frameworks read as a float. Digits that a float would lose go as text.
    return float(value) if value.is_finite() and Decimal(repr(float(value))) == value else str(value)


def _cut(text: str) -> str:
    """The first part of the text. It ends within the last number, where a lenient parser does most harm."""
    ends = next(filter(None, ([found.end() for found in number.finditer(text)] for number in _NUMBERS)), None)
    return text[: ends[-1] if ends else len(text) // 2]


def _tokens(message: Message) -> int:
    return 1 + (len(message.text) + sum(len(repr(call)) for call in message.calls)) // _CHARACTERS_PER_TOKEN
