"""The harness: every party around the agent, and the judge of what they saw."""

import os
import sys
from asyncio import AbstractEventLoop, get_running_loop
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from types import TracebackType
from typing import Any, Self, TypeVar

from pytest_loopgrid.audit import Auditor, Terms
from pytest_loopgrid.faults import Plan
from pytest_loopgrid.harness.accepting import Accepted
from pytest_loopgrid.harness.delivery import Deliveries, Redelivery, ThreadBoundError
from pytest_loopgrid.harness.invariants import Invariant
from pytest_loopgrid.harness.limits import LimitedTimeline
from pytest_loopgrid.harness.search import Bounds, Played, Progress, Search, Shard
from pytest_loopgrid.isolation import huggingface, isolated
from pytest_loopgrid.report.failure import background_text, failure_text
from pytest_loopgrid.report.progress import progress_in_notebook
from pytest_loopgrid.results import AuditError, Outcome, Run, Sweep, known_codes
from pytest_loopgrid.runtime import adapters, clock
from pytest_loopgrid.runtime.attempt import Attempt
from pytest_loopgrid.runtime.calling import App, Caller, Ending
from pytest_loopgrid.runtime.turns import Turns
from pytest_loopgrid.runtime.watching import watching
from pytest_loopgrid.standins import Branch, Context, StandIn
from pytest_loopgrid.standins.core import Core
from pytest_loopgrid.standins.core.rules.lifecycle import EXECUTIONS
from pytest_loopgrid.standins.governance import Governance
from pytest_loopgrid.standins.model import Model
from pytest_loopgrid.standins.reviewer import Reviewer
from pytest_loopgrid.standins.sandbox import Sandbox
from pytest_loopgrid.standins.witness import Witness
from pytest_loopgrid.timeline import Alarm, Effect, Raised, RunEnded, RunStarted, Timeline, Write

Raises = type[BaseException] | tuple[type[BaseException], ...] | None
Failed = Callable[[Any], object] | None

Rule = TypeVar("Rule", bound=Callable[[Run], object])

_REAL_MODELS_TIME = 600.0


@dataclass(frozen=True)
class _Job:
    """An app, how to read its ending, and who calls it."""

    app: App
    raises: Raises
    failed: Failed
    caller: Caller
    reset: App | None = None
    redelivery: Redelivery | None = None

    def __post_init__(self) -> None:
        if not callable(self.app):
            raise TypeError(f"pass the app itself, as in `lambda: handle(...)`, not what it returned: {self.app!r}")


class Harness:
    """A context manager. While it is open the app meets only stand-ins; leaving it raises `AuditError` on findings.

    `name`, by default the running test's, sets decision ids apart. `evidence=False` is for an app that keeps no
    evidence: effects are then judged against the script and the reviewer alone. `core` replaces the seeded Core.
    """

    def __init__(
        self,
        seed: int = 0,
        *,
        name: str | None = None,
        evidence: bool = True,
        allow_hosts: Collection[str] = (),
        core_settings: Mapping[str, Any] | None = None,
        core: Core | None = None,
    ) -> None:
        name = _current_test() if name is None else name
        self.evidence = evidence
        self.core = core or Core(seed, **core_settings or {})
        context = Context(timeline=LimitedTimeline(), injector=self.core.injector, seed=seed, name=name)
        self.timeline, self._injector, self._undo = context.timeline, context.injector, context.undo
        self._injector.schedule = Turns()
        self.model = Model(context)
        self.sandbox = Sandbox(context)
        self.witness = Witness(context)
        self.reviewer = Reviewer(context, self.core, self.witness)
        self.governance = Governance()
        self._stand_ins = [part for part in vars(self).values() if isinstance(part, StandIn)]
        self._auditor = Auditor(self.timeline.log, self._terms)
        self.outcome = Outcome(self._auditor, self.core.inspector)
        self.only_fault: str | None = None
        """Narrows every sweep to the plan with this id."""
        self.depth: int | None = None
        """Stands in for every sweep's own `depth`."""
        self.shard = Shard()
        self._invariants: list[Invariant] = []
        self.progress: Progress | None = None
        self.around_attempt: Callable[[Plan], AbstractContextManager[object]] = lambda plan: nullcontext()
        """Entered around each run of a sweep, `reset` included."""
        self.time_limit = 30.0
        """Real seconds that a run may go without calling any stand-in."""
        self._callers: list[Caller] = []
        self._allow_hosts = allow_hosts
        self._is_open = False
        self._played_in_sweep: list[str] = []
        self.core.salt(name)
        self.core.watch(
            on_write=self.timeline.add,
            on_verdict=self.timeline.add,
            on_error=lambda error, injected: self.timeline.add(Raised(error, injected)),
            on_breaks=lambda message: self.timeline.add(Alarm("breaks-core", message)),
        )

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._work = stack.enter_context(watching(self._record_error))
            stack.enter_context(isolated(self.timeline, self._allow_hosts))
            stack.enter_context(huggingface.silenced())
            for part in self._stand_ins:
                stack.enter_context(part.intercepting())
            self._undo.push(stack.pop_all())
        self._is_open = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        __tracebackhide__ = True
        try:
            if error:
                self.explain(error)
            else:
                self.audit()
        finally:
            self.close()

    def close(self) -> None:
        """Undo everything, without an audit. A run that is still going on is stopped first."""
        for caller in self._callers.copy():
            caller.close()
        self._is_open = False
        self._undo.close()
        self.core.close()

    def audit(self) -> None:
        """Judge the whole test, as leaving the `with` block does."""
        __tracebackhide__ = True
        last = self.outcome.runs[-1] if self.outcome.runs else None
        if self._is_open and not (self.timeline.records and isinstance(self.timeline.records[-1], RunEnded)):
            with self._caller() as caller:  # the test may have called the app itself
                self._see_through(caller, lambda: None, with_tests_work=True)
        self._check_chain(last)
        self._check_scripts(last)
        idle = (each.name for each in self._invariants if not each.was_checked)
        self._alarm([Alarm("unplayed", f"the invariant {name} saw no run: declare it first") for name in idle], last)
        outcome = self.outcome
        if outcome.faulted or outcome.crashed or outcome.missing:
            outcome.failure = AuditError(failure_text(outcome), outcome.faulted)
            raise outcome.failure

    def explain(self, error: BaseException) -> None:
        """Add what happened to an exception from the test's own body, since the cause often lies there."""
        is_the_tests = isinstance(error, Exception) and error is not self.outcome.failure
        if is_the_tests and self.timeline.records and (text := background_text(self.outcome)):
            error.add_note(f"\n{text}")

    def expect(self, *codes: str) -> None:
        """These findings must occur, and then do not fail the test."""
        self.outcome.expected |= known_codes(codes)

    def ignore(self, *codes: str) -> None:
        """These findings do not fail the test."""
        self.outcome.ignored |= known_codes(codes)

    def invariant(self, rule: Rule) -> Rule:
        """Call `rule(run)` after every later run, swept ones too. It fails by asserting, or by returning False."""
        if not callable(rule):
            raise TypeError(f"an invariant is a function of a run, not {rule!r}")
        self._invariants.append(Invariant(rule))
        return rule

    def run(self, app: App, *, raises: Raises = None, failed: Failed = None) -> Run:
        """Call `app()`, await what it returns if need be, and wait for its late work.

        `raises` names an exception that must come. `failed(result)` is true for a result that reports an error.
        """
        __tracebackhide__ = True
        with self._caller() as caller:
            return self._run(_Job(app, raises, failed, caller))

    async def arun(self, app: App, *, raises: Raises = None, failed: Failed = None) -> Run:
        """`run`, with the app's awaitable on the caller's own event loop."""
        __tracebackhide__ = True
        with self._caller(get_running_loop()) as caller:
            return await caller.beside_this_loop(partial(self._run, _Job(app, raises, failed, caller)))

    def sweep(
        self,
        app: App,
        *,
        reset: App | None = None,
        raises: Raises = None,
        failed: Failed = None,
        redeliver: bool = False,
        restart: App | None = None,
        depth: int = 1,
        accept: Mapping[str, str] = {},
    ) -> Sweep:
        """Run the app cleanly, then under each fault and its follow-ups, each time after `reset()`.

        `raises` names an exception that the clean run must raise. `redeliver` says that the caller retries, and
        `restart` clears what a crash would lose. `depth` tries every combination of so many faults. `accept` gives
        the reason for each pattern of faults whose findings are known.
        """
        __tracebackhide__ = True
        with self._caller() as caller:
            return self._sweep(
                _Job(app, raises, failed, caller, reset, _redelivery(redeliver, failed, restart)), depth, accept
            )

    async def asweep(
        self,
        app: App,
        *,
        reset: App | None = None,
        raises: Raises = None,
        failed: Failed = None,
        redeliver: bool = False,
        restart: App | None = None,
        depth: int = 1,
        accept: Mapping[str, str] = {},
    ) -> Sweep:
        """`sweep`, with the app's awaitables on the caller's own event loop."""
        __tracebackhide__ = True
        with self._caller(get_running_loop()) as caller:
            job = _Job(app, raises, failed, caller, reset, _redelivery(redeliver, failed, restart))
            return await caller.beside_this_loop(partial(self._sweep, job, depth, accept))

    @contextmanager
    def _caller(self, loop: AbstractEventLoop | None = None) -> Iterator[Caller]:
        __tracebackhide__ = True
        if not self._is_open:
            raise RuntimeError("the harness is not open, so the app would reach real systems: use `with Harness()`")
        self._callers.append(caller := Caller(self._record_error, partial(_lacks_evidence, self.timeline), loop))
        try:
            yield caller
        finally:
            caller.close()
            self._callers.remove(caller)

    def _run(self, job: _Job) -> Run:
        __tracebackhide__ = True
        self._played_in_sweep = []
        run = self._call(job, self._auditor, Plan())
        self.outcome.runs.append(run)
        _check_raised(run, job.raises)
        return run

    def _sweep(self, job: _Job, depth: int, accept: Mapping[str, str]) -> Sweep:
        __tracebackhide__ = True
        outcome, accepted = self.outcome, Accepted(accept)
        bounds = Bounds(depth if self.depth is None else self.depth, bool(job.redelivery), self.shard, self.only_fault)
        self._played_in_sweep = self._unplayed(app_failed=False)
        play = partial(self._attempt, job, len(outcome.sweeps))
        if self.model.recorder:  # the real model answers once, and the sweep plays what it said
            play("recording", Plan(), None)
        with progress_in_notebook() as shown:
            sweep = Search(play, bounds, accepted, outcome.expected, outcome.ignored, self.progress or shown).sweep()
        if job.redelivery and job.redelivery.is_thread_bound:
            sweep.not_tried.append("overlaps, or crashes that skip `finally` (SQLite is tied to one thread)")
        outcome.sweeps.append(sweep)
        for pattern in accepted.unused if sweep.runs and self.only_fault is None and self.shard.place == 0 else ():
            self.timeline.add(Alarm("unplayed", f"accept names {pattern!r}, which matches no finding: remove it"))
        return sweep

    def _attempt(self, job: _Job, number: int, name: str, plan: Plan, clean: Run | None) -> Played:
        __tracebackhide__ = True
        try:
            return self._play(job, number, name, plan, clean)
        except ThreadBoundError:
            return self._play(job, number, name, plan, clean)

    def _play(self, job: _Job, number: int, name: str, plan: Plan, clean: Run | None) -> Played:
        """One run of a sweep, with every stand-in on a copy of its state."""
        __tracebackhide__ = True
        branch = Branch(f"{number}:{name}", clean.timeline if clean else None)
        with ExitStack() as stack:
            stack.enter_context(self.around_attempt(plan))
            stack.enter_context(self.timeline.branch())
            stack.enter_context(self._injector.branch())
            stack.enter_context(clock.branch())
            stack.enter_context(isolated(self.timeline, self._allow_hosts))
            for part in self._stand_ins:
                stack.enter_context(part.branch(branch))
            if job.reset and (error := self._reset(job.caller, job.reset)):
                raise error
            terms, draws = self._terms(), self._injector.follow(plan)
            run = self._call(job, auditor := Auditor(self.timeline.log, lambda: terms), plan)
            if plan:
                run.excused = isinstance(run.error, job.raises or ())
            else:
                self._check_scripts(run, in_sweep=True)
                _check_raised(run, job.raises)
            return Played(run, auditor, draws)

    def _call(self, job: _Job, auditor: Auditor, plan: Plan) -> Run:
        __tracebackhide__ = True
        with self.timeline.run() as start:
            (result, error), stuck = self._see_through(job.caller, job.app, job.redelivery)
            failed = error is not None or bool(not stuck and job.failed and job.failed(result))
            run = Run(result, error, failed, start, auditor, self.core.inspector)
            self._check_chain(run)
            self.timeline.add(RunEnded(start, failed, error))
        run.plan = plan
        for invariant in self._invariants:
            if alarm := invariant.alarm(self._see_through(job.caller, partial(invariant.holds, run))[0]):
                self.timeline.add(alarm, start)
        return run

    def _reset(self, caller: Caller, reset: App) -> BaseException | None:
        ending, stuck = self._see_through(caller, reset)
        return AuditError(f"`reset` did not end: {stuck}") if stuck else ending.error

    def _see_through(
        self, caller: Caller, app: App, redelivery: Redelivery | None = None, *, with_tests_work: bool = False
    ) -> tuple[Ending, str | None]:
        """How the app ended, and why it was stopped if it was stuck."""
        __tracebackhide__ = True
        limit = max(self.time_limit, _REAL_MODELS_TIME) if self.model.recorder else self.time_limit
        new_attempt = partial(Attempt, self._work, limit, with_tests_work=with_tests_work)
        ending, stuck = Deliveries(app, new_attempt, self._injector, self.timeline, redelivery).make(caller)
        if stuck:
            self.timeline.add(Alarm("stuck", f"{stuck}, so it was stopped"))
        else:
            adapters.flush()
        return ending, stuck

    def _record_error(self, error: BaseException) -> None:
        self.timeline.add(Raised(error))

    def _terms(self) -> Terms:
        return Terms(self.evidence, self.reviewer.configured)

    def _check_chain(self, run: Run | None) -> None:
        failures = (message for part in self._stand_ins for message in part.chain_failures())
        self._alarm([Alarm("broken-chain", message) for message in failures], run)

    def _check_scripts(self, run: Run | None, *, in_sweep: bool = False) -> None:
        unplayed = self._unplayed(app_failed=bool(run and run.failed))
        self._alarm(
            [Alarm("unplayed", line) for line in unplayed if in_sweep or line not in self._played_in_sweep], run
        )

    def _unplayed(self, *, app_failed: bool) -> list[str]:
        scripted = (line for part in self._stand_ins for line in part.unplayed(app_failed=app_failed))
        return [*scripted, *self._injector.unplayed()]

    def _alarm(self, alarms: list[Alarm], run: Run | None) -> None:
        raised = {record for record in self.timeline.records if isinstance(record, Alarm)} if alarms else ()
        for alarm in alarms:
            if alarm not in raised:
                self.timeline.add(alarm, run.start if run else None)


def _redelivery(redeliver: bool, failed: Failed, restart: App | None) -> Redelivery | None:
    if restart and not redeliver:
        raise ValueError("restart is called after a crash, so it needs redeliver=True")
    return Redelivery(failed, restart) if redeliver else None


def _current_test() -> str:
    # A notebook's kernel inherits the variable from nbval, but must give the same ids as in JupyterLab.
    return os.environ.get("PYTEST_CURRENT_TEST", "") if "pytest_loopgrid.plugin" in sys.modules else ""


def _lacks_evidence(timeline: Timeline) -> bool:
    """Whether the latest run has paid more often than it has tried to record that."""
    records = [*takewhile(lambda record: not isinstance(record, RunStarted), reversed(timeline.records))]
    writes = [record.event_type for record in records if isinstance(record, Write)]
    paid = sum(isinstance(record, Effect) and record.status == "paid" for record in records)
    return bool(writes) and paid > sum(map(writes.count, EXECUTIONS))


def _check_raised(run: Run, raises: Raises) -> None:
    __tracebackhide__ = True
    if raises:
        run.excused = isinstance(run.error, raises)
        if not run.excused:
            names = " or ".join(kind.__name__ for kind in (raises if isinstance(raises, tuple) else [raises]))
            ending = f"raised {run.error!r}" if run.error else "returned"
            raise AuditError(f"the app had to raise {names}, but it {ending}") from run.error
