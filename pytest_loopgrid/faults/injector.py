"""The one place that decides what goes wrong, for faults that a test arms and for those that a sweep plans."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from threading import Lock

from pytest_loopgrid.faults.plan import Fault, Plan, Point
from pytest_loopgrid.faults.schedule import TIMING_KINDS, Schedule, Timing

Choice = str | tuple[str, str]
"""A fault's kind, or its kind and its detail."""
Choices = Iterable[Choice] | Callable[[], Iterable[Choice]]
"""A function is asked only by a search, and once the run is over, so it may use what happened next."""


@dataclass(frozen=True, slots=True)
class Draw:
    """A point that a run reached, and the fault that struck there."""

    point: Point
    fault: Fault | None
    choices: Choices
    like: str = ""
    """What this point has in common with the same point in a loop's other iterations."""
    delivery: int = 1
    timing: Timing | None = None

    def alternatives(self) -> list[Fault]:
        """What could have struck there."""
        choices = self.choices() if callable(self.choices) else self.choices
        choices = [*choices, *(self.timing.choices() if self.timing else ())]
        return [Fault(self.point, *([each] if isinstance(each, str) else each)) for each in choices]


@dataclass(slots=True)
class _Armed:
    party: str
    name: str
    kind: str
    occurrence: int
    described: str
    verb: str
    attempts: int = 0

    def why_unplayed(self) -> str:
        if self.attempts >= self.occurrence:
            return f"another fault struck that {self.verb} first"
        return f"the app made {self.attempts} attempt{'s' * (self.attempts != 1)} to {self.verb} {self.name}"


@dataclass(slots=True)
class _State:
    armed: list[_Armed] = field(default_factory=list)
    outages: dict[str, Fault] = field(default_factory=dict)
    planned: dict[Point, Fault] = field(default_factory=dict)
    reached: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    draws: list[Draw] | None = None
    struck: int = 0


class Injector:
    """A stand-in says which point it has reached, and is told what happens there."""

    def __init__(self) -> None:
        self._state = _State()
        self._lock = Lock()
        self.schedule = Schedule()

    @property
    def delivery(self) -> int:
        """Which delivery of the request the calling code works for, from 1."""
        return self.schedule.delivery

    @property
    def is_following(self) -> bool:
        return self._state.draws is not None

    @property
    def struck(self) -> int:
        """How many faults have struck so far. An outage counts once."""
        return self._state.struck

    def may_strike(self, *kinds: str) -> bool:
        with self._lock:
            return any(each.kind in kinds for each in self._state.planned.values()) or any(
                each.kind in kinds for each in self._state.armed
            )

    def may_delay(self) -> bool:
        return self.may_strike(*TIMING_KINDS)

    @property
    def is_idle(self) -> bool:
        """Whether nothing can strike and no search is watching, so that a stand-in need not work out its points."""
        state = self._state
        return state.draws is None and not state.armed and not state.outages

    @contextmanager
    def at(
        self, party: str, name: str | None, choices: Choices, number: int | None = None, *, like: str | None = None
    ) -> Iterator[Fault | None]:
        """Serve one call within the block, as the fault says. Enter it before taking any lock.

        Points with no name are named by their order. A stand-in whose calls race gives its own `number`.
        The call may have to wait on entering the block and on leaving it. Faults of timing are not shown to it.
        """
        __tracebackhide__ = True
        with self.schedule.turn(party) as timing:
            with self._lock:
                state = self._state
                state.reached[party, name] += 1
                count = state.reached[party, name]
                point = Point(party, str(count)) if name is None else Point(party, name, number or count)
                fault = self._strike(point)
                if state.draws is not None:
                    offered, timed = ((), None) if fault else (choices, timing)
                    state.draws.append(Draw(point, fault, offered, like or name or "", self.delivery, timed))
            if fault and fault.kind in TIMING_KINDS:
                with timing.play(fault.kind) if timing else nullcontext():
                    yield None
            else:
                yield fault

    def end_outages(self) -> None:
        self._state.outages.clear()

    def outage(self, party: str) -> Fault | None:
        """The outage that has struck this party. It lasts, so it also fails calls that are not points."""
        return self._state.outages.get(party)

    def arm(self, party: str, name: str, kind: str, occurrence: int, *, described: str, verb: str = "call") -> None:
        """Strike the `occurrence`th such point from now. `described` and `verb` are for saying that it never came."""
        check_occurrence(occurrence)
        with self._lock:
            self._state.armed.append(_Armed(party, name, kind, occurrence, described, verb))

    def unplayed(self) -> list[str]:
        """A sentence for each armed fault that has not fired."""
        return [f"{armed.described} never fired: {armed.why_unplayed()}" for armed in self._state.armed]

    @contextmanager
    def branch(self) -> Iterator[None]:
        """Work on a copy of the armed faults and the outages."""
        trunk = self._state
        self._state = _State([replace(armed) for armed in trunk.armed], trunk.outages.copy())
        try:
            yield
        finally:
            self._state = trunk

    def follow(self, plan: Plan) -> list[Draw]:
        """Count points from here, and play the plan until the branch ends. The list fills as the run goes on."""
        with self._lock:
            state = self._state
            state.planned, state.reached, state.draws = {fault.point: fault for fault in plan}, Counter(), []
            return state.draws

    def _strike(self, point: Point) -> Fault | None:
        state, due = self._state, None
        for armed in state.armed:
            if (armed.party, armed.name) == (point.party, point.name):
                armed.attempts += 1
                due = due or (armed if armed.attempts == armed.occurrence else None)
        fault = state.outages.get(point.party) or state.planned.pop(point, None)
        if due and not fault:
            state.armed = [armed for armed in state.armed if armed is not due]
            fault = Fault(point, due.kind)
        state.struck += fault is not None and point.party not in state.outages
        if fault and fault.kind == "outage":
            state.outages[point.party] = fault
        return fault


def check_choice(what: str, given: object, choices: Sequence[str]) -> None:
    if given not in choices:
        raise ValueError(f"{given!r} is not {what}. Choose from {', '.join(choices)}.")


def check_occurrence(occurrence: int) -> None:
    if type(occurrence) is not int or occurrence < 1:
        raise ValueError(f"occurrence counts from 1, so it cannot be {occurrence!r}.")
