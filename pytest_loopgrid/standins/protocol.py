"""What the harness gives every stand-in, and what it asks of each."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field

from pytest_loopgrid.faults import Injector
from pytest_loopgrid.timeline import Record, Timeline


@dataclass(frozen=True)
class Context:
    """What one harness's stand-ins share. `name` sets this test's ids apart; `undo` closes with the harness."""

    timeline: Timeline = field(default_factory=Timeline)
    injector: Injector = field(default_factory=Injector)
    seed: int = 0
    name: str = ""
    undo: ExitStack = field(default_factory=ExitStack)


@dataclass(frozen=True)
class Branch:
    """One run of a sweep. A faulty run has the records of the `clean` one, and may stray from its scripts."""

    name: str
    clean: Sequence[Record] | None = None


class StandIn:
    """The harness knows a stand-in by these methods alone."""

    def intercepting(self) -> AbstractContextManager[object]:
        """Within the block the app reaches this stand-in in place of the real party."""
        return nullcontext()

    def branch(self, branch: Branch) -> AbstractContextManager[object]:
        """Within the block, work on a copy of the present state. References that the app holds stay good."""
        return nullcontext()

    def unplayed(self, *, app_failed: bool) -> list[str]:
        """A sentence for each thing that the test scripted and the app never asked for."""
        return []

    def chain_failures(self) -> list[str]:
        """A sentence for each signed entry that does not verify."""
        return []
