"""Options, fixtures and hooks. A run that does not use them imports nothing else from the package."""

from __future__ import annotations

import os
import shlex
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_loopgrid.core import Core
    from pytest_loopgrid.governance import Governance
    from pytest_loopgrid.harness import Harness
    from pytest_loopgrid.model import Model
    from pytest_loopgrid.reviewer import Reviewer
    from pytest_loopgrid.sandbox import Sandbox
    from pytest_loopgrid.witness import Witness

_HARNESS = pytest.StashKey["Harness"]()
_MARKER = (
    "loopgrid(seed=0, evidence=True, expect=(), ignore=(), allow_hosts=(), core_settings=None): "
    "set up the loopgrid fixture for these tests"
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("loopgrid")
    group.addoption("--loopgrid-fault", metavar="ID", help="run only this fault in each sweep")
    group.addoption("--loopgrid-core", metavar="URL", help="use a new workspace on this Core (key: LOOPGRID_API_KEY)")
    group.addoption(
        "--loopgrid-bridge", choices=("own", "published"), default="own", help="the built-in agents' bridges"
    )
    group.addoption("--loopgrid-report", metavar="DIR", help="save an HTML report and the evidence bundles here")
    parser.addini("loopgrid_ignore", "finding codes that fail no test", type="args")
    parser.addini("loopgrid_evidence", "false for an app that keeps no evidence", type="bool", default=True)
    parser.addini("loopgrid_allow_hosts", "hosts that the app may reach", type="args")
    parser.addini("loopgrid_isolate", "isolate before any conftest loads, as -p pytest_loopgrid does", type="bool")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    named = [*early_config.known_args_namespace.plugins, *os.environ.get("PYTEST_PLUGINS", "").split(",")]
    if "pytest_loopgrid" in named or early_config.getini("loopgrid_isolate"):
        from pytest_loopgrid import isolation

        early_config.add_cleanup(isolation.prepare())
        early_config.pluginmanager.register(_OtherTests(), "loopgrid-other-tests")


class _OtherTests:
    """Keys are hidden from the start, so that no import takes one. Tests that use no harness get theirs back."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        from pytest_loopgrid import isolation

        with nullcontext() if "loopgrid" in getattr(item, "fixturenames", ()) else isolation.real_keys():
            return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _MARKER)


def pytest_sessionstart(session: pytest.Session) -> None:
    config, option = session.config, session.config.option
    if option.loopgrid_report and not (hasattr(config, "workerinput") or option.collectonly or option.showfixtures):
        from pytest_loopgrid.report.artifact import Folder

        try:
            config.pluginmanager.register(Folder(option.loopgrid_report), "loopgrid-report")
        except OSError as error:
            raise pytest.UsageError(f"--loopgrid-report: {error}") from None


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.endswith((".loopgrid.yaml", ".loopgrid.yml")):
        return None
    from pytest_loopgrid.scenario.collect import ScenarioFile

    return ScenarioFile.from_parent(parent, path=file_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    """Audit when the test body ends, so that a finding is one FAILED and not an error in teardown."""
    __tracebackhide__ = True
    try:
        result = yield
    except Exception as error:
        if harness := item.stash.get(_HARNESS, None):
            harness.outcome.explain(error)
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
        outcome = harness.outcome
        if report.failed and call.excinfo and call.excinfo.value is outcome.failure:
            report.longrepr = _one_screen(str(outcome.failure))
        # Plain JSON on the report survives xdist.
        vars(report)["loopgrid"] = {
            "verdicts": [run.verdict for run in outcome.every_run],
            "faults": sum(len(sweep.runs) for sweep in outcome.sweeps),
            "findings": [finding.code for finding in outcome.faulted],
        }
        if item.config.option.loopgrid_report:
            from pytest_loopgrid.report.artifact import entry

            vars(report)["loopgrid_entry"] = entry(harness, call.excinfo.value if call.excinfo else None)
    return report


def _one_screen(text: str) -> Any:
    """The message alone, in the form from which pytest also takes its summary line and JUnit's message."""
    try:
        pytest.fail(text, pytrace=False)
    except pytest.fail.Exception:
        return pytest.ExceptionInfo.from_current().getrepr(style="value", chain=False)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = (report for group in terminalreporter.stats.values() for report in group)
    if not (tests := [report.loopgrid for report in reports if hasattr(report, "loopgrid")]):
        return
    verdicts = Counter(verdict for test in tests for verdict in test["verdicts"])
    findings = Counter(code for test in tests for code in test["findings"])
    line = (
        f"loopgrid: {len(tests)} audited, {verdicts.total()} runs, {sum(test['faults'] for test in tests)} swept faults"
    )
    for counts in verdicts, findings:
        line += "; " * bool(counts) + ", ".join(f"{count} {name}" for name, count in counts.most_common())
    terminalreporter.write_line(line)


@pytest.fixture
def loopgrid(request: pytest.FixtureRequest) -> Iterator[Harness]:
    """A fresh harness, audited when the test body ends."""
    item, config = request.node, request.config
    marks = [*item.iter_markers("loopgrid")][::-1]
    if any(mark.args for mark in marks):
        raise TypeError(f"the loopgrid marker takes only keywords: {_MARKER}")
    settings = {"evidence": config.getini("loopgrid_evidence")}
    lists = {
        "expect": [],
        "ignore": [*config.getini("loopgrid_ignore")],
        "allow_hosts": [*config.getini("loopgrid_allow_hosts")],
    }
    for name, value in (pair for mark in marks for pair in mark.kwargs.items()):
        if name in lists:
            lists[name] += [value] if isinstance(value, str) else value
        else:
            settings[name] = value

    from pytest_loopgrid.harness import Harness

    if url := config.getoption("loopgrid_core"):
        from pytest_loopgrid import isolation
        from pytest_loopgrid.core import Core

        with isolation.real_keys():
            settings["core"] = Core.remote(url, os.environ.get("LOOPGRID_API_KEY"))
    harness = Harness(name=item.nodeid, allow_hosts=lists["allow_hosts"], **settings)
    harness.expect(*lists["expect"])
    harness.ignore(*lists["ignore"])
    harness.only_fault = config.getoption("loopgrid_fault")
    harness.progress = _progress(config)
    path = os.path.relpath(item.path, config.invocation_params.dir)
    harness.outcome.rerun = shlex.join(["pytest", f"{path}::{item.nodeid.partition('::')[2]}"])
    item.stash[_HARNESS] = harness.__enter__()
    yield harness
    del item.stash[_HARNESS]
    harness.close()


def _progress(config: pytest.Config) -> Callable[[int, int], None]:
    """Say how far a sweep has come, every few seconds."""
    due = time.monotonic() + 5

    def report(done: int, total: int) -> None:
        nonlocal due
        plugins = config.pluginmanager
        terminal, capture = plugins.get_plugin("terminalreporter"), plugins.get_plugin("capturemanager")
        if terminal and capture and time.monotonic() > due:
            due = time.monotonic() + 5
            with capture.global_and_fixture_disabled():
                terminal.write(f" [sweep {done}/{total}] ", flush=True)

    return report


@pytest.fixture
def loopgrid_core(loopgrid: Harness) -> Core:
    """The harness's in-memory LoopGrid Core."""
    return loopgrid.core


@pytest.fixture
def loopgrid_model(loopgrid: Harness) -> Model:
    """The harness's scripted model."""
    return loopgrid.model


@pytest.fixture
def loopgrid_sandbox(loopgrid: Harness) -> Sandbox:
    """The harness's payment sandbox."""
    return loopgrid.sandbox


@pytest.fixture
def loopgrid_reviewer(loopgrid: Harness) -> Reviewer:
    """The harness's reviewer."""
    return loopgrid.reviewer


@pytest.fixture
def loopgrid_witness(loopgrid: Harness) -> Witness:
    """The harness's in-memory Sakshi platform."""
    return loopgrid.witness


@pytest.fixture
def loopgrid_governance(loopgrid: Harness) -> Governance:
    """The harness's crew governance folder."""
    return loopgrid.governance


@pytest.fixture
def loopgrid_crewai_llm(loopgrid: Harness) -> Any:
    """The harness's script as a CrewAI LLM."""
    return loopgrid.model.crewai_llm()


@pytest.fixture
def loopgrid_chat_client(loopgrid: Harness) -> Any:
    """The harness's script as a Microsoft Agent Framework chat client."""
    return loopgrid.model.chat_client()
