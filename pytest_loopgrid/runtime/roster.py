"""The attempts in progress and the threads at work for them, and whether any of those can get further."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from operator import call

from pytest_loopgrid.runtime.attempt import Attempt
from pytest_loopgrid.runtime.threads import Activity
from pytest_loopgrid.runtime.work import Work
from pytest_loopgrid.runtime.workers import Role, Wait, Worker


def if_still_locked(worker: Worker) -> Activity:
    return worker.probe.look() if worker.probe.stalled_since < inf else "computing"


class Roster:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.attempts: list[Attempt] = []
        self.workers: dict[int | None, Worker] = {}
        self.handovers: dict[object, Callable[[], bool]] = {}
        """Work on its way to a thread, and for each whether a thread is free to take it."""
        self.changes = 0

    def me(self) -> Worker | None:
        return self.workers.get(threading.get_ident())

    def enrol(self, work: Work, role: Role, handover: object = None, *, will_retire: bool = False) -> Worker:
        with self.lock:
            worker = self.workers.setdefault(threading.get_ident(), Worker(threading.current_thread(), work, role))
            worker.will_retire |= will_retire
            self.handovers.pop(handover, None)
            self.changes += 1
            return worker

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

    def expect(self, attempt: Attempt) -> None:
        """Nothing moves on until it has begun."""
        self.handovers[attempt] = lambda: not attempt.stopped

    def has_unwound(self, attempt: Attempt) -> bool:
        """Whether all of a stopped attempt's work has ended, or is blocked where nothing can reach it."""
        with self.lock:
            workers = (each for each in self.workers_of(attempt) if each.role != "loop" and not survives(each))
            if any(each.activity([], if_still_locked) not in (None, "lock") for each in workers):
                return False
            loops = {task.get_loop() for task in attempt.tasks.copy()} - {asyncio._get_running_loop()}
            return not any(loop.is_running() for loop in loops)

    def workers_of(self, work: Work) -> list[Worker]:
        return [worker for worker in self.workers.values() if worker.work is work]

    def is_plainly_busy(self) -> bool:
        """The usual case, which takes no system call to see: a thread is at work, or has just been woken."""
        for worker in [*self.workers.values()]:
            if (wait := worker.wait) is None:
                if not worker.is_dormant and worker.probe.stalled_since == inf:
                    return True
            elif wait.is_over if isinstance(wait, Wait) else wait.is_woken:
                return True
        return False

    def all_waiting(self, unseen: Callable[[Worker], Activity] = if_still_locked) -> bool:
        """Whether no thread or task of the app can get further. `unseen` judges those outside any wait we know."""
        if self.is_handing_over():
            return False
        return all(worker.activity(self.attempts, unseen) in (None, "lock") for worker in [*self.workers.values()])

    def activities(self, unseen: Callable[[Worker], Activity]) -> dict[Worker, Activity | None]:
        return {worker: worker.activity(self.attempts, unseen) for worker in [*self.workers.values()]}

    def are_stalled(self, activities: dict[Worker, Activity | None], seconds: float) -> bool:
        """Whether each waits, or has been in one call of I/O for so long, as for a lock in a database."""
        if "computing" in activities.values():
            return False
        return all(each.stalled_for() >= seconds for each, activity in activities.items() if activity == "io")

    def locked_out(self, attempt: Attempt) -> list[Worker]:
        """Its threads that wait for a lock, and would keep a process from ending."""
        unseen = (each for each in self.workers_of(attempt) if each.wait is None and each.role != "caller")
        return [each for each in unseen if each.probe.stalled_since < inf and not each.thread.daemon]

    def is_handing_over(self) -> bool:
        return any(map(call, [*self.handovers.values()]))

    def is_app_waiting(self) -> bool:
        return any(not attempt.has_returned and not attempt.has_crashed for attempt in self.attempts)

    def is_apps(self, work: Work) -> bool:
        return work.is_running or any(each.with_tests_work and each.parent is work for each in self.attempts)

    def is_awaiting_others(self) -> bool:
        """Whether another process, or a loop that we cannot see into, may be at work for the app."""
        return any(has_unseen_tasks(each) or any(alive() for alive in each.children) for each in self.attempts)


def survives(worker: Worker) -> bool:
    return isinstance(worker.work, Attempt) and worker.work.is_survived_by(worker)


def has_unseen_tasks(attempt: Attempt) -> bool:
    return any(not isinstance(task.get_loop(), asyncio.SelectorEventLoop) for task in attempt.tasks.copy())
