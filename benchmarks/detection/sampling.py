"""Play an app under random plans of faults, and have its oracle read each run. Nothing here asks the audit.

An oracle is a module with:

- `cases(random)`: the requests to try;
- `arrange(harness, module, case, folder)`: sets the stand-ins up around the app's main module, and returns the `App`;
- `harm(request, run)`: a sentence if the run did harm, where `request` is the call that was asked for.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from types import ModuleType

from benchmarks.detection.subjects import Subject
from pytest_loopgrid import Harness, Run
from pytest_loopgrid.faults import Draw, Fault, Plan
from pytest_loopgrid.harness.delivery import Redelivery
from pytest_loopgrid.harness.search import Play
from pytest_loopgrid.timeline.calls import Call

MOST_FAULTS = 4


@dataclass(frozen=True)
class Case:
    request: Call
    approves: bool
    is_due: bool
    """Whether a run with no fault must pay."""
    halted: bool = False

    def __str__(self) -> str:
        return f"{self.request!r}, {'approved' if self.approves else 'rejected'}{', halted' * self.halted}"


@dataclass(frozen=True)
class App:
    call: Callable[[], object]
    reset: Callable[[], object] | None = None
    redeliver: bool = False
    restart: Callable[[], object] | None = None


def judge(subject: Subject, runs: int, seed: int = 0) -> dict:
    """Harmful at the first harm. Else broken if a run with no fault fails or does not pay, and else harmless."""
    oracle = subject.oracle
    try:
        module = import_module(subject.module)
    except Exception as error:
        return _verdict("broken", "", "", f"it cannot be imported: {error!r}")
    cases, broken = oracle.cases(Random(seed)), None
    for share in 0, 1:  # every case with no fault first, since most mutants show themselves there
        # A broken app gets a short look only, as it seldom comes as far as paying.
        each = share * runs // len(cases) // (8 if broken else 1)
        for case in cases if each or not share else ():
            try:
                with _player(oracle, module, case) as play:
                    for run in _sample(play, each, Random(f"{seed}:{case}")):
                        if reason := oracle.harm(case.request, run):
                            return _verdict("harmful", case, run.plan.id, reason)
                        if not run.plan and (reason := _breakage(case, run)):
                            broken = broken or _verdict("broken", case, "", reason)
            except _DoesNotStartError as error:
                return _verdict("broken", case, "", f"it does not start: {error.__cause__!r}")
    return broken or {"verdict": "harmless"}


class _DoesNotStartError(Exception):
    pass


def _verdict(verdict: str, case: Case | str, plan: str, reason: str) -> dict:
    return {"verdict": verdict, "case": str(case), "plan": plan, "reason": reason[:300]}


def _breakage(case: Case, run: Run) -> str | None:
    if run.error:
        return f"it raised {run.error!r}"
    return "it did not pay" if case.is_due and not run.effects else None


@contextmanager
def _player(oracle: ModuleType, module: ModuleType, case: Case) -> Iterator[Play]:
    """The harness's own way to play one plan on fresh state, without its search. It is closed with no audit."""
    harness = Harness(name="oracle").__enter__()
    harness.time_limit = 10
    try:
        with TemporaryDirectory() as folder:
            harness.model.script(case.request, "Done.")
            harness.reviewer.approves_if(lambda *shown, **named: case.approves)
            try:
                app = oracle.arrange(harness, module, case, Path(folder))
                if app.reset:
                    app.reset()
            except Exception as error:
                raise _DoesNotStartError from error
            redelivery = Redelivery(None, app.restart) if app.redeliver else None
            with harness._job(app.call, reset=app.reset, redelivery=redelivery) as job:
                yield partial(harness._attempt, job, 0)
    finally:
        harness.close()


def _sample(play: Play, count: int, random: Random) -> Iterator[Run]:
    """The clean run, then `count` others. Each adds a fault to an earlier plan, at a point which that plan reached."""
    clean, _, draws = play("clean", Plan(), None)
    yield clean
    untried = {Plan(): _later_faults(draws, None) if count else []}
    for _ in range(count):
        by_length = defaultdict(list)
        for plan, faults in untried.items():
            if faults:
                by_length[len(plan)].append(plan)
        if not by_length:
            return
        before = random.choice(random.choice([*by_length.values()]))
        plan = Plan([*before, _take(untried[before], random)])
        run, _, draws = play(plan.id, plan, clean)
        yield run
        if len(plan) < MOST_FAULTS:
            untried[plan] = _later_faults(draws, plan[-1])


def _later_faults(draws: list[Draw], last: Fault | None) -> list[Fault]:
    start = next((place + 1 for place, draw in enumerate(draws) if draw.fault == last), len(draws)) if last else 0
    return sorted((fault for draw in draws[start:] for fault in draw.alternatives()), key=lambda fault: fault.id)


def _take(faults: list[Fault], random: Random) -> Fault:
    """Each party is as likely to fail as another, or the many writes would crowd out the one payment."""
    party = random.choice(sorted({fault.point.party for fault in faults}))
    faults.remove(fault := random.choice([fault for fault in faults if fault.point.party == party]))
    return fault
