"""Take mutants through the oracle, the tests and the plain tests."""

import multiprocessing
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from benchmarks.detection import forking, results, sampling, testing
from benchmarks.detection.mutants import Mutant
from benchmarks.detection.subjects import SUBJECTS, Subject

_SECONDS = 240


@dataclass(frozen=True)
class Measure:
    path: Path
    runs: int
    """How many random plans the oracle plays on a mutant."""
    retest: bool

    def all(self, mutants: list[Mutant], jobs: int) -> None:
        """Most of the time goes on sweeping harmless mutants. That comes last, so that survivors show early."""
        known = results.load(self.path)
        first = [mutant for mutant in mutants if self.retest or self._needs_oracle(known.get(mutant.id, {}))]
        subjects = [SUBJECTS[name] for name in sorted({mutant.app for mutant in first + self._pending(mutants)})]
        for subject in subjects:
            _warm_up(subject)
        for subject in subjects:
            if self.retest or self._needs_oracle(known.get(subject.name, {})):
                results.save(self.path, {"id": subject.name} | self.check_unmutated(subject, known.get(subject.name)))
        self._share(self._begin, first, jobs)
        self._share(self._finish, self._pending(mutants), jobs)

    def check_unmutated(self, subject: Subject, old: dict | None = None) -> dict:
        result = self._finish(subject, {}, self._begin(subject, {}, old or {}))
        if results.kind(result) != "quiet" or results.is_red(result["plain"]):
            raise SystemExit(f"{subject.name} must be harmless and pass its tests before it is mutated: {result}")
        swept = result["tests"]["runs"]
        print(f"{subject.name}, unmutated: passes, and is harmless in {swept} swept runs too", file=sys.stderr)
        return result

    def _needs_oracle(self, old: dict) -> bool:
        """More runs can only turn up harm where none was seen."""
        return not old or (old["oracle"].get("verdict") in ("harmless", None) and old["oracle"]["runs"] < self.runs)

    def _pending(self, mutants: list[Mutant]) -> list[Mutant]:
        known = results.load(self.path)
        return [mutant for mutant in mutants if mutant.id in known and results.is_pending(known[mutant.id])]

    def _share(self, step: Callable[[Subject, dict, dict], dict], mutants: list[Mutant], jobs: int) -> None:
        known = results.load(self.path)

        def work(own: list[Mutant]) -> None:
            for done, mutant in enumerate(own, 1):
                old = known.get(mutant.id, {})
                result = asdict(mutant) | step(SUBJECTS[mutant.app], {mutant.file: mutant.source}, old)
                del result["source"]
                results.save(self.path, result)
                print(f"{done}/{len(own)} {mutant.id} {results.kind(result)}", file=sys.stderr)

        fork = multiprocessing.get_context("fork")
        workers = [fork.Process(target=work, args=[mutants[place::jobs]]) for place in range(jobs)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()

    def _begin(self, subject: Subject, changed: dict[str, str], old: dict) -> dict:
        result, do = dict(old), partial(forking.in_fork, subject, changed)
        if self._needs_oracle(old):
            judged = do(lambda folder: sampling.judge(subject, self.runs), _SECONDS + self.runs)
            result["oracle"] = judged | {"runs": self.runs}
        if self.retest or not old:
            is_harmless = result["oracle"].get("verdict") == "harmless"
            tests = subject.plain_tests if is_harmless else ("-x", *subject.tests)
            result = _tested(result, do(partial(testing.run_tests, subject, tests), _SECONDS), pending=is_harmless)
            result["plain"] = do(partial(testing.run_plain_tests, subject), _SECONDS)
        return result

    def _finish(self, subject: Subject, changed: dict[str, str], old: dict) -> dict:
        """Any one test might accuse a harmless mutant, so all are run, even after a failure."""
        tested = forking.in_fork(subject, changed, partial(testing.run_tests, subject, subject.tests), _SECONDS)
        return _tested(old, tested, pending=False)


def _tested(old: dict, tests: dict, *, pending: bool) -> dict:
    harm = tests.get("harm") or old.get("tests", {}).get("harm")  # harm that was once seen stays seen
    return old | {"tests": tests | {"harm": harm, "pending": pending}}


def _warm_up(subject: Subject) -> None:
    """Import what the app's tests import, without running them here: they would leave threads."""

    def libraries(folder: Path) -> dict:
        testing.run_plain_tests(subject, folder)
        return {"modules": forking.libraries_in_use()}

    forking.preload(forking.in_fork(subject, {}, libraries, _SECONDS).get("modules", ()))
