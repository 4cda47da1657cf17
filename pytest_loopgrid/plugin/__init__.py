"""Options, hooks and fixtures. A run that does not use them imports nothing else from the package."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_loopgrid.harness import Harness
    from pytest_loopgrid.standins.core import Core
    from pytest_loopgrid.standins.governance import Governance
    from pytest_loopgrid.standins.model import Model
    from pytest_loopgrid.standins.reviewer import Reviewer
    from pytest_loopgrid.standins.sandbox import Sandbox
    from pytest_loopgrid.standins.witness import Witness

_GATES = "pytest_loopgrid.runtime.gates"
_REFUSED = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("loopgrid")
    group.addoption("--loopgrid-fault", metavar="ID", help="run only this plan of faults in each sweep")
    group.addoption("--loopgrid-depth", metavar="N", type=int, help="sweep every combination of N faults")
    group.addoption("--loopgrid-core", metavar="URL", help="use a new workspace on this Core (key: LOOPGRID_API_KEY)")
    group.addoption(
        "--loopgrid-bridge", choices=("own", "published"), default="own", help="the built-in agents' bridges"
    )
    group.addoption("--loopgrid-report", metavar="DIR", help="save an HTML report and the evidence bundles here")
    group.addoption("--loopgrid-record", action="store_true", help="ask the app's real model, and save its turns")
    parser.addini("loopgrid_ignore", "finding codes that fail no test", type="args")
    parser.addini("loopgrid_evidence", "false for an app that keeps no evidence", type="bool", default=True)
    parser.addini("loopgrid_allow_hosts", "hosts that the app may reach", type="args")
    parser.addini("loopgrid_isolate", "isolate before any conftest loads, as -p pytest_loopgrid does", type="bool")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, object]:
    named = [*early_config.known_args_namespace.plugins, *os.environ.get("PYTEST_PLUGINS", "").split(",")]
    if "pytest_loopgrid" not in named and not early_config.getini("loopgrid_isolate"):
        return (yield)
    from pytest_loopgrid.plugin import clients, session

    session.isolate(early_config)
    try:
        return (yield)
    except Exception as error:
        if error.__cause__ and (advice := clients.advice(str(error.__cause__))):
            error.__cause__.add_note(advice)
        raise


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "loopgrid(seed=0, evidence=True, expect=(), ignore=(), allow_hosts=(), core_settings=None, shards=1): "
        "settings for the loopgrid fixture",
    )


def pytest_sessionstart(session: pytest.Session) -> None:
    config, option = session.config, session.config.option
    if option.loopgrid_report and not (hasattr(config, "workerinput") or option.collectonly or option.showfixtures):
        from pytest_loopgrid.report.artifact import Folder

        try:
            config.pluginmanager.register(Folder(option.loopgrid_report), "loopgrid-report")
        except OSError as error:
            raise pytest.UsageError(f"--loopgrid-report: {error}") from None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marks = metafunc.definition.iter_markers("loopgrid")
    shards = next((mark.kwargs["shards"] for mark in marks if "shards" in mark.kwargs), 1)
    if type(shards) is not int or shards < 1:
        raise ValueError(f"shards is a number of tests, from 1 up, not {shards!r}")
    if shards > 1:
        if "loopgrid" not in metafunc.fixturenames:
            raise ValueError("shards splits the sweeps of the loopgrid fixture, which this test does not use")
        metafunc.parametrize("loopgrid", range(shards), indirect=True, ids=lambda place: f"shard{place + 1}")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.endswith((".loopgrid.yaml", ".loopgrid.yml")):
        return None
    from pytest_loopgrid.scenario.collect import ScenarioFile

    return ScenarioFile.from_parent(parent, path=file_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, object, object]:
    """A fixture may start a worker or a server before the harness opens."""
    if "loopgrid" not in getattr(item, "fixturenames", ()):
        return (yield)
    from pytest_loopgrid.isolation.children import starts

    with starts.followed():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: pytest.FixtureDef[object]) -> Generator[None, object, object]:
    """A fixture's teardown may not run a function that was replaced during the fixture's life."""
    count = gates.replacements.count if (gates := sys.modules.get(_GATES)) else 0
    try:
        return (yield)
    finally:
        fixturedef.addfinalizer(lambda: _note_teardown(count))  # the last to be added runs first


def pytest_fixture_post_finalizer() -> None:
    _note_teardown(None)


def _note_teardown(count: int | None) -> None:
    if gates := sys.modules.get(_GATES):
        gates.replacements.before_fixture = count


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown() -> Generator[None, object, object]:
    try:
        return (yield)
    finally:
        if patching := sys.modules.get("pytest_loopgrid.runtime.patching"):
            patching.repair()


def pytest_sessionfinish(session: pytest.Session) -> None:
    """What was refused between tests has no test to fail, so it fails the session."""
    refused = session.config.stash.setdefault(_REFUSED, [])
    if refusals := sys.modules.get("pytest_loopgrid.runtime.refusals"):
        refused += refusals.unheard
        refusals.unheard.clear()
    getattr(session.config, "workeroutput", {})["loopgrid_refused"] = refused
    if refused and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    node.config.stash.setdefault(_REFUSED, []).extend(getattr(node, "workeroutput", {}).get("loopgrid_refused", ()))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    for message in terminalreporter.config.stash.get(_REFUSED, ()):
        terminalreporter.write_line(f"FAILED loopgrid: {message}", red=True)
    reports = (report for group in terminalreporter.stats.values() for report in group)
    if tallies := [(report.nodeid, report.loopgrid) for report in reports if hasattr(report, "loopgrid")]:
        from pytest_loopgrid.plugin import summary

        for line in summary.lines(tallies, verbose=terminalreporter.verbosity > 0):
            terminalreporter.write_line(line)


@pytest.fixture
def loopgrid(request: pytest.FixtureRequest) -> Iterator[Harness]:
    """A fresh harness, audited when the test body ends."""
    from pytest_loopgrid.plugin import opening, results

    if not request.config.pluginmanager.is_registered(results):
        request.config.pluginmanager.register(results)
    with (
        opening.harness_for(request.node, getattr(request, "param", 0)) as harness,
        results.audited(request.node, harness),
    ):
        yield harness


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
