"""Does what no waiting thread can: sees threads block on locks, lets real time pass, and keeps the limits."""

import os
import threading
from _thread import start_new_thread
from contextlib import suppress

from pytest_loopgrid.runtime import clock, threads
from pytest_loopgrid.runtime.attempt import Attempt
from pytest_loopgrid.runtime.scheduler import GRACE, scheduler
from pytest_loopgrid.runtime.threads import Activity
from pytest_loopgrid.runtime.workers import Worker

PATIENCE = 5.0
"""Real seconds after which silent I/O in the background counts as idle, and a run in which all wait as deadlocked."""
_TICK, _LONGEST_TICK, _BETWEEN_INTERRUPTS = 0.001, 0.05, 0.2
_WHILE_TURNS_GO_ON = 0.004
"""Then nothing is blocked, and looking would only take time from the app."""
_SPINS, _BESIDE_A_SPIN = 3, 0.005
"""Once turns have so often waited in vain for a strand that never rests, they wait only so many real seconds."""


class Watchdog:
    def __init__(self) -> None:
        self._alarm = threading.Lock()
        self._pause: float | None = None
        self._is_started = False
        self._spins = 0

    def attend(self) -> None:
        """A harness has opened."""
        self._spins, scheduler.look_within = 0, self._look_within

    def _look_within(self, seconds: float) -> None:
        if self._pause is not None and self._pause <= seconds:
            return
        self._pause = 0.0
        if not self._is_started:
            self._is_started = True
            start_new_thread(self._watch, ())
        with suppress(RuntimeError):
            self._alarm.release()

    def _watch(self) -> None:
        pause: float | None = _TICK
        turns, looked_at = 0, 0.0
        while True:
            if self._alarm.acquire(timeout=-1 if pause is None else min(pause, 3600)) and scheduler.attempts:
                clock.real_sleep(_TICK)
            if turns != (turns := scheduler.pauses.turns_given) and clock.real() - looked_at < _LONGEST_TICK:
                pause = self._pause = _WHILE_TURNS_GO_ON
                continue
            looked_at = clock.real()
            changes, unseen = (
                scheduler.changes,
                [each for each in scheduler.workers.copy().values() if each.wait is None],
            )
            seen = {each: each.probe.look() for each in unseen} if scheduler.attempts else {}
            if "lock" in seen.values() and "computing" not in seen.values() and threads.is_another_running():
                seen = {}
            with scheduler.lock:
                pause = self._pause = self._tick(seen if changes == scheduler.changes else {})

    def _tick(self, seen: dict[Worker, Activity]) -> float | None:
        if not scheduler.attempts:
            return scheduler.timers.fire_overdue(0)

        def unseen(worker: Worker) -> Activity:
            return seen.get(worker, "computing")

        now = clock.real()
        scheduler.workers = {ident: each for ident, each in scheduler.workers.items() if each.thread.is_alive()}
        activities = scheduler.activities(unseen)
        self._lose_patience(activities, now)
        for attempt in scheduler.attempts:
            self._enforce_limits(attempt, activities, now)
        if scheduler.advance(unseen) or self._give_up_waiting(now):
            return _TICK
        is_computing = (
            "computing" in activities.values() or scheduler.is_handing_over() or scheduler.strangers.were_busy
        )
        next_due = scheduler.timers.fire_overdue(GRACE if is_computing or scheduler.pauses else 0)
        if next_due is None and not scheduler.pauses and not any(attempt.on_settled for attempt in scheduler.attempts):
            return _LONGEST_TICK
        return 0 if next_due == 0 else min(_TICK + (now - scheduler.moved_at) / 4, _LONGEST_TICK / 5)

    def _give_up_waiting(self, now: float) -> bool:
        """A strand may spin until a paused one has got further."""
        pauses, waited = scheduler.pauses, now - scheduler.pauses.moved_at
        patience = GRACE if self._spins < _SPINS else _BESIDE_A_SPIN
        if pauses.has_turns():
            if is_due := waited > patience:
                self._spins += 1
                pauses.give_turn()
            return is_due
        due = [each for each in scheduler.delays() if waited > (PATIENCE if each.reason == "crash" else GRACE)]
        if due:
            pauses.resume(due[0])
        return bool(due)

    def _lose_patience(self, activities: dict[Worker, Activity | None], now: float) -> None:
        is_silent = now - scheduler.news_at > PATIENCE and not scheduler.is_app_waiting()
        for worker, activity in activities.items():
            if activity and not scheduler.is_apps(worker.work) and not worker.has_waited and now - worker.born > GRACE:
                worker.is_dormant = True  # the test's own, or left behind by a run that was stopped
            elif activity == "io" and is_silent and worker.role != "job":
                worker.is_dormant = worker.thread.daemon or worker.wait is not None or not worker.work.is_running
        if is_silent:
            for attempt in scheduler.attempts:
                attempt.children.clear()

    def _enforce_limits(self, attempt: Attempt, activities: dict[Worker, Activity | None], now: float) -> None:
        if attempt.stopped:
            if now - attempt.interrupted > _BETWEEN_INTERRUPTS:
                attempt.interrupted = now
                for worker in scheduler.workers.values():
                    is_shared = worker.role == "loop" and worker.thread is threading.main_thread()
                    is_its = worker.work is attempt and not attempt.is_survived_by(worker)
                    if is_shared or (is_its and (worker.wait is None or worker.role == "caller")):
                        threads.interrupt(worker.thread)
        elif attempt.has_crashed:
            return
        elif now - attempt.progressed > attempt.time_limit:
            busy = ", ".join(repr(worker.thread.name) for worker, activity in activities.items() if activity)
            at_work = f" (still at work: {busy})" if busy else ""
            scheduler.stop(attempt, f"the app made no progress for {attempt.time_limit:g} s{at_work}")
        elif not self._is_deadlocked(activities):
            scheduler.moved_at = max(scheduler.moved_at, now - GRACE)
        elif now - max(scheduler.moved_at, scheduler.news_at) > PATIENCE:
            scheduler.stop(attempt, "the app waits for something that none of its threads or tasks will ever do")

    def _is_deadlocked(self, activities: dict[Worker, Activity | None]) -> bool:
        if scheduler.is_awaiting_others() or any(each.wait and each.wait.is_timed for each in activities):
            return False
        return all(each in (None, "lock") for each in activities.values()) and not any(scheduler.timers)


def _begin_anew() -> None:
    Watchdog.__init__(watchdog)
    watchdog.attend()


watchdog = Watchdog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_begin_anew)
