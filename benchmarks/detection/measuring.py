"""Take mutants through the oracle, the tests and the plain tests."""

import multiprocessing
import sys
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
        known = results.load(self.path)
        todo = [(mutant, known.get(mutant.id, {})) for mutant in mutants]
        todo = [(mutant, old) for mutant, old in todo if self.retest or self._needs_oracle(old)]
        subjects = [SUBJECTS[name] for name in sorted({mutant.app for mutant, _ in todo})]
        for subject in subjects:
            _warm_up(subject)
        for subject in subjects:
            if self.retest or self._needs_oracle(known.get(subject.name, {})):
                results.save(self.path, {"id": subject.name} | self.check_unmutated(subject, known.get(subject.name)))
        fork = multiprocessing.get_context("fork")
        workers = [fork.Process(target=self._work, args=[todo[place::jobs]]) for place in range(jobs)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()

    def check_unmutated(self, subject: Subject, old: dict | None = None) -> dict:
        result = self._measure(subject, {}, old or {})
        if results.kind(result) != "quiet" or results.is_red(result["plain"]):
            raise SystemExit(f"{subject.name} must be harmless and pass its tests before it is mutated: {result}")
        swept = result["tests"]["runs"]
        print(f"{subject.name}, unmutated: passes, and is harmless in {swept} swept runs too", file=sys.stderr)
        return result

    def _needs_oracle(self, old: dict) -> bool:
        """More runs can only turn up harm where none was seen."""
        return not old or (old["oracle"].get("verdict") in ("harmless", None) and old["oracle"]["runs"] < self.runs)

    def _work(self, todo: list[tuple[Mutant, dict]]) -> None:
        for done, (mutant, old) in enumerate(todo, 1):
            result = asdict(mutant) | self._measure(SUBJECTS[mutant.app], {mutant.file: mutant.source}, old)
            del result["source"]
            results.save(self.path, result)
            print(f"{done}/{len(todo)} {mutant.id} {results.kind(result)}", file=sys.stderr)

    def _measure(self, subject: Subject, changed: dict[str, str], old: dict) -> dict:
        result, do = dict(old), partial(forking.in_fork, subject, changed)
        if self._needs_oracle(old):
            judged = do(lambda folder: sampling.judge(subject, self.runs), _SECONDS + self.runs)
            result["oracle"] = judged | {"runs": self.runs}
        if self.retest or not old:
            # On a harmless mutant any one test might accuse it, so the first failure is not enough.
            to_the_end = result["oracle"].get("verdict") == "harmless"
            result["tests"] = do(partial(testing.run_tests, subject, to_the_end=to_the_end), _SECONDS)
            result["plain"] = do(partial(testing.run_plain_tests, subject), _SECONDS)
            if old and (harm := old["tests"].get("harm")):  # harm that was once seen stays seen
                result["tests"]["harm"] = harm
        return result


def _warm_up(subject: Subject) -> None:
    """Import what the app's tests import, without running them here: they would leave threads."""

    def libraries(folder: Path) -> dict:
        testing.run_plain_tests(subject, folder)
        return {"modules": forking.libraries_in_use()}

    forking.preload(forking.in_fork(subject, {}, libraries, _SECONDS).get("modules", ()))
