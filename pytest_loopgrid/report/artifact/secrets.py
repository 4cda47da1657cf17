"""Keeps credentials out of a report, which more people read than can see a CI job's secrets."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any

from pytest_loopgrid import isolation
from pytest_loopgrid.report.panel import Note, Panel, Table, Text
from pytest_loopgrid.report.story import Row
from pytest_loopgrid.timeline import Effect, ModelTurn, Observed, Record, Review, Write
from pytest_loopgrid.timeline.calls import tool_key
from pytest_loopgrid.timeline.quoting import ELLIPSIS
from pytest_loopgrid.timeline.values import texts

_SECRET_NAME = re.compile(r"(^|_)((api|access|private|secret|openai)_?key|secret|token|password|credential)s?$")
_BEARER = re.compile(r"\bBearer (\S+)")
# Matching word by word stays linear however many secrets there are, and ignores how they were quoted.
_WORD = re.compile(r"[\w-]{6,}")


class Secrets:
    """The values that the environment or a timeline holds under a credential's name."""

    def __init__(self, records: Iterable[Record]) -> None:
        with isolation.real_keys():
            sources: list[object] = [dict(os.environ)]
        sources += [dict(os.environ), *map(_named_values, records)]
        self._words = {word for text in _secret_texts(sources) for word in _WORD.findall(text)}

    def are_in(self, value: object) -> bool:
        return any(not self._words.isdisjoint(_WORD.findall(text)) for text in texts(value))

    def hidden(self, view: Any) -> Any:
        """A copy of a view model, or of any part of one, with each secret masked."""
        if isinstance(view, str):
            return _WORD.sub(lambda word: "***" if self._is_secret(word) else word[0], view)
        if isinstance(view, Text):
            return Text(self.hidden(view.words), view.tone, view.link)
        if isinstance(view, list | tuple):
            return [self.hidden(part) for part in view]
        if isinstance(view, Panel | Note | Table | Row):
            return replace(view, **{field.name: self.hidden(getattr(view, field.name)) for field in fields(view)})
        return view

    def _is_secret(self, word: re.Match[str]) -> bool:
        """Where a long value was shortened, a part of a secret may be left."""
        is_cut = ELLIPSIS in word.string[max(word.start() - 1, 0) : word.end() + 1]
        return word[0] in self._words or (is_cut and any(word[0] in secret for secret in self._words))


def _named_values(record: Record) -> object:
    match record:
        case Observed():
            return record.arguments
        case Effect():
            return [record.arguments, record.implied, record.given]
        case ModelTurn():
            return [call.arguments for call in record.reply.calls]
        case Review():
            return record.arguments
        case Write():
            return record.payload
    return None


def _secret_texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield from _BEARER.findall(value)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from texts(item) if _is_secret(str(name)) else _secret_texts(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secret_texts(item)


@lru_cache(maxsize=1024)
def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(tool_key(name)))
