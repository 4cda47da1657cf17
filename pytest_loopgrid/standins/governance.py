"""A test's own governance folder, and what happened in it, for our hooks and for `crewai-governance` alike."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pytest_loopgrid.isolation import scratch
from pytest_loopgrid.runtime.patching import once_imported
from pytest_loopgrid.runtime.wrapping import replaced, wrapped
from pytest_loopgrid.standins import Branch, StandIn

_OURS = "pytest_loopgrid.bridges.governance"
_PUBLISHED = "crewai_governance.core"
_REPORTS, _ACTIVE_CREWS = "exit_reports", "active_crews.json"


class Governance(StandIn):
    """`loopgrid.governance`. Nothing is created or imported until a crew or the test uses it."""

    def __init__(self) -> None:
        self.overlaps: list[dict[str, str]] = []
        """Each overlap that a starting crew was warned of, with `crewName`, `mandate` and `commonTerms`."""
        self.inherited: list[str] = []
        """The text about earlier runs that was handed to each kickoff that got one."""
        self._root: Path | None = None
        self._stores: list[Path] = []
        """The app's storage folders, in order of first use."""
        self._tests_own: list[Path] = []
        self._contents: dict[str, bytes] = {}

    @property
    def folder(self) -> Path:
        """Stands in for `.crewai-governance`, or for the first other folder that the app uses."""
        return self._stand_in(0)

    @property
    def reports(self) -> list[dict[str, Any]]:
        """The exit reports of all crews as stored, oldest first."""
        folders = dict.fromkeys([*(self._root.glob(f"*/{_REPORTS}") if self._root else ()), *self._tests_own])
        if not folders:
            return []
        from pytest_loopgrid.bridges.governance import reports

        return sorted((report for folder in folders for report in reports.read_all(folder)), key=reports.completed_at)

    def add_report(self, crew: str, output: str, *, completed: bool = True) -> dict[str, Any]:
        """Leave the report of an earlier run, for the crew to inherit."""
        from pytest_loopgrid.bridges.governance import files, reports
        from pytest_loopgrid.bridges.governance.config import Store

        store = Store(self.folder / _REPORTS, self.folder / _ACTIVE_CREWS)
        with files.locked(store):
            return reports.write(store.reports, crew, {**reports.of_result(output), "mandateCompleted": completed})

    @contextmanager
    def intercepting(self) -> Iterator[None]:
        with once_imported(_OURS, self._intercept_ours), once_imported(_PUBLISHED, self._intercept_published):
            _open.append(self)
            try:
                with _runs_abandoned():
                    yield
            finally:
                _open.remove(self)

    @contextmanager
    def branch(self, branch: Branch) -> Iterator[None]:
        saved = self._saved()
        trunk = dict(vars(self))
        self.overlaps, self.inherited = [*self.overlaps], [*self.inherited]
        self._stores, self._tests_own = [*self._stores], [*self._tests_own]
        try:
            with _runs_abandoned():
                yield
        finally:
            if trunk["_root"]:
                self._restore(saved)
            elif self._root:
                shutil.rmtree(self._root, ignore_errors=True)
            vars(self).update(trunk)

    def _files(self) -> set[str]:
        """The reports and the lists of active crews. The files of a run that is still going are its own."""
        found: set[str] = set()
        for store in self._root.iterdir() if self._root else ():
            found.update(map(str, store.glob(_ACTIVE_CREWS)))
            if (folder := store / _REPORTS).is_dir():
                with os.scandir(folder) as entries:
                    found.update(entry.path for entry in entries if entry.is_file())
        return found

    def _saved(self) -> dict[str, bytes]:
        """A report never changes, so it is read once for all the runs of a sweep."""
        known = self._contents
        self._contents = {
            path: known[path] if path in known and not path.endswith(_ACTIVE_CREWS) else Path(path).read_bytes()
            for path in self._files()
        }
        return self._contents

    def _restore(self, saved: dict[str, bytes]) -> None:
        present = self._files()
        for path in present.difference(saved):
            os.unlink(path)
        for path, content in saved.items():
            if path not in present or path.endswith(_ACTIVE_CREWS):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                Path(path).write_bytes(content)

    @contextmanager
    def _intercept_ours(self) -> Iterator[None]:
        hooks = sys.modules[f"{_OURS}.hooks"]
        with (
            self._redirected(sys.modules[_OURS].GovernanceConfig),
            wrapped(hooks, "warn_of_overlaps", self._see_overlaps),
            wrapped(hooks, "inherit", self._see_our_inheritance),
        ):
            yield

    @contextmanager
    def _intercept_published(self) -> Iterator[None]:
        core = sys.modules[_PUBLISHED]
        with (
            self._redirected(core.GovernanceConfig),
            wrapped(core, "check_overlap", self._see_overlaps),
            wrapped(core, "inject_inheritance", self._see_published_inheritance),
        ):
            yield

    @contextmanager
    def _redirected(self, config_class: type) -> Iterator[None]:
        with ExitStack() as stack:
            for name, leaf in ("exit_reports_path", _REPORTS), ("active_crews_path", _ACTIVE_CREWS):
                path = partial(self._path, getattr(config_class, name, None), leaf)
                stack.enter_context(replaced(config_class, name, property(path)))
            yield

    def _path(self, real: Any, leaf: str, config: Any) -> Path:
        storage = Path(config.storage_dir)
        if _is_temporary(storage):  # such as tmp_path, where the test will look for itself
            path: Path = real.fget(config)
            if leaf == _REPORTS and path not in self._tests_own:
                self._tests_own.append(path)
            return path
        if storage not in self._stores:
            self._stores.append(storage)
        return self._stand_in(self._stores.index(storage)) / leaf

    def _stand_in(self, number: int) -> Path:
        self._root = self._root or scratch.fresh("governance")
        folder = self._root / f"store-{number + 1}"
        (folder / _REPORTS).mkdir(parents=True, exist_ok=True)
        return folder

    def _see_overlaps(self, real: Callable[..., list[dict[str, str]]], *args: Any, **kwargs: Any) -> object:
        overlaps = real(*args, **kwargs)
        if _open[-1] is self:
            self.overlaps += overlaps
        return overlaps

    def _see_our_inheritance(self, real: Callable[..., str], *args: Any) -> str:
        text = real(*args)
        self._saw_inherited(text)
        return text

    def _see_published_inheritance(
        self, real: Callable[..., Any], crew_name: str, inputs: Any, config: Any = None
    ) -> Any:
        given = (inputs or {}).get("governance_context", "")
        inputs = real(crew_name, inputs, config)
        self._saw_inherited((inputs or {}).get("governance_context", "").removeprefix(given).lstrip("\n"))
        return inputs

    def _saw_inherited(self, text: str) -> None:
        if text and _open[-1] is self:
            self.inherited.append(text)


_open: list[Governance] = []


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


def _is_temporary(folder: Path) -> bool:
    return folder.is_absolute() and folder.resolve().is_relative_to(Path(tempfile.gettempdir()).resolve())
