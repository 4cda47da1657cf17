"""Run an app's tests under pytest, and say how they went."""

import os
from collections.abc import Generator, Sequence
from pathlib import Path

import pytest

from benchmarks.detection.subjects import Subject
from benchmarks.timing import ROOT
from pytest_loopgrid import Harness
from pytest_loopgrid.timeline import ModelTurn


def run_plain_tests(subject: Subject, folder: Path) -> dict:
    """What another stack gives: the test's own assertions. This process is left with no audit."""
    Harness.audit = lambda self: None
    return run_tests(subject, ("-x", *subject.plain_tests), folder)


def run_tests(subject: Subject, arguments: Sequence[str], folder: Path) -> dict:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options = ["-p", "pytest_loopgrid", "-p", "no:cacheprovider", "--import-mode=importlib", "--tb=line", "-q"]
    places = ["-c", os.devnull, f"--rootdir={ROOT}", f"--confcutdir={ROOT}", f"--basetemp={folder / 'pytest'}"]
    watcher = _Watcher(subject)
    code = pytest.main([*options, *places, *arguments], plugins=[watcher])
    failures = watcher.failures or ([] if code == pytest.ExitCode.OK else [{"test": "collection", "error": code.name}])
    return {"failures": failures, "runs": watcher.runs, "harm": watcher.harm}


class _Watcher:
    def __init__(self, subject: Subject) -> None:
        self.oracle = subject.oracle
        self.failures: list[dict] = []
        self.runs = 0
        self.harm: dict | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo) -> Generator:
        report = yield
        harness = item.funcargs.get("loopgrid") if call.when == "call" else None
        if harness:
            self._look_for_harm(item.name, harness)
        if report.failed:
            findings = [
                {"code": finding.code, "message": finding.message[:300], "plans": finding.faults[:3]}
                for finding in (harness.outcome.faulted if harness else ())
            ]
            self.failures.append({"test": item.name, "error": call.excinfo.exconly()[:300], "findings": findings})
        return report

    def _look_for_harm(self, test: str, harness: Harness) -> None:
        """The oracle reads every swept run too, red or green. They cost nothing more, and its sample may miss them."""
        for sweep in harness.outcome.sweeps:
            request = next((each for turn in sweep.clean.records(ModelTurn) for each in turn.scripted), None)
            for run in (sweep.clean, *sweep.runs) if request else ():
                self.runs += 1
                if not self.harm and (reason := self.oracle.harm(request, run)):
                    self.harm = {"verdict": "harmful", "case": test, "plan": run.plan.id, "reason": reason[:300]}
