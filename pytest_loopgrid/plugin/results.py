"""Turn an audit into pytest's result. These hooks are only registered once a test has opened a harness."""

import sys
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_loopgrid.harness import Harness

_HARNESS = pytest.StashKey["Harness"]()


@contextmanager
def audited(item: pytest.Item, harness: "Harness") -> Iterator[None]:
    if not item.config.pluginmanager.has_plugin(__name__):
        item.config.pluginmanager.register(sys.modules[__name__])
    item.stash[_HARNESS] = harness
    yield
    del item.stash[_HARNESS]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    """Audit when the test body ends, so that a finding is one FAILED and not an error in teardown."""
    __tracebackhide__ = True
    try:
        result = yield
    except Exception as error:
        if harness := item.stash.get(_HARNESS, None):
            harness.explain(error)
        raise
    if harness := item.stash.get(_HARNESS, None):
        harness.audit()
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if call.when == "call" and (harness := item.stash.get(_HARNESS, None)):
        outcome, error = harness.outcome, call.excinfo.value if call.excinfo else None
        if report.failed and error and error is outcome.failure:
            report.longrepr = _one_screen(str(error))
        # Plain JSON on the report survives xdist.
        vars(report)["loopgrid"] = {
            "verdicts": [run.verdict for run in outcome.every_run],
            "faults": sum(len(sweep.runs) for sweep in outcome.sweeps),
            "findings": [finding.code for finding in outcome.faulted],
        }
        if item.config.option.loopgrid_report:
            from pytest_loopgrid.report.artifact import entry

            vars(report)["loopgrid_entry"] = entry(outcome, error)
    return report


def summary(tallies: Sequence[dict[str, Any]]) -> str:
    verdicts = Counter(verdict for tally in tallies for verdict in tally["verdicts"])
    findings = Counter(code for tally in tallies for code in tally["findings"])
    totals = f"{len(tallies)} audited, {verdicts.total()} runs, {sum(each['faults'] for each in tallies)} swept faults"
    counted = (", ".join(f"{count} {name}" for name, count in each.most_common()) for each in (verdicts, findings))
    return "; ".join([f"loopgrid: {totals}", *filter(None, counted)])


def _one_screen(text: str) -> Any:
    """The message alone, in the form from which pytest also takes its summary line and JUnit's message."""
    try:
        pytest.fail(text, pytrace=False)
    except pytest.fail.Exception:
        return pytest.ExceptionInfo.from_current().getrepr(style="value", chain=False)
