"""The test's own rules, which every run must keep."""

from collections.abc import Callable
from dataclasses import dataclass

from pytest_loopgrid.results import Run
from pytest_loopgrid.runtime import errors
from pytest_loopgrid.runtime.calling import Ending
from pytest_loopgrid.timeline import Alarm


@dataclass
class Invariant:
    holds: Callable[[Run], object]
    was_checked: bool = False

    @property
    def name(self) -> str:
        return getattr(self.holds, "__name__", repr(self.holds))

    def alarm(self, ending: Ending) -> Alarm | None:
        """Given how a call of the rule ended."""
        self.was_checked = True
        if error := ending.error:
            place = f" at {location}" if (location := errors.location(error)) else ""
            said = str(error).partition("\n")[0]
            how = "failed" if isinstance(error, AssertionError) else f"raised {type(error).__name__}"
            return Alarm("broken-invariant", f"{self.name} {how}{place}{f': {said}' if said else ''}", self.name)
        if ending.result is None or ending.result:
            return None
        return Alarm("broken-invariant", f"{self.name} returned {ending.result!r}", self.name)
