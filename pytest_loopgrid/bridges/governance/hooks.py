"""The two functions that a crew calls before and after its kickoff."""

import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

from pytest_loopgrid.bridges.governance import files, reports, runs
from pytest_loopgrid.bridges.governance.config import HOSTS, GovernanceConfig, Store

Result = TypeVar("Result")

_started_here: ContextVar[tuple[runs.Run, ...]] = ContextVar("governed_runs", default=())


def governance_before_kickoff(
    crew_name: str, mandate: str = "", config: GovernanceConfig | None = None
) -> Callable[[Mapping[str, Any] | None], dict[str, Any]]:
    """A `@before_kickoff` hook: register the run, warn of overlaps, and pass on the crew's latest reports."""
    _check(crew_name, config)
    if not isinstance(mandate, str):
        raise TypeError(f"The mandate must be text, not {type(mandate).__name__}. A config comes third.")
    settings = config or GovernanceConfig()

    def hook(inputs: Mapping[str, Any] | None) -> dict[str, Any]:
        store, inputs = Store.of(settings), dict(inputs or {})
        run, inherited = None, ""
        crewai = _crewai()
        if crewai:
            crewai.report_interrupted_runs()
        with files.advisory("register", crew_name):
            run = runs.Run(crew_name, mandate, store)
            _started_here.set((*(other for other in _started_here.get() if other.is_open), run))
        if run and settings.enable_overlap_detection:
            _warn_of_overlaps(crew_name, mandate, run.others)
        if settings.enable_inheritance:
            with files.advisory("read the reports of", crew_name):
                inherited = reports.summary(reports.latest(store.reports, crew_name, settings.max_inheritance_reports))
        HOSTS[-1].handed_on(inherited)
        if inherited:
            given = inputs.get(reports.INPUT)
            inputs[reports.INPUT] = f"{given}\n{inherited}" if given else inherited
        if crewai:
            crewai.follow(run, inputs, inherited)
        return inputs

    return hook


def governance_after_kickoff(crew_name: str, config: GovernanceConfig | None = None) -> Callable[[Result], Result]:
    """An `@after_kickoff` hook: write the exit report and end the run."""
    _check(crew_name, config)

    def hook(result: Result) -> Result:
        store = Store.of(config or GovernanceConfig())
        if run := _take_run(crew_name, store):
            store = run.store
            with files.advisory("unregister", crew_name):
                run.release()
        reports.add(store, crew_name, reports.of_result(result))
        if run:
            run.is_reported = True
        return result

    return hook


def _warn_of_overlaps(crew: str, mandate: str, others: list[runs.Entry]) -> None:
    overlaps = runs.overlaps(crew, mandate, others)
    for overlap in overlaps:
        files.logger.warning("Overlap detected with %r: common terms [%s]", overlap["crewName"], overlap["commonTerms"])
    HOSTS[-1].warned_of(overlaps)


def _take_run(crew: str, store: Store) -> runs.Run | None:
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


def _check(crew_name: str, config: object) -> None:
    if not isinstance(crew_name, str) or not crew_name:
        raise ValueError(f"The crew's name must be text that is not empty, not {crew_name!r}.")
    if config is not None and not hasattr(config, "exit_reports_path"):
        raise TypeError(f"config must be a GovernanceConfig, not {type(config).__name__}.")
