"""The view model that every display shares. It holds plain text only; `text` and `html` lay it out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_loopgrid.report.story import Row
from pytest_loopgrid.timeline.displayed import Displayed

Tone = Literal["good", "warn", "bad", "quiet", "code"]

_SYMBOLS = {"good": "✓", "warn": "!", "bad": "✗"}


@dataclass(frozen=True, slots=True)
class Text:
    words: str
    tone: Tone | None = None
    link: str | None = None

    @property
    def symbol(self) -> str | None:
        """A status has one, so that it never rests on colour."""
        return _SYMBOLS.get(self.tone or "")

    def __str__(self) -> str:
        return f"{self.symbol} {self.words}" if self.symbol else self.words


@dataclass(frozen=True, slots=True)
class Note:
    """A labelled sentence, such as a finding, and what to do about it."""

    label: Text
    words: str
    asides: Sequence[Text] = ()
    """A line each. Code among them is there to be copied."""


@dataclass(frozen=True, slots=True)
class Table:
    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Text]]
    grid: bool = False
    """Whether its columns line up with those of the tables around it."""
    footer: str = ""


@dataclass(frozen=True, slots=True, repr=False)
class Panel(Displayed):
    title: str
    status: Text | None = None
    summary: str = ""
    notes: Sequence[Note] = ()
    story: Sequence[Row] = ()
    tables: Sequence[Table] = ()
    parts: Sequence["Panel"] = ()
    folded: bool = False
    """Whether it starts closed. Plain text leaves it out."""

    def __repr__(self) -> str:
        return str(self)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
