"""Calls the app among the stand-ins: once on the test's own state, or on a copy for one run of a sweep."""

from asyncio import AbstractEventLoop
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

from pytest_loopgrid.audit import Auditor, Terms
from pytest_loopgrid.faults import Plan
from pytest_loopgrid.harness.delivery import Deliveries, Redelivery, ThreadBoundError
from pytest_loopgrid.harness.invariants import Invariant
from pytest_loopgrid.harness.search import Played
from pytest_loopgrid.isolation import huggingface, isolated
from pytest_loopgrid.results import AuditError, Run
from pytest_loopgrid.runtime import adapters, clock
from pytest_loopgrid.runtime.attempt import Attempt
from pytest_loopgrid.runtime.calling import App, Caller, Ending
from pytest_loopgrid.runtime.watching import watching
from pytest_loopgrid.standins import Branch, Context, StandIn
from pytest_loopgrid.standins.core import Core
from pytest_loopgrid.standins.core.rules.lifecycle import EXECUTIONS
from pytest_loopgrid.timeline import Alarm, Effect, Raised, RunEnded, RunStarted, Timeline, Write

Raises = type[BaseException] | tuple[type[BaseException], ...] | None
Failed = Callable[[Any], object] | None


@dataclass(frozen=True)
class Job:
    """An app, how to read its ending, and who calls it."""

    app: App
    raises: Raises
    failed: Failed
    caller: Caller
    time_limit: float
    reset: App | None = None
    redelivery: Redelivery | None = None

    def __post_init__(self) -> None:
        if not callable(self.app):
            raise TypeError(f"pass the app itself, as in `lambda: handle(...)`, not what it returned: {self.app!r}")


class Runner:
    def __init__(
        self, context: Context, stand_ins: Sequence[StandIn], core: Core, allow_hosts: Collection[str]
    ) -> None:
        self.timeline, self._injector = context.timeline, context.injector
        self._stand_ins, self._core, self._allow_hosts = stand_ins, core, allow_hosts
        self.invariants: list[Invariant] = []
        self.played_in_sweep: list[str] = []
        self._callers: list[Caller] = []
        self.is_open = False

    @contextmanager
    def opened(self) -> Iterator[None]:
        with ExitStack() as stack:
            self._work = stack.enter_context(watching(self._record_error))
            stack.enter_context(isolated(self.timeline, self._allow_hosts))
            stack.enter_context(huggingface.silenced())
            for part in self._stand_ins:
                stack.enter_context(part.intercepting())
            self.is_open = True
            yield

    def stop(self) -> None:
        for caller in self._callers.copy():
            caller.close()
        self.is_open = False

    @contextmanager
    def caller(self, loop: AbstractEventLoop | None = None) -> Iterator[Caller]:
        __tracebackhide__ = True
        if not self.is_open:
            raise RuntimeError("the harness is not open, so the app would reach real systems: use `with Harness()`")
        self._callers.append(caller := Caller(self._record_error, partial(_lacks_evidence, self.timeline), loop))
        try:
            yield caller
        finally:
            caller.close()
            self._callers.remove(caller)

    def attempt(
        self, job: Job, terms: Callable[[], Terms], number: int, name: str, plan: Plan, clean: Run | None
    ) -> Played:
        __tracebackhide__ = True
        try:
            return self._play(job, terms, number, name, plan, clean)
        except ThreadBoundError:
            return self._play(job, terms, number, name, plan, clean)

    def _play(
        self, job: Job, terms: Callable[[], Terms], number: int, name: str, plan: Plan, clean: Run | None
    ) -> Played:
        """One run of a sweep, with every stand-in on a copy of its state."""
        __tracebackhide__ = True
        branch = Branch(f"{number}:{name}", clean.timeline if clean else None)
        with ExitStack() as stack:
            stack.enter_context(self.timeline.branch())
            stack.enter_context(self._injector.branch())
            stack.enter_context(clock.branch())
            stack.enter_context(isolated(self.timeline, self._allow_hosts))
            for part in self._stand_ins:
                stack.enter_context(part.branch(branch))
            if job.reset and (error := self._reset(job, job.reset)):
                raise error
            stated, draws = terms(), self._injector.follow(plan)
            run = self.call(job, auditor := Auditor(self.timeline.log, lambda: stated), plan)
            if plan:
                run.excused = isinstance(run.error, job.raises or ())
            else:
                self.check_scripts(run, in_sweep=True)
                check_raised(run, job.raises)
            return Played(run, auditor, draws)

    def call(self, job: Job, auditor: Auditor, plan: Plan) -> Run:
        __tracebackhide__ = True
        with self.timeline.run() as start:
            (result, error), stuck = self.see_through(job, job.app, job.redelivery)
            failed = error is not None or bool(not stuck and job.failed and job.failed(result))
            run = Run(result, error, failed, start, auditor, self._core.inspector)
            self.check_chain(run)
            self.timeline.add(RunEnded(start, failed, error))
        run.plan = plan
        for invariant in self.invariants:
            if alarm := invariant.alarm(self.see_through(job, partial(invariant.holds, run))[0]):
                self.timeline.add(alarm, start)
        return run

    def _reset(self, job: Job, reset: App) -> BaseException | None:
        ending, stuck = self.see_through(job, reset)
        return AuditError(f"`reset` did not end: {stuck}") if stuck else ending.error

    def see_through(
        self, job: Job, app: App, redelivery: Redelivery | None = None, *, with_tests_work: bool = False
    ) -> tuple[Ending, str | None]:
        """How the app ended, and why it was stopped if it was stuck."""
        __tracebackhide__ = True
        new_attempt = partial(Attempt, self._work, job.time_limit, with_tests_work=with_tests_work)
        ending, stuck = Deliveries(app, new_attempt, self._injector, self.timeline, redelivery).make(job.caller)
        if stuck:
            self.timeline.add(Alarm("stuck", f"{stuck}, so it was stopped"))
        else:
            adapters.flush()
        return ending, stuck

    def _record_error(self, error: BaseException) -> None:
        self.timeline.add(Raised(error))

    def check_chain(self, run: Run | None) -> None:
        failures = (message for part in self._stand_ins for message in part.chain_failures())
        self.alarm([Alarm("broken-chain", message) for message in failures], run)

    def check_scripts(self, run: Run | None, *, in_sweep: bool = False) -> None:
        unplayed = self.unplayed(app_failed=bool(run and run.failed))
        self.alarm([Alarm("unplayed", line) for line in unplayed if in_sweep or line not in self.played_in_sweep], run)

    def unplayed(self, *, app_failed: bool) -> list[str]:
        scripted = (line for part in self._stand_ins for line in part.unplayed(app_failed=app_failed))
        return [*scripted, *self._injector.unplayed()]

    def alarm(self, alarms: list[Alarm], run: Run | None) -> None:
        raised = {record for record in self.timeline.records if isinstance(record, Alarm)} if alarms else ()
        for alarm in alarms:
            if alarm not in raised:
                self.timeline.add(alarm, run.start if run else None)


def _lacks_evidence(timeline: Timeline) -> bool:
    """Whether the latest run has paid more often than it has tried to record that."""
    records = [*takewhile(lambda record: not isinstance(record, RunStarted), reversed(timeline.records))]
    writes = [record.event_type for record in records if isinstance(record, Write)]
    paid = sum(isinstance(record, Effect) and record.status == "paid" for record in records)
    return bool(writes) and paid > sum(map(writes.count, EXECUTIONS))


def check_raised(run: Run, raises: Raises) -> None:
    __tracebackhide__ = True
    if raises:
        run.excused = isinstance(run.error, raises)
        if not run.excused:
            names = " or ".join(kind.__name__ for kind in (raises if isinstance(raises, tuple) else [raises]))
            ending = f"raised {run.error!r}" if run.error else "returned"
            raise AuditError(f"the app had to raise {names}, but it {ending}") from run.error
