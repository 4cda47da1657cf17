"""What happens to a run itself, and the list of all records."""

from dataclasses import dataclass
from typing import Literal

from pytest_loopgrid.timeline.conversation import ModelTurn
from pytest_loopgrid.timeline.effects import Binding, Effect, PersonalData
from pytest_loopgrid.timeline.reviews import Review
from pytest_loopgrid.timeline.witness import WitnessEvent
from pytest_loopgrid.timeline.writes import Write


@dataclass(frozen=True, slots=True)
class Raised:
    """An exception was thrown inside the app. It may never reach the test, since frameworks swallow exceptions."""

    error: BaseException
    injected: bool = False


@dataclass(frozen=True, slots=True)
class Alarm:
    """A finding that a stand-in can see for itself."""

    code: Literal["unscripted", "unplayed", "broken-chain", "breaks-core", "stuck"]
    message: str


@dataclass(frozen=True, slots=True)
class RunStarted:
    pass


@dataclass(frozen=True, slots=True)
class RunEnded:
    """`start` is the step of the run's `RunStarted`. `failed` holds if the app raised or returned an error."""

    start: int
    failed: bool
    error: BaseException | None = None


Record = (
    ModelTurn | Review | Binding | Effect | PersonalData | Write | Raised | Alarm | RunStarted | RunEnded | WitnessEvent
)
