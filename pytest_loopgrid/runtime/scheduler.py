"""When all of the app's work is waiting, move on: end a run that is done, or else skip to the next deadline."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from pytest_loopgrid.runtime import clock, threads
from pytest_loopgrid.runtime.attempt import Attempt
from pytest_loopgrid.runtime.pauses import Pause, Pauses
from pytest_loopgrid.runtime.roster import Roster, has_unseen_tasks, if_still_locked, survives
from pytest_loopgrid.runtime.strands import Strand
from pytest_loopgrid.runtime.threads import Activity
from pytest_loopgrid.runtime.timers import Timer, Timers
from pytest_loopgrid.runtime.work import Stopped, checkpoint
from pytest_loopgrid.runtime.workers import Select, Strangers, Wait, Worker

GRACE = 1.0
"""Real seconds by which computing may hold up a deadline, so that a loaded machine fires no timeout."""
_IDLE_WAKES = 1000
"""A loop that wakes this often with no news is a heartbeat. Its last wakes come ever later, to pass any deadline."""
_LATE_WAKES, _WAKES_IN_LATER_RUNS, _WAKES_BESIDE_THE_APP = 10, 3, 20_000
_MOMENT = 0.02
"""Real seconds that strangers get to end a wait, where we cannot see whether they are busy."""
_STALL = 0.25
"""Real seconds in one call of I/O, after which a thread is taken to wait for what a held call has locked."""


class Scheduler(Roster):
    def __init__(self) -> None:
        super().__init__()
        self.strangers = Strangers()
        self.timers = Timers()
        self.news_at = self.moved_at = clock.real()
        self._skipped_at_news = 0.0
        self.pauses = Pauses()
        self.look_within: Callable[[float], object] = lambda seconds: None
        """Asks the watchdog to look at the app within so many real seconds."""

    def retire(self, worker: Worker) -> None:
        with self.lock:
            self.workers.pop(worker.thread.ident, None)
            for wait in worker.joiners:
                wait.release()
            self.advance()

    def block(
        self,
        worker: Worker,
        wait: Wait,
        timeout: float | None = None,
        *,
        sleeper: Strand | None = None,
        pause: Pause | None = None,
    ) -> None:
        """Wait until `wait` is released, or for `timeout` seconds by the app's clock."""

        def is_wanted() -> bool:
            return not wait.is_over and (not worker.work.has_crashed or survives(worker))

        try:
            with self.lock:
                if pause and pause.attempt.stopped:
                    raise Stopped
                if worker.work.stopped and _must_unwind(worker, wait):
                    checkpoint()
                if pause:
                    self._add_pause(pause)
                if timeout is not None:
                    is_tests = worker.work.parent is None and isinstance(worker.thread, threading.Timer)
                    self.add_timer(Timer(timeout, worker.work, wait.time_out, is_wanted, is_tests, sleeper))
                self.begin_wait(worker, wait)
            wait.gate.acquire()
        finally:
            worker.wait, wait.is_over = None, True
            if pause:
                with self.lock:
                    self.pauses.discard(pause)
        if wait.interrupted:
            raise Stopped
        if wait.timed_out:
            self.timers.count_wake()

    def begin_wait(self, worker: Worker, wait: Wait | Select) -> None:
        with self.lock:
            worker.wait, worker.has_waited, worker.is_dormant = wait, True, False
            self.advance()

    @contextmanager
    def pausing(self, pause: Pause) -> Iterator[None]:
        """For a task, which awaits within the block."""
        with self.lock:
            checkpoint()
            self._add_pause(pause)
        try:
            yield
        finally:
            with self.lock:
                self.pauses.discard(pause)

    def _add_pause(self, pause: Pause) -> None:
        pause.position = self.timers.position
        self.pauses.add(pause)
        self.look_within(0.01)

    def freeze(self, attempt: Attempt) -> None:
        """None of its calls or timers goes on. It is unwound if it blocks another attempt."""
        with self.lock:
            attempt.has_crashed = True
            self._add_pause(Pause("crash", attempt, attempt.strand, partial(self.stop, attempt)))

    def add_timer(self, timer: Timer) -> None:
        with self.lock:
            self.timers.add(timer)
            self.look_within(timer.delay)

    def note_news(self) -> None:
        with self.lock:
            self.timers.note_news()
            self.news_at, self._skipped_at_news = clock.real(), clock.skipped

    def begin(self, attempt: Attempt) -> None:
        with self.lock:
            if not self.attempts:
                clock.show()
            self.attempts.append(attempt)
            self.expect(attempt)
            self.note_news()
            self.moved_at = clock.real()
            self.look_within(0.05)

    def when_settled(self, attempt: Attempt, then: Callable[[], object]) -> None:
        """The app has returned. Call `then` once nothing that it put off is left."""
        with self.lock:
            if not attempt.has_returned:
                attempt.has_returned = True
                self.note_news()
            attempt.on_settled = then

    def end(self, attempt: Attempt) -> None:
        with self.lock:
            attempt.ended = True
            attempt.on_stopped.clear()
            for worker in self.workers_of(attempt) if attempt.stopped else ():
                worker.is_dormant = worker.role != "loop" and not survives(worker)
            for pause in self.pauses.of(attempt):
                self.pauses.resume(pause)
            for other in self.attempts if attempt.has_crashed else ():
                if other.loop:  # a lock that was freed on another loop does not wake this one
                    with suppress(RuntimeError):
                        other.loop.call_soon_threadsafe(bool)
            self.attempts.remove(attempt)
            self.handovers.pop(attempt, None)
            if self.attempts:
                self.advance()
                return
            clock.hide()
            clock.set_to(self._skipped_at_news)  # the days through which heartbeats were watched
            self.timers.rouse()
            self.workers = {ident: worker for ident, worker in self.workers.items() if worker.role != "loop"}

    def stop(self, attempt: Attempt, stuck: str | None = None) -> None:
        """Unwind the attempt's threads and tasks. Those that do not wait or call a stand-in are soon interrupted."""
        with self.lock:
            if attempt.stopped or attempt.ended:
                return
            attempt.stopped, attempt.stuck, attempt.interrupted = True, stuck, clock.real()
            if attempt.has_crashed:
                self.handovers[attempt] = lambda: True  # the others wait until it has let go of everything
            for worker in self.workers_of(attempt):
                if isinstance(wait := worker.wait, Wait) and _must_unwind(worker, wait):
                    wait.interrupt()
            for pause in self.pauses.of(attempt):  # on a thread that works for others too, such as a shared loop's
                self.pauses.resume(pause)
            for task in attempt.tasks.copy():
                with suppress(RuntimeError):  # its loop is closed
                    task.get_loop().call_soon_threadsafe(task.cancel)
            for then in attempt.on_stopped:
                then()

    def advance(self, unseen: Callable[[Worker], Activity] = if_still_locked) -> bool:
        """Take one step if all are waiting. Call it with the lock held."""
        self.changes += 1
        if (unseen is if_still_locked and self.is_plainly_busy()) or self.is_handing_over():
            return False
        if self.pauses.has_turns():
            if is_due := self.are_stalled(self.activities(unseen), 0):
                self.pauses.give_turn()
                self.moved_at = clock.real()
            return is_due
        if self.pauses and self._end_a_delay(unseen):
            return True
        if not self.attempts or not self.all_waiting(unseen):
            return False
        first, strangers = self.timers.first(self._is_idle), self.strangers.among(self.workers)
        if strangers:
            if self.strangers.are_busy(strangers, GRACE) or not self.all_waiting(unseen):
                return False
            first = self.timers.first(self._is_idle)
        for attempt in self.attempts:
            if (then := attempt.on_settled) and not self._has_put_off(attempt):
                attempt.on_settled = None
                then()
                return True
        if self.is_awaiting_others():
            return False
        if not first and self.is_app_waiting():
            self.timers.rouse()
            first = self.timers.first(self._is_idle)
        if not first:
            return False
        is_fresh = (
            not self.timers.wakes(first) and clock.real() + clock.ever_skipped < first.due - first.delay + _MOMENT
        )
        if strangers and is_fresh and not threads.CAN_PROBE:
            return False
        late = self.timers.wakes(first) - _IDLE_WAKES + _LATE_WAKES
        self.timers.skip_to_first(5.0**late if late > 0 and not self.is_app_waiting() else 0.0)
        if first.work.is_running and self.is_app_waiting():
            self.timers.rouse()
        self.moved_at = self.pauses.moved_at = clock.real()
        return True

    def delays(self) -> list[Pause]:
        """The calls that are held or slow, and the crashed attempts for which another may be waiting."""
        living = (each for each in self.attempts if not each.has_crashed)
        may_be_needed = self.pauses.hold_a_survivor()
        is_blocked = any(may_be_needed or not each.has_returned or self.locked_out(each) for each in living)
        return self.pauses.delays(with_crashes=is_blocked)

    def _end_a_delay(self, unseen: Callable[[Worker], Activity]) -> bool:
        if not self.are_stalled(activities := self.activities(unseen), _STALL):
            return False
        can_skip = "io" not in activities.values() and not self.is_awaiting_others()
        timers = [each for each in self.timers if can_skip and each.work.is_running and not self._is_idle(each)]
        delays = self.delays()
        for pause in [each for each in delays if each.reason != "crash"] or delays:
            if not pause.lasts_through(timers):
                self.pauses.resume(pause)
                return True
        return False

    def _is_idle(self, timer: Timer) -> bool:
        wakes, is_apps = self.timers.wakes(timer), self.is_apps(timer.work)
        if self.is_app_waiting():
            allowed = _WAKES_BESIDE_THE_APP if is_apps else _IDLE_WAKES
        else:
            allowed = _IDLE_WAKES if is_apps else _WAKES_IN_LATER_RUNS
        return wakes >= allowed or (timer.is_watchdog and not is_apps)

    def _has_put_off(self, attempt: Attempt) -> bool:
        if self.pauses.of(attempt) or (attempt.guest and not attempt.guest.ended):
            return True
        timers = (timer for timer in self.timers if timer.work is attempt or not timer.work.is_running)
        return any(not self._is_idle(timer) for timer in timers) or has_unseen_tasks(attempt)


def _must_unwind(worker: Worker, wait: Wait) -> bool:
    return (wait.is_timed or not worker.is_service or worker.work.has_crashed) and not survives(worker)


scheduler = Scheduler()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: Scheduler.__init__(scheduler))
