"""When all of the app's work is waiting, move on: end a run that is done, or else skip to the next deadline."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import inf

from pytest_loopgrid.runtime import clock, threads
from pytest_loopgrid.runtime.attempt import Attempt
from pytest_loopgrid.runtime.pauses import Pause, Pauses
from pytest_loopgrid.runtime.strands import Strand
from pytest_loopgrid.runtime.threads import Activity
from pytest_loopgrid.runtime.timers import Timer, Timers
from pytest_loopgrid.runtime.work import Stopped, Work, checkpoint
from pytest_loopgrid.runtime.workers import Role, Select, Strangers, Wait, Worker

GRACE = 1.0
"""Real seconds by which computing may hold up a deadline, so that a loaded machine fires no timeout."""
_IDLE_WAKES = 1000
"""A loop that wakes this often with no news is a heartbeat. Its last wakes come ever later, to pass any deadline."""
_LATE_WAKES, _WAKES_IN_LATER_RUNS, _WAKES_BESIDE_THE_APP = 10, 3, 20_000
_MOMENT = 0.02
"""Real seconds that strangers get to end a wait, where we cannot see whether they are busy."""
_STALL = 0.25
"""Real seconds in one call of I/O, after which a thread is taken to wait for what a held call has locked."""


def _if_still_locked(worker: Worker) -> Activity:
    return worker.probe.look() if worker.probe.stalled_since < inf else "computing"


class Scheduler:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.attempts: list[Attempt] = []
        self.workers: dict[int | None, Worker] = {}
        self.handovers: dict[object, Callable[[], bool]] = {}
        """Work on its way to a thread, and for each whether a thread is free to take it."""
        self.strangers = Strangers()
        self.timers = Timers()
        self.changes = 0
        self.news_at = self.moved_at = clock.real()
        self._skipped_at_news = 0.0
        self.pauses = Pauses()
        self.look_within: Callable[[float], object] = lambda seconds: None
        """Asks the watchdog to look at the app within so many real seconds."""

    def me(self) -> Worker | None:
        return self.workers.get(threading.get_ident())

    def enrol(self, work: Work, role: Role, handover: object = None) -> Worker:
        with self.lock:
            worker = self.workers.setdefault(threading.get_ident(), Worker(threading.current_thread(), work, role))
            self.handovers.pop(handover, None)
            self.changes += 1
            return worker

    def retire(self, worker: Worker) -> None:
        with self.lock:
            self.workers.pop(worker.thread.ident, None)
            for wait in worker.joiners:
                wait.release()
            self.advance()

    @contextmanager
    def as_caller(self, attempt: Attempt) -> Iterator[None]:
        """The thread may be a worker already, if the test started it."""
        ident, caller = threading.get_ident(), Worker(threading.current_thread(), attempt, "caller")
        before = self.workers.get(ident)
        try:
            with self.lock:
                self.workers[ident] = caller
                self.handovers.pop(attempt, None)
            yield
        finally:
            with self.lock:
                if before:
                    self.workers[ident] = before
                else:
                    self.workers.pop(ident, None)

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
            return not wait.is_over and (not worker.work.has_crashed or _survives(worker))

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

    def expect(self, attempt: Attempt) -> None:
        """Nothing moves on until it has begun."""
        self.handovers[attempt] = lambda: not attempt.stopped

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
                worker.is_dormant = worker.role != "loop" and not _survives(worker)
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
            clock.set_back(self._skipped_at_news)  # the days through which heartbeats were watched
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

    def has_unwound(self, attempt: Attempt) -> bool:
        """Whether all of a stopped attempt's work has ended, or is blocked where nothing can reach it."""
        with self.lock:
            workers = (each for each in self.workers_of(attempt) if each.role != "loop" and not _survives(each))
            if any(each.activity([], _if_still_locked) not in (None, "lock") for each in workers):
                return False
            loops = {task.get_loop() for task in attempt.tasks.copy()} - {asyncio._get_running_loop()}
            return not any(loop.is_running() for loop in loops)

    def workers_of(self, work: Work) -> list[Worker]:
        return [worker for worker in self.workers.values() if worker.work is work]

    def all_waiting(self, unseen: Callable[[Worker], Activity] = _if_still_locked) -> bool:
        """Whether no thread or task of the app can get further. `unseen` judges those outside any wait we know."""
        if self.is_handing_over():
            return False
        return all(worker.activity(self.attempts, unseen) in (None, "lock") for worker in [*self.workers.values()])

    def advance(self, unseen: Callable[[Worker], Activity] = _if_still_locked) -> bool:
        """Take one step if all are waiting. Call it with the lock held."""
        self.changes += 1
        if self.pauses.has_turns():
            if is_due := self._are_all_stalled(unseen, 0):
                self.pauses.give_turn()
                self.moved_at = clock.real()
            return is_due
        if self.pauses and self._are_all_stalled(unseen, _STALL) and self._end_a_delay(unseen):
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

    def locked_out(self, attempt: Attempt) -> list[Worker]:
        """Its threads that wait for a lock, and would keep a process from ending."""
        unseen = (each for each in self.workers_of(attempt) if each.wait is None and each.role != "caller")
        return [each for each in unseen if each.probe.stalled_since < inf and not each.thread.daemon]

    def _are_all_stalled(self, unseen: Callable[[Worker], Activity], seconds: float) -> bool:
        workers = [*self.workers.values()]
        return not self.is_handing_over() and all(each.is_stalled(self.attempts, unseen, seconds) for each in workers)

    def _end_a_delay(self, unseen: Callable[[Worker], Activity]) -> bool:
        can_skip = self.all_waiting(unseen) and not self.is_awaiting_others()
        timers = [each for each in self.timers if can_skip and each.work.is_running and not self._is_idle(each)]
        delays = self.delays()
        for pause in [each for each in delays if each.reason != "crash"] or delays:
            if not pause.lasts_through(timers):
                self.pauses.resume(pause)
                return True
        return False

    def is_handing_over(self) -> bool:
        return any(is_due() for is_due in self.handovers.copy().values())

    def is_app_waiting(self) -> bool:
        return any(not attempt.has_returned and not attempt.has_crashed for attempt in self.attempts)

    def _is_idle(self, timer: Timer) -> bool:
        wakes, is_apps = self.timers.wakes(timer), self.is_apps(timer.work)
        if self.is_app_waiting():
            allowed = _WAKES_BESIDE_THE_APP if is_apps else _IDLE_WAKES
        else:
            allowed = _IDLE_WAKES if is_apps else _WAKES_IN_LATER_RUNS
        return wakes >= allowed or (timer.is_watchdog and not is_apps)

    def is_apps(self, work: Work) -> bool:
        return work.is_running or any(each.with_tests_work and each.parent is work for each in self.attempts)

    def _has_put_off(self, attempt: Attempt) -> bool:
        if self.pauses.of(attempt) or (attempt.guest and not attempt.guest.ended):
            return True
        timers = (timer for timer in self.timers if timer.work is attempt or not timer.work.is_running)
        return any(not self._is_idle(timer) for timer in timers) or _has_unseen_tasks(attempt)

    def is_awaiting_others(self) -> bool:
        """Whether another process, or a loop that we cannot see into, may be at work for the app."""
        return any(_has_unseen_tasks(each) or any(alive() for alive in each.children) for each in self.attempts)


def _survives(worker: Worker) -> bool:
    return isinstance(worker.work, Attempt) and worker.work.is_survived_by(worker)


def _must_unwind(worker: Worker, wait: Wait) -> bool:
    return (wait.is_timed or not worker.is_service or worker.work.has_crashed) and not _survives(worker)


def _has_unseen_tasks(attempt: Attempt) -> bool:
    return any(not isinstance(task.get_loop(), asyncio.SelectorEventLoop) for task in attempt.tasks.copy())


scheduler = Scheduler()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: Scheduler.__init__(scheduler))
