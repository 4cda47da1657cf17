"""When all of the app's work is waiting, move on: end a run that is done, or else skip to the next deadline."""

import asyncio
import os
import threading
from _thread import start_new_thread
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pytest_loopgrid.runtime import clock, threads
from pytest_loopgrid.runtime.threads import Activity
from pytest_loopgrid.runtime.timers import Timer, Timers
from pytest_loopgrid.runtime.work import Stopped, Work, checkpoint, current
from pytest_loopgrid.runtime.workers import Role, Select, Strangers, Wait, Worker

PATIENCE = 5.0
"""Real seconds after which silent I/O in the background counts as idle, and a run in which all wait as deadlocked."""
_GRACE = 1.0
"""Real seconds by which computing may hold up a deadline, so that a loaded machine fires no timeout."""
_IDLE_WAKES = 1000
"""A loop that wakes this often with no news is a heartbeat. Its last wakes come ever later, to pass any deadline."""
_LATE_WAKES, _WAKES_IN_LATER_RUNS, _WAKES_BESIDE_THE_APP = 10, 3, 20_000
_MOMENT = 0.02
"""Real seconds that strangers get to end a wait, where we cannot see whether they are busy."""
_TICK, _LONGEST_TICK, _BETWEEN_INTERRUPTS = 0.001, 0.05, 0.2


class Attempt(Work):
    """One call of the app, with all that it sets going."""

    def __init__(self, parent: Work, time_limit: float, *, with_tests_work: bool = False) -> None:
        super().__init__(parent)
        self.time_limit = time_limit
        self.with_tests_work = with_tests_work
        """Whether what the test started counts as the app's, since the test called the app itself."""
        self.has_returned = False
        self.stuck: str | None = None
        self.on_settled: Callable[[], object] | None = None
        self.on_stopped: list[Callable[[], object]] = []
        self.children: list[Callable[[], bool]] = []
        """For each process that it started, whether that is alive."""
        self.progressed = self.interrupted = clock.real()


def _if_still_locked(worker: Worker) -> Activity:
    return worker.probe.look() if worker.probe.saw_lock else "computing"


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
        self._news_at = self._moved_at = clock.real()
        self._skipped_at_news = 0.0
        self._alarm = threading.Lock()
        self._pause: float | None = None
        self._has_watchdog = False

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

    def block(self, worker: Worker, wait: Wait, timeout: float | None = None) -> None:
        """Wait until `wait` is released, or for `timeout` seconds by the app's clock."""
        try:
            with self.lock:
                if worker.work.stopped and (wait.is_timed or not worker.is_service):
                    checkpoint()
                if timeout is not None:
                    is_tests = worker.work.parent is None and isinstance(worker.thread, threading.Timer)
                    self.add_timer(Timer(timeout, worker.work, wait.time_out, lambda: not wait.is_over, is_tests))
                self.begin_wait(worker, wait)
            wait.gate.acquire()
        finally:
            worker.wait, wait.is_over = None, True
        if wait.interrupted:
            raise Stopped
        if wait.timed_out:
            self.timers.count_wake()

    def begin_wait(self, worker: Worker, wait: Wait | Select) -> None:
        with self.lock:
            worker.wait, worker.has_waited, worker.is_dormant = wait, True, False
            self.advance()

    def add_timer(self, timer: Timer) -> None:
        with self.lock:
            self.timers.add(timer)
            if self._pause is None or timer.delay < self._pause:
                self._wake_watchdog()

    def note_news(self) -> None:
        with self.lock:
            self.timers.note_news()
            self._news_at, self._skipped_at_news = clock.real(), clock.skipped

    def begin(self, attempt: Attempt) -> None:
        with self.lock:
            if not self.attempts:
                clock.show()
            self.attempts.append(attempt)
            self.handovers[attempt] = lambda: not attempt.stopped
            self.note_news()
            self._moved_at = clock.real()
            if self._pause is None or self._pause > _LONGEST_TICK:
                self._wake_watchdog()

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
                worker.is_dormant = worker.role != "loop"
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
            for worker in self.workers_of(attempt):
                if isinstance(wait := worker.wait, Wait) and (wait.is_timed or not worker.is_service):
                    wait.interrupt()
            for task in attempt.tasks.copy():
                with suppress(RuntimeError):  # its loop is closed
                    task.get_loop().call_soon_threadsafe(task.cancel)
            for then in attempt.on_stopped:
                then()

    def has_unwound(self, attempt: Attempt) -> bool:
        """Whether all of a stopped attempt's work has ended, or is blocked where nothing can reach it."""
        with self.lock:
            workers = (each for each in self.workers_of(attempt) if each.role != "loop")
            if any(each.activity([], _if_still_locked) not in (None, "lock") for each in workers):
                return False
            loops = {task.get_loop() for task in attempt.tasks.copy()} - {asyncio._get_running_loop()}
            return not any(loop.is_running() for loop in loops)

    def workers_of(self, work: Work) -> list[Worker]:
        return [worker for worker in self.workers.values() if worker.work is work]

    def all_waiting(self, unseen: Callable[[Worker], Activity] = _if_still_locked) -> bool:
        """Whether no thread or task of the app can get further. `unseen` judges those outside any wait we know."""
        if self._is_handing_over():
            return False
        return all(worker.activity(self.attempts, unseen) in (None, "lock") for worker in [*self.workers.values()])

    def advance(self, unseen: Callable[[Worker], Activity] = _if_still_locked) -> bool:
        """Take one step if all are waiting. Call it with the lock held."""
        self.changes += 1
        if not self.attempts or not self.all_waiting(unseen):
            return False
        first, strangers = self.timers.first(self._is_idle), self.strangers.among(self.workers)
        if strangers:
            if self.strangers.are_busy(strangers, _GRACE) or not self.all_waiting(unseen):
                return False
            first = self.timers.first(self._is_idle)
        for attempt in self.attempts:
            if (then := attempt.on_settled) and not self._has_put_off(attempt):
                attempt.on_settled = None
                then()
                return True
        if self._is_awaiting_others():
            return False
        if not first and self._is_app_waiting():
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
        self.timers.skip_to_first(5.0**late if late > 0 and not self._is_app_waiting() else 0.0)
        if first.work.is_running and self._is_app_waiting():
            self.timers.rouse()
        self._moved_at = clock.real()
        return True

    def _is_handing_over(self) -> bool:
        return any(is_due() for is_due in self.handovers.copy().values())

    def _is_app_waiting(self) -> bool:
        return any(not attempt.has_returned for attempt in self.attempts)

    def _is_idle(self, timer: Timer) -> bool:
        wakes, is_apps = self.timers.wakes(timer), self._is_apps(timer.work)
        if self._is_app_waiting():
            allowed = _WAKES_BESIDE_THE_APP if is_apps else _IDLE_WAKES
        else:
            allowed = _IDLE_WAKES if is_apps else _WAKES_IN_LATER_RUNS
        return wakes >= allowed or (timer.is_watchdog and not is_apps)

    def _is_apps(self, work: Work) -> bool:
        return work.is_running or any(each.with_tests_work and each.parent is work for each in self.attempts)

    def _has_put_off(self, attempt: Attempt) -> bool:
        timers = (timer for timer in self.timers if timer.work is attempt or not timer.work.is_running)
        return any(not self._is_idle(timer) for timer in timers) or _has_unseen_tasks(attempt)

    def _is_awaiting_others(self) -> bool:
        """Whether another process, or a loop that we cannot see into, may be at work for the app."""
        return any(_has_unseen_tasks(each) or any(alive() for alive in each.children) for each in self.attempts)

    def _wake_watchdog(self) -> None:
        self._pause = 0.0
        if not self._has_watchdog:
            self._has_watchdog = True
            start_new_thread(self._watch, ())
        with suppress(RuntimeError):
            self._alarm.release()

    def _watch(self) -> None:
        """Does what no waiting thread can: sees threads block on locks, lets real time pass, and keeps the limits."""
        pause: float | None = _TICK
        while True:
            if self._alarm.acquire(timeout=-1 if pause is None else min(pause, 3600)) and self.attempts:
                clock.real_sleep(_TICK)
            changes, unseen = self.changes, [each for each in self.workers.copy().values() if each.wait is None]
            seen = {each: each.probe.look() for each in unseen} if self.attempts else {}
            if "lock" in seen.values() and "computing" not in seen.values() and threads.is_another_running():
                seen = {}
            with self.lock:
                pause = self._pause = self._tick(seen if changes == self.changes else {})

    def _tick(self, seen: dict[Worker, Activity]) -> float | None:
        if not self.attempts:
            return self.timers.fire_overdue(0)

        def unseen(worker: Worker) -> Activity:
            return seen.get(worker, "computing")

        now = clock.real()
        self.workers = {ident: each for ident, each in self.workers.items() if each.thread.is_alive()}
        activities = {worker: worker.activity(self.attempts, unseen) for worker in self.workers.values()}
        self._lose_patience(activities, now)
        for attempt in self.attempts:
            self._enforce_limits(attempt, activities, now)
        if self.advance(unseen):
            return _TICK
        is_computing = "computing" in activities.values() or self._is_handing_over() or self.strangers.were_busy
        next_due = self.timers.fire_overdue(_GRACE if is_computing else 0)
        if next_due is None and not any(attempt.on_settled for attempt in self.attempts):
            return _LONGEST_TICK
        return 0 if next_due == 0 else min(_TICK + (now - self._moved_at) / 4, _LONGEST_TICK / 5)

    def _lose_patience(self, activities: dict[Worker, Activity | None], now: float) -> None:
        is_silent = now - self._news_at > PATIENCE and not self._is_app_waiting()
        for worker, activity in activities.items():
            if activity and not self._is_apps(worker.work) and not worker.has_waited and now - worker.born > _GRACE:
                worker.is_dormant = True  # the test's own, or left behind by a run that was stopped
            elif activity == "io" and is_silent and worker.role != "job":
                worker.is_dormant = worker.thread.daemon or worker.wait is not None or not worker.work.is_running
        if is_silent:
            for attempt in self.attempts:
                attempt.children.clear()

    def _enforce_limits(self, attempt: Attempt, activities: dict[Worker, Activity | None], now: float) -> None:
        if attempt.stopped:
            if now - attempt.interrupted > _BETWEEN_INTERRUPTS:
                attempt.interrupted = now
                for worker in self.workers.values():
                    is_shared = worker.role == "loop" and worker.thread is threading.main_thread()
                    if is_shared or (worker.work is attempt and (worker.wait is None or worker.role == "caller")):
                        threads.interrupt(worker.thread)
        elif now - attempt.progressed > attempt.time_limit:
            busy = ", ".join(repr(worker.thread.name) for worker, activity in activities.items() if activity)
            at_work = f" (still at work: {busy})" if busy else ""
            self.stop(attempt, f"the app made no progress for {attempt.time_limit:g} s{at_work}")
        elif not self._is_deadlocked(activities):
            self._moved_at = max(self._moved_at, now - _GRACE)
        elif now - max(self._moved_at, self._news_at) > PATIENCE:
            self.stop(attempt, "the app waits for something that none of its threads or tasks will ever do")

    def _is_deadlocked(self, activities: dict[Worker, Activity | None]) -> bool:
        if self._is_awaiting_others() or any(each.wait and each.wait.is_timed for each in activities):
            return False
        return all(each in (None, "lock") for each in activities.values()) and not any(self.timers)


def _has_unseen_tasks(attempt: Attempt) -> bool:
    return any(not isinstance(task.get_loop(), asyncio.SelectorEventLoop) for task in attempt.tasks.copy())


def running_attempt() -> Attempt | None:
    """The run in progress that the calling code works for."""
    work = current()
    return work if isinstance(work, Attempt) and work.is_running else None


scheduler = Scheduler()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: Scheduler.__init__(scheduler))
