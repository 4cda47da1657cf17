"""The hooks that a crew calls before and after its kickoff, and their parts for an app that calls them itself."""

import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from pytest_loopgrid.bridges.governance import files, reports, runs
from pytest_loopgrid.bridges.governance.config import HOSTS, GovernanceConfig, GovernanceStore

Result = TypeVar("Result")

_started_here: ContextVar[tuple[runs.CrewRun, ...]] = ContextVar("governed_runs", default=())


def governance_before_kickoff(
    crew_name: str, mandate: str = "", config: GovernanceConfig | None = None
) -> Callable[[Mapping[str, Any] | None], dict[str, Any]]:
    """A `@before_kickoff` hook: register the run, warn of overlaps, and pass on the crew's latest reports."""
    _check(crew_name, config, mandate)
    settings = config or GovernanceConfig()

    def hook(inputs: Mapping[str, Any] | None) -> dict[str, Any]:
        store, inputs = GovernanceStore.of(settings), dict(inputs or {})
        run, inherited = None, ""
        crewai = _crewai()
        if crewai:
            crewai.report_interrupted_runs()
        with files.advisory("register", crew_name):
            run = runs.CrewRun(crew_name, mandate, store)
            _started_here.set((*(other for other in _started_here.get() if other.is_open), run))
        if run and settings.enable_overlap_detection:
            _warn_of_overlaps(crew_name, mandate, run.others)
        if settings.enable_inheritance:
            inherited = _hand_on(crew_name, inputs, settings)
        if crewai:
            crewai.follow(run, inputs, inherited)
        return inputs

    return hook


def governance_after_kickoff(crew_name: str, config: GovernanceConfig | None = None) -> Callable[[Result], Result]:
    """An `@after_kickoff` hook: write the exit report and end the run."""
    _check(crew_name, config)

    def hook(result: Result) -> Result:
        store = GovernanceStore.of(config or GovernanceConfig())
        if run := _take_run(crew_name, store):
            store = run.store
            with files.advisory("unregister", crew_name):
                run.release()
        reports.add(store, crew_name, reports.of_result(result))
        if run:
            run.is_reported = True
        return result

    return hook


def write_exit_report(crew_name: str, result: object, config: GovernanceConfig | None = None) -> Path:
    """Write a report now, and return its file. Unlike the hook, this raises if it cannot be written."""
    _check(crew_name, config)
    store = GovernanceStore.of(config or GovernanceConfig())
    with files.locked(store):
        report = reports.write(store.reports, crew_name, reports.of_result(result))
    return store.reports / f"{report['reportId']}.json"


def check_overlap(crew_name: str, mandate: str, config: GovernanceConfig | None = None) -> list[runs.Overlap]:
    """Warn of the other crews that are running with a similar mandate, and return them."""
    _check(crew_name, config, mandate)
    others = []
    with files.advisory("look for crews beside", crew_name):
        others = runs.active(GovernanceStore.of(config or GovernanceConfig()))
    # The caller may itself be a run of this crew.
    return _warn_of_overlaps(crew_name, mandate, [other for other in others if other["crewName"] != crew_name])


def inject_inheritance(
    crew_name: str, inputs: dict[str, Any] | None, config: GovernanceConfig | None = None
) -> dict[str, Any]:
    """Add the crew's latest reports to `inputs` as `governance_context`, and return the inputs."""
    _check(crew_name, config)
    inputs = {} if inputs is None else inputs
    _hand_on(crew_name, inputs, config or GovernanceConfig())
    return inputs


def _hand_on(crew: str, inputs: dict[str, Any], config: GovernanceConfig) -> str:
    inherited = ""
    with files.advisory("read the reports of", crew):
        inherited = reports.summary(reports.latest(config.exit_reports_path, crew, config.max_inheritance_reports))
    HOSTS[-1].handed_on(inherited)
    if inherited:
        given = inputs.get(reports.INPUT)
        inputs[reports.INPUT] = f"{given}\n{inherited}" if given else inherited
    return inherited


def _warn_of_overlaps(crew: str, mandate: str, others: list[runs.Entry]) -> list[runs.Overlap]:
    overlaps = runs.overlaps(crew, mandate, others)
    for overlap in overlaps:
        files.logger.warning("Overlap detected with %r: common terms [%s]", overlap["crewName"], overlap["commonTerms"])
    HOSTS[-1].warned_of(overlaps)
    return overlaps


def _take_run(crew: str, store: GovernanceStore) -> runs.CrewRun | None:
    """The crew's latest run in this context, or else its oldest one that was started by hand elsewhere."""
    started = _started_here.get()
    by_hand = [run for run in runs.open_runs if not run.is_followed]
    candidates = (*reversed(started), *by_hand)
    run = next((run for run in candidates if (run.crew, run.store.as_configured) == (crew, store.as_configured)), None)
    _started_here.set(tuple(other for other in started if other is not run))
    return run


def _crewai() -> Any:
    """No crew can be running unless CrewAI is loaded, and loading it takes seconds."""
    if "crewai" not in sys.modules:
        return None
    from pytest_loopgrid.bridges.governance import crewai

    return crewai


def _check(crew_name: str, config: object, mandate: object = "") -> None:
    if not isinstance(mandate, str):
        raise TypeError(f"The mandate must be text, not {type(mandate).__name__}. A config comes third.")
    if not isinstance(crew_name, str) or not crew_name:
        raise ValueError(f"The crew's name must be text that is not empty, not {crew_name!r}.")
    if config is not None and not hasattr(config, "exit_reports_path"):
        raise TypeError(f"config must be a GovernanceConfig, not {type(config).__name__}.")
