"""The four paths on the unmodified shop, per warm test with its fixtures, on this plugin and on the llmock stack."""

import shutil
import statistics
from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from benchmarks.features import SHOPS, with_shop
from benchmarks.timing import ACCEPTANCE, ROOT, medians, ms, run_pytest
from pytest_loopgrid import Harness

SUITES = {
    "llmock": ["llmock_stack.py", "-p", "no:pytest_loopgrid"],
    "plugin": ["test_four_paths.py", "-p", "pytest_loopgrid"],
}


def seconds_per_test(suite):
    """For each app, the mean over the four paths of the median of five runs."""
    with TemporaryDirectory() as folder:
        sources = [ROOT / "benchmarks/llmock_stack.py"] if suite == "llmock" else ACCEPTANCE.glob("*.py")
        for source in sources:
            shutil.copy(source, folder)
        run_pytest(folder, *SUITES[suite], "--count=5", "--junitxml=report.xml", OTEL_SDK_DISABLED="true")
        cases = [case.attrib for case in ElementTree.parse(Path(folder, "report.xml")).iter("testcase")]
    times = defaultdict(lambda: defaultdict(list))
    for case in cases:
        app = "CrewAI" if "shop.crew" in case["name"] else "Microsoft"
        times[app][case["name"].split("[")[0]].append(float(case["time"]))
    return {app: statistics.mean(map(statistics.median, paths.values())) for app, paths in times.items()}


@cache
def best_seconds():
    """For each app, a test on the llmock stack and one on this plugin."""
    rounds = [{suite: seconds_per_test(suite) for suite in SUITES} for _ in range(3)]
    return {app: [min(each[suite][app] for each in rounds) for suite in SUITES] for app in SHOPS}


def measure_four_paths():
    for app, (theirs, ours) in best_seconds().items():
        yield f"Four paths, {app}", f"{ms(ours)} against llmock's {ms(theirs)}: {theirs / ours:.1f}x faster"


def measure_default_sweep():
    for app, (theirs, _) in best_seconds().items():
        runs = with_shop(SHOPS[app], Harness.sweep).extent.partition(",")[0]
        (taken,) = medians(partial(with_shop, SHOPS[app], Harness.sweep), rounds=3)
        yield f"The shop's default sweep, {runs}, {app}", f"{ms(taken)}: {taken / theirs:.1f} llmock tests"
