"""Faults of timing. They are the same at every stand-in, so the injector has whoever runs the app play them."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

TIMING_KINDS = frozenset({"slow", "held", "overlap", "crash_before", "crash_after"})


class Timing(Protocol):
    """When one call of a stand-in is served and answered."""

    def choices(self) -> Iterable[str]:
        """The kinds that could strike this call. It is asked once the run is over."""

    def play(self, kind: str) -> AbstractContextManager[object]:
        """The call is served within the block."""


class Schedule:
    """This one serves each call as it comes."""

    @property
    def delivery(self) -> int:
        return 1

    def turn(self, party: str) -> AbstractContextManager[Timing | None]:
        """Entered before a point gets its number, so that calls which race can be put in order."""
        return nullcontext()
