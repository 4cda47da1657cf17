"""What happens to a run itself, and the list of all records."""

from dataclasses import dataclass
from typing import Literal

from pytest_loopgrid.timeline.conversation import ModelTurn
from pytest_loopgrid.timeline.effects import Binding, Effect, Observed, Ordered, PersonalData
from pytest_loopgrid.timeline.policies import PolicyVerdict
from pytest_loopgrid.timeline.reversals import Reversal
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

    code: str
    message: str
    cause: str = ""
    """What groups it with others in a sweep, if not its message."""


@dataclass(frozen=True, slots=True)
class RunStarted:
    pass


@dataclass(frozen=True, slots=True)
class Redelivered:
    """Within a run, the caller sends its request again. `after` says what became of the delivery before."""

    after: Literal["success", "failure", "crash", "still running"]
    error: BaseException | None = None
    """What that delivery raised."""
    delay: int = 0
    """Seconds until the request came again."""


@dataclass(frozen=True, slots=True)
class RunEnded:
    """`start` is the step of the run's `RunStarted`. `failed` holds if the app raised or returned an error."""

    start: int
    failed: bool
    error: BaseException | None = None


Record = (
    ModelTurn
    | Review
    | Binding
    | Effect
    | Reversal
    | PersonalData
    | Write
    | Raised
    | Alarm
    | RunStarted
    | Redelivered
    | Observed
    | Ordered
    | PolicyVerdict
    | RunEnded
    | WitnessEvent
)
