"""Turn an audit into pytest's result. These hooks are only registered once a test has opened a harness."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import pytest

from pytest_loopgrid.harness import Harness
from pytest_loopgrid.plugin.debugging import Stacks
from pytest_loopgrid.plugin.output import SweepOutput
from pytest_loopgrid.report.failure import failing_run
from pytest_loopgrid.report.views.run import verdict


class _Test(NamedTuple):
    harness: Harness
    output: SweepOutput
    stacks: Stacks | None


_TEST = pytest.StashKey[_Test]()


@contextmanager
def audited(item: pytest.Item, harness: Harness) -> Iterator[None]:
    output, stacks = SweepOutput(item.config, harness.outcome), Stacks() if item.config.getoption("usepdb", 0) else None
    harness.around_attempt = output.set_apart
    item.stash[_TEST] = _Test(harness, output, stacks)
    with stacks.kept() if stacks else nullcontext():
        yield
    del item.stash[_TEST]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    """Audit when the test body ends, so that a finding is one FAILED and not an error in teardown."""
    __tracebackhide__ = True
    try:
        result = yield
    except Exception as error:
        if test := item.stash.get(_TEST, None):
            test.harness.explain(error)
        raise
    if test := item.stash.get(_TEST, None):
        test.harness.audit()
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if call.when == "call" and (test := item.stash.get(_TEST, None)):
        outcome, error = test.harness.outcome, call.excinfo.value if call.excinfo else None
        if report.failed and (failure := outcome.failure) and error is failure:
            report.longrepr = _one_screen(str(failure))
            if test.stacks and (stack := test.stacks.of_failure(outcome)):
                call.excinfo = pytest.ExceptionInfo.from_exception(failure.with_traceback(stack))
        test.output.restore(report, failing_run(outcome) if outcome.sweeps else None)
        # Plain JSON on the report survives xdist.
        vars(report)["loopgrid"] = {
            "verdicts": [verdict(run).words for run in outcome.every_run],
            "swept": sum(len(sweep.runs) for sweep in outcome.sweeps),
            "extents": [sweep.extent for sweep in outcome.sweeps],
            "findings": [finding.code for finding in outcome.faulted],
            "accepted": [f"{finding.code} ({why})" for sweep in outcome.sweeps for finding, why in sweep.accepted],
        }
        if item.config.option.loopgrid_report:
            from pytest_loopgrid.report.artifact import entry

            vars(report)["loopgrid_entry"] = entry(outcome, error)
    return report


def _one_screen(text: str) -> Any:
    """The message alone, in the form from which pytest also takes its summary line and JUnit's message."""
    try:
        pytest.fail(text, pytrace=False)
    except pytest.fail.Exception:
        return pytest.ExceptionInfo.from_current().getrepr(style="value", chain=False)
