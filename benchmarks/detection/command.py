"""`python -m benchmarks detection`"""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchmarks.detection import report, results
from benchmarks.detection.measuring import Measure
from benchmarks.detection.mutants import mutants_of, shuffled
from benchmarks.detection.subjects import ADDRESSES, SUBJECTS
from benchmarks.timing import ROOT


def main(arguments: list[str]) -> None:
    options = _options(arguments)
    os.environ.update(ADDRESSES)
    apps = options.app or [name for name, subject in SUBJECTS.items() if not subject.is_held_out]
    measure = Measure(options.results.absolute(), options.runs, options.retest)
    if options.unmutated:
        for app in apps:
            measure.check_unmutated(SUBJECTS[app])
        return
    every = [mutant for app in apps for mutant in mutants_of(SUBJECTS[app])]
    sample = shuffled(every, options.seed)[: options.mutants]
    if not options.show:
        known = results.load(measure.path)
        chosen = [mutant for mutant in sample if _is_among(options.only, known.get(mutant.id, {"id": mutant.id}))]
        measure.all(chosen, options.jobs)
    known = results.load(measure.path)
    measured = [known[mutant.id] for mutant in sample if mutant.id in known]
    for result in sorted(measured, key=lambda result: (result["app"], result["file"], result["line"])):
        if options.list and _is_among(options.list, result):
            print(*report.details(result), "", sep="\n")
    runs = min((each["oracle"]["runs"] for each in measured if each["oracle"].get("verdict") == "harmless"), default=0)
    print(f"{len(measured)} measured, of a sample of {len(sample)} (seed {options.seed}) from {len(every)} mutants.")
    print(f"Harmless means no harm in up to {runs} random plans, nor in any run of the tests' sweeps.\n")
    print(*report.table(measured), sep="\n")


def _is_among(names: list[str] | None, result: dict) -> bool:
    return not names or result["id"] in names or ("tests" in result and results.kind(result) in names)


def _options(arguments: list[str]) -> Namespace:
    parser = ArgumentParser("python -m benchmarks detection", epilog=f"The kinds are {', '.join(results.KINDS)}.")
    add = parser.add_argument
    add("--app", nargs="+", choices=SUBJECTS, help="by default, all but the held-out one")
    add("--mutants", type=int, default=600, help="the size of the sample")
    add("--seed", type=int, default=0, help="chooses the sample")
    add("--runs", type=int, default=120, help="the oracle's random plans; more will judge the harmless mutants again")
    add("--jobs", type=int, default=1, help="how many mutants to measure at once")
    add("--results", type=Path, default=ROOT / ".detection.jsonl", help="where results are kept, and resumed from")
    add("--retest", action="store_true", help="run the tests again, and keep the oracle's verdicts")
    add("--only", nargs="+", metavar="KIND_OR_ID", help="measure only these mutants")
    add("--list", nargs="+", metavar="KIND_OR_ID", help="print these mutants, with their results")
    add("--show", action="store_true", help="report the results so far, and measure nothing")
    add("--unmutated", action="store_true", help="only check that the apps are harmless and pass their tests")
    return parser.parse_args(arguments)
