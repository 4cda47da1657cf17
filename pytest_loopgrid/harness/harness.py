"""The harness: every party around the agent, and the judge of what they saw."""

import os
import sys
from asyncio import AbstractEventLoop, get_running_loop
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from types import TracebackType
from typing import Any, Self, TypeVar

from pytest_loopgrid.audit import Auditor, Terms
from pytest_loopgrid.faults import Plan
from pytest_loopgrid.harness.accepting import Accepted
from pytest_loopgrid.harness.delivery import Redelivery
from pytest_loopgrid.harness.invariants import Invariant
from pytest_loopgrid.harness.limits import LimitedTimeline
from pytest_loopgrid.harness.runner import Failed, Job, Raises, Runner, check_raised
from pytest_loopgrid.harness.search import Bounds, Played, Progress, Search, Shard
from pytest_loopgrid.report.failure import background_text, failure_text
from pytest_loopgrid.report.progress import progress_in_notebook
from pytest_loopgrid.results import AuditError, Outcome, Run, Sweep, known_codes
from pytest_loopgrid.runtime.calling import App
from pytest_loopgrid.runtime.turns import Turns
from pytest_loopgrid.standins import Context, StandIn
from pytest_loopgrid.standins.core import Core
from pytest_loopgrid.standins.governance import Governance
from pytest_loopgrid.standins.model import Model
from pytest_loopgrid.standins.reviewer import Reviewer
from pytest_loopgrid.standins.sandbox import Sandbox
from pytest_loopgrid.standins.witness import Witness
from pytest_loopgrid.timeline import Alarm, Raised, RunEnded

Rule = TypeVar("Rule", bound=Callable[[Run], object])

_REAL_MODELS_TIME = 600.0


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
        self.timeline, self._undo = context.timeline, context.undo
        context.injector.schedule = Turns()
        self.model = Model(context)
        self.sandbox = Sandbox(context)
        self.witness = Witness(context)
        self.reviewer = Reviewer(context, self.core, self.witness)
        self.governance = Governance()
        stand_ins = [part for part in vars(self).values() if isinstance(part, StandIn)]
        self._runner = Runner(context, stand_ins, self.core, allow_hosts)
        self._auditor = Auditor(self.timeline.log, self._terms)
        self.outcome = Outcome(self._auditor, self.core.inspector)
        self.only_fault: str | None = None
        """Narrows every sweep to the plan with this id."""
        self.depth: int | None = None
        """Stands in for every sweep's own `depth`."""
        self.shard = Shard()
        self.progress: Progress | None = None
        self.around_attempt: Callable[[Plan], AbstractContextManager[object]] = lambda plan: nullcontext()
        """Entered around each run of a sweep, `reset` included."""
        self.time_limit = 30.0
        """Real seconds that a run may go without calling any stand-in."""
        self.core.salt(name)
        self.core.watch(
            on_write=self.timeline.add,
            on_verdict=self.timeline.add,
            on_error=lambda error, injected: self.timeline.add(Raised(error, injected)),
            on_breaks=lambda message: self.timeline.add(Alarm("breaks-core", message)),
        )

    def __enter__(self) -> Self:
        self._undo.enter_context(self._runner.opened())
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
        self._runner.stop()
        self._undo.close()
        self.core.close()

    def audit(self) -> None:
        """Judge the whole test, as leaving the `with` block does."""
        __tracebackhide__ = True
        last = self.outcome.runs[-1] if self.outcome.runs else None
        if self._runner.is_open and not (self.timeline.records and isinstance(self.timeline.records[-1], RunEnded)):
            with self._job(lambda: None) as job:  # the test may have called the app itself
                self._runner.see_through(job, job.app, with_tests_work=True)
        self._runner.check_chain(last)
        self._runner.check_scripts(last)
        idle = (each.name for each in self._runner.invariants if not each.was_checked)
        self._runner.alarm(
            [Alarm("unplayed", f"the invariant {name} saw no run: declare it first") for name in idle], last
        )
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
        self._runner.invariants.append(Invariant(rule))
        return rule

    def run(self, app: App, *, raises: Raises = None, failed: Failed = None) -> Run:
        """Call `app()`, await what it returns if need be, and wait for its late work.

        `raises` names an exception that must come. `failed(result)` is true for a result that reports an error.
        """
        __tracebackhide__ = True
        with self._job(app, raises, failed) as job:
            return self._run(job)

    async def arun(self, app: App, *, raises: Raises = None, failed: Failed = None) -> Run:
        """`run`, with the app's awaitable on the caller's own event loop."""
        __tracebackhide__ = True
        with self._job(app, raises, failed, loop=get_running_loop()) as job:
            return await job.caller.beside_this_loop(partial(self._run, job))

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
        with self._job(app, raises, failed, reset, _redelivery(redeliver, failed, restart)) as job:
            return self._sweep(job, depth, accept)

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
        with self._job(app, raises, failed, reset, _redelivery(redeliver, failed, restart), get_running_loop()) as job:
            return await job.caller.beside_this_loop(partial(self._sweep, job, depth, accept))

    @contextmanager
    def _job(
        self,
        app: App,
        raises: Raises = None,
        failed: Failed = None,
        reset: App | None = None,
        redelivery: Redelivery | None = None,
        loop: AbstractEventLoop | None = None,
    ) -> Iterator[Job]:
        __tracebackhide__ = True
        limit = max(self.time_limit, _REAL_MODELS_TIME) if self.model.recorder else self.time_limit
        with self._runner.caller(loop) as caller:
            yield Job(app, raises, failed, caller, limit, reset, redelivery)

    def _run(self, job: Job) -> Run:
        __tracebackhide__ = True
        self._runner.played_in_sweep = []
        run = self._runner.call(job, self._auditor, Plan())
        self.outcome.runs.append(run)
        check_raised(run, job.raises)
        return run

    def _sweep(self, job: Job, depth: int, accept: Mapping[str, str]) -> Sweep:
        __tracebackhide__ = True
        outcome, accepted = self.outcome, Accepted(accept)
        bounds = Bounds(depth if self.depth is None else self.depth, bool(job.redelivery), self.shard, self.only_fault)
        self._runner.played_in_sweep = self._runner.unplayed(app_failed=False)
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

    def _attempt(self, job: Job, number: int, name: str, plan: Plan, clean: Run | None) -> Played:
        __tracebackhide__ = True
        with self.around_attempt(plan):
            return self._runner.attempt(job, self._terms, number, name, plan, clean)

    def _terms(self) -> Terms:
        return Terms(self.evidence, self.reviewer.configured)


def _redelivery(redeliver: bool, failed: Failed, restart: App | None) -> Redelivery | None:
    if restart and not redeliver:
        raise ValueError("restart is called after a crash, so it needs redeliver=True")
    return Redelivery(failed, restart) if redeliver else None


def _current_test() -> str:
    # A notebook's kernel inherits the variable from nbval, but must give the same ids as in JupyterLab.
    return os.environ.get("PYTEST_CURRENT_TEST", "") if "pytest_loopgrid.plugin" in sys.modules else ""
