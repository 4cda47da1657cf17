"""A test's own governance folder, and what happened in it, for our hooks and for `crewai-governance` alike."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from pytest_loopgrid.isolation import scratch
from pytest_loopgrid.runtime.adapters import on_every_adapter
from pytest_loopgrid.standins import Branch, StandIn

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
        from pytest_loopgrid.bridges.governance.config import GovernanceStore

        store = GovernanceStore(self.folder / _REPORTS, self.folder / _ACTIVE_CREWS)
        with files.locked(store):
            return reports.write(store.reports, crew, {**reports.of_result(output), "mandateCompleted": completed})

    def intercepting(self) -> AbstractContextManager[None]:
        return on_every_adapter(lambda adapter: adapter.governed(self))

    @contextmanager
    def branch(self, branch: Branch) -> Iterator[None]:
        saved = self._saved()
        trunk = dict(vars(self))
        self.overlaps, self.inherited = [*self.overlaps], [*self.inherited]
        self._stores, self._tests_own = [*self._stores], [*self._tests_own]
        try:
            with self.intercepting():  # anew, to end the runs that the branch leaves open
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

    def reports_path(self, storage: Path, configured: Path) -> Path:
        """Where a crew that is configured to use this folder keeps its reports."""
        if not _is_temporary(storage):
            return self._stand_in_for(storage) / _REPORTS
        if configured not in self._tests_own:
            self._tests_own.append(configured)
        return configured

    def active_crews_path(self, storage: Path, configured: Path) -> Path:
        return configured if _is_temporary(storage) else self._stand_in_for(storage) / _ACTIVE_CREWS

    def warned_of(self, overlaps: list[dict[str, str]]) -> None:
        self.overlaps += overlaps

    def handed_on(self, text: str) -> None:
        if text:
            self.inherited.append(text)

    def _stand_in_for(self, storage: Path) -> Path:
        if storage not in self._stores:
            self._stores.append(storage)
        return self._stand_in(self._stores.index(storage))

    def _stand_in(self, number: int) -> Path:
        self._root = self._root or scratch.fresh("governance")
        folder = self._root / f"store-{number + 1}"
        (folder / _REPORTS).mkdir(parents=True, exist_ok=True)
        return folder


def _is_temporary(folder: Path) -> bool:
    """Such as `tmp_path`, where the test will look for itself."""
    return folder.is_absolute() and folder.resolve().is_relative_to(Path(tempfile.gettempdir()).resolve())
