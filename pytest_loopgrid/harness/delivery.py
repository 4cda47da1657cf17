"""Call the app as its caller would: once, or again after success, failure or a crash, or twice at the same time."""

from collections.abc import Callable
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from pytest_loopgrid.faults import Injector
from pytest_loopgrid.results import AuditError
from pytest_loopgrid.runtime import clock, errors
from pytest_loopgrid.runtime.adapters import adapters
from pytest_loopgrid.runtime.attempt import Attempt
from pytest_loopgrid.runtime.calling import App, Beside, Caller, Ending
from pytest_loopgrid.runtime.connections import Connections, is_thread_bound
from pytest_loopgrid.runtime.scheduler import scheduler
from pytest_loopgrid.timeline import Effect, Redelivered, Timeline

_AFTER_A_CRASH = Redelivered("crash")
_LATE = 15 * 60
"""Seconds: longer than the usual lease, and shorter than the usual memory of requests that were handled."""


@dataclass
class Redelivery:
    """What a sweep knows about a caller that retries."""

    failed: Callable[[Any], object] | None
    restart: App | None
    is_thread_bound: bool = False
    """The app works on one thread only, so its deliveries cannot overlap, and a crash must be unwound at once."""


class ThreadBoundError(Exception):
    """The run found the app to work on one thread only, and must be played again."""


class Delivered(NamedTuple):
    ending: Ending
    stuck: str | None

    @property
    def is_final(self) -> bool:
        """Whether it shows a bug, which a later delivery must not hide."""
        error = self.ending.error
        is_slip = error is not None and errors.is_programming_error(error, reached_test=True)
        return bool(self.stuck) or is_slip or isinstance(error, AssertionError)


class Deliveries:
    """All the deliveries of one run."""

    def __init__(
        self,
        app: App,
        new_attempt: Callable[[], Attempt],
        injector: Injector,
        timeline: Timeline,
        redelivery: Redelivery | None,
    ) -> None:
        self._app, self._new_attempt, self._redelivery = app, new_attempt, redelivery
        self._injector, self._timeline = injector, timeline
        self._context, self._numbers, self._connections = copy_context(), count(1), Connections()
        self._callers: dict[Attempt, Caller] = {}
        self._beside: dict[Attempt, Beside[Delivered]] = {}
        self._has_succeeded = False

    def make(self, caller: Caller) -> Delivered:
        """How the last one ended."""
        __tracebackhide__ = True
        if not self._redelivery:
            return self._call(caller, self._app, self._attempt(1))
        with self._connections.watched() if self._injector.may_strike("crash_before", "crash_after") else nullcontext():
            return self._deliver(caller, None)

    def may_overlap(self, attempt: Attempt) -> bool:
        return attempt.delivery == 1 and not attempt.guest and not self._is_thread_bound

    def may_crash(self, attempt: Attempt) -> bool:
        return not attempt.guest

    def overlap(self, attempt: Attempt) -> None:
        self._timeline.add(Redelivered("still running"))
        guest = attempt.guest = self._attempt(next(self._numbers))
        scheduler.expect(guest)
        call = partial(self._call, app=self._app, attempt=guest)
        self._beside[attempt] = self._callers[attempt].beside(call, self._context, attempt.loop)

    def crash(self, attempt: Attempt, *, blocks_loop: bool) -> None:
        self._connections.roll_back(attempt)
        for adapter in adapters():
            adapter.crash()
        if self._is_thread_bound:
            scheduler.stop(attempt)
            return
        caller, go_on = self._callers[attempt], partial(self._deliver, after=_AFTER_A_CRASH)
        beside = self._beside[attempt] = caller.beside(go_on, self._context, None if blocks_loop else caller.loop)
        beside.future.add_done_callback(lambda _: scheduler.stop(attempt))

    @property
    def _is_thread_bound(self) -> bool:
        return bool(self._redelivery and self._redelivery.is_thread_bound)

    def _deliver(self, caller: Caller, after: Redelivered | None) -> Delivered:
        """One delivery and all that follow it. Each that follows uses up a fault, so they come to an end."""
        __tracebackhide__ = True
        if after:
            self._injector.end_outages()
            self._timeline.add(replace(after, delay=self._delay()))
        number, struck = next(self._numbers), self._injector.struck
        if after and after.after == "crash":
            self._restart(caller, number)
        attempt = self._attempt(number)
        attempt.sender, self._callers[attempt] = self, caller
        endings = self._endings(caller, attempt)
        if attempt.has_crashed:
            return endings[-1] if attempt in self._beside else self._deliver(caller, _AFTER_A_CRASH)
        if final := next((each for each in endings if each.is_final), None):
            return final
        if failure := next(filter(self._has_failed, endings), None):
            again = Redelivered("failure", failure.ending.error)
            return self._deliver(caller, again) if self._injector.struck > struck else endings[-1]
        return self._deliver(caller, Redelivered("success")) if self._is_repeated() else endings[-1]

    def _endings(self, caller: Caller, attempt: Attempt) -> list[Delivered]:
        """Of this delivery, and of what went on beside it."""
        __tracebackhide__ = True
        try:
            own = self._call(caller, self._app, attempt)
            if attempt not in self._beside:
                return [own]
            if own.stuck and attempt.guest:
                scheduler.stop(attempt.guest, own.stuck)
            other = self._beside[attempt].future.result()
        finally:
            if attempt in self._beside:
                self._beside[attempt].caller.close()
        self._check_thread(other.ending.error)
        return [own, other]

    def _call(self, caller: Caller, app: App, attempt: Attempt) -> Delivered:
        __tracebackhide__ = True
        attempt.on_unwound = partial(self._connections.roll_back, attempt)
        return Delivered(caller.call(app, attempt), attempt.stuck)

    def _attempt(self, delivery: int) -> Attempt:
        attempt = self._new_attempt()
        attempt.delivery, attempt.takes_turns = delivery, self._injector.is_following
        attempt.may_be_delayed = self._injector.may_delay
        return attempt

    def _restart(self, caller: Caller, delivery: int) -> None:
        __tracebackhide__ = True
        if self._redelivery and (restart := self._redelivery.restart):
            struck = self._injector.struck
            (_, error), stuck = ended = self._call(caller, restart, self._attempt(delivery))
            self._check_thread(error)
            if stuck:
                raise AuditError(f"`restart` did not end: {stuck}")
            if error and (ended.is_final or self._injector.struck == struck):
                raise error

    def _check_thread(self, error: BaseException | None) -> None:
        if self._redelivery and not self._is_thread_bound and any(map(is_thread_bound, errors.chain(error))):
            self._redelivery.is_thread_bound = True
            raise ThreadBoundError

    def _has_failed(self, delivered: Delivered) -> bool:
        (result, error), failed = delivered.ending, self._redelivery and self._redelivery.failed
        return error is not None or bool(failed and failed(result))

    def _delay(self) -> int:
        """Time can make an app pay twice only once it has tried to pay."""
        has_tried = any(isinstance(record, Effect) for record in self._timeline.records)
        with self._injector.at("delivery", "again", ["late"] * has_tried) as fault:
            delay = _LATE if fault else 0
        clock.set_to(clock.skipped + delay)
        return delay

    def _is_repeated(self) -> bool:
        if self._has_succeeded:
            return False
        self._has_succeeded = True
        with self._injector.at("delivery", None, ["repeated"]) as fault:
            return fault is not None
