"""Show the governance stand-in what our governance hooks and the published `crewai-governance` do."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.patching import once_imported
from pytest_loopgrid.runtime.wrapping import replaced, wrapped

if TYPE_CHECKING:
    from pytest_loopgrid.standins.governance import Governance

_OURS = "pytest_loopgrid.bridges.governance"
_PUBLISHED = "crewai_governance.core"

_open: list["Governance"] = []


@contextmanager
def intercepted(governance: "Governance") -> Iterator[None]:
    with ExitStack() as stack:
        if not _open:
            stack.enter_context(once_imported(_PUBLISHED, _published))
        stack.enter_context(once_imported(_OURS, partial(_ours, governance)))
        _open.append(governance)
        stack.callback(_open.remove, governance)
        stack.enter_context(_runs_abandoned())
        yield


@contextmanager
def _runs_abandoned() -> Iterator[None]:
    """End the runs that the block started and left open, so that no later kickoff is taken for one of them."""

    def open_runs() -> list[Any]:
        return list(getattr(sys.modules.get(f"{_OURS}.runs"), "open_runs", ()))

    before = open_runs()
    try:
        yield
    finally:
        if crewai := sys.modules.get(f"{_OURS}.crewai"):
            crewai.report_interrupted_runs()
        for run in open_runs():
            if run not in before:
                run.release()


@contextmanager
def _ours(governance: "Governance") -> Iterator[None]:
    hosts = sys.modules[f"{_OURS}.config"].HOSTS
    hosts.append(governance)
    try:
        yield
    finally:
        hosts.remove(governance)


@contextmanager
def _published() -> Iterator[None]:
    core = sys.modules[_PUBLISHED]
    kind = core.GovernanceConfig

    def moved(name: str, to: Callable[[Path, Path], Path]) -> Any:
        real = private(kind, name).fget
        return replaced(kind, name, property(lambda config: to(Path(config.storage_dir), real(config))))

    with (
        moved("exit_reports_path", lambda storage, path: _open[-1].reports_path(storage, path)),
        moved("active_crews_path", lambda storage, path: _open[-1].active_crews_path(storage, path)),
        wrapped(core, "check_overlap", _check_overlap),
        wrapped(core, "inject_inheritance", _inject_inheritance),
    ):
        yield


def _check_overlap(real: Callable[..., list[dict[str, str]]], *args: Any, **kwargs: Any) -> object:
    _open[-1].warned_of(overlaps := real(*args, **kwargs))
    return overlaps


def _inject_inheritance(real: Callable[..., Any], crew_name: str, inputs: Any, config: Any = None) -> Any:
    given = (inputs or {}).get("governance_context", "")
    inputs = real(crew_name, inputs, config)
    _open[-1].handed_on((inputs or {}).get("governance_context", "").removeprefix(given).lstrip("\n"))
    return inputs
