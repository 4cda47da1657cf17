"""Which crews are running now.

Each run has a file of its own and holds a lock beside it. The system frees the lock when the process dies, however
that happens. The list of active crews is kept in step, for processes that use the published package.
"""

import re
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO, Any

from pytest_loopgrid.bridges.governance import files, reports
from pytest_loopgrid.bridges.governance.config import GovernanceStore

Entry = dict[str, Any]
Overlap = dict[str, str]

_COMMON_WORDS = {"a", "an", "and", "for", "in", "is", "of", "on", "or", "the", "to"}
_WORDS_THAT_OVERLAP = 3
_PUBLISHED_RUN_LASTS = timedelta(hours=1)
"""The published package leaves no sign of life, and never removes a run that crashed."""

open_runs: list["CrewRun"] = []


class CrewRun:
    """One kickoff of a crew. It counts as active from now until it is released."""

    def __init__(self, crew: str, mandate: str, store: GovernanceStore) -> None:
        self.crew, self.store = crew, store
        self.is_followed = False
        """Whether CrewAI will tell us how it ends."""
        self.is_reported = False
        run_id = uuid.uuid4().hex
        entry = {"crewName": crew, "mandate": mandate, "startedAt": datetime.now(UTC).isoformat(), "runId": run_id}
        self._file = store.runs / f"{run_id}.json"
        with files.locked(store):
            self._lock: IO[str] | None = files.claim(self._file.with_suffix(".lock"))
            files.write(self._file, entry)
            self.others = [other for other in _refresh(store) if other.get("runId") != run_id]
        open_runs.append(self)

    @property
    def is_open(self) -> bool:
        return self._lock is not None

    def release(self, outcome: reports.Report | None = None) -> None:
        """Stop counting as active. The outcome, if given, becomes the run's report, unless it had ended already."""
        try:
            open_runs.remove(self)
        except ValueError:
            return
        lock, self._lock = self._lock, None
        assert lock
        with lock, files.locked(self.store):
            if outcome:
                reports.write(self.store.reports, self.crew, outcome)
            _remove(self._file, lock)
            _refresh(self.store)


def active(store: GovernanceStore) -> list[Entry]:
    with files.locked(store):
        return _refresh(store)


def overlaps(crew: str, mandate: str, others: list[Entry]) -> list[Overlap]:
    """The active runs of the same crew, with the same mandate, or with three words of it in common."""
    found, words = [], _words(mandate)
    for other in others:
        theirs = _words(other["mandate"])
        common = words & theirs
        if other["crewName"] == crew or len(common) >= _WORDS_THAT_OVERLAP or (words and words == theirs):
            terms = ", ".join(sorted(common))
            found.append({"crewName": other["crewName"], "mandate": other["mandate"], "commonTerms": terms})
    return found


def _words(mandate: str) -> set[str]:
    return set(re.findall(r"\w+", mandate.casefold())) - _COMMON_WORDS


def _refresh(store: GovernanceStore) -> list[Entry]:
    """Report the runs whose process has died, update the list of active crews, and return those still running."""
    running = []
    for path in store.runs.glob("*.json"):
        if (entry := files.read(path, _is_entry)) is None:
            continue
        if lock := files.claim(path.with_suffix(".lock")):
            with lock:
                reports.write(store.reports, entry["crewName"], reports.of_crash("its process ended during the run"))
                _remove(path, lock)
        else:
            running.append(entry)
    running.sort(key=lambda entry: reports.moment(entry.get("startedAt")))

    listed = files.read(store.active_crews, _is_list_of_entries) if store.active_crews.exists() else []
    if listed is None:
        return running
    published = [entry for entry in listed if "runId" not in entry]
    files.write(store.active_crews, published + running)
    since = datetime.now(UTC) - _PUBLISHED_RUN_LASTS
    return [entry for entry in published if reports.moment(entry.get("startedAt")) > since] + running


def _remove(path: Path, lock: IO[str]) -> None:
    path.unlink(missing_ok=True)
    lock.close()
    path.with_suffix(".lock").unlink(missing_ok=True)


def _is_entry(content: Any) -> bool:
    return isinstance(content, dict) and all(isinstance(content.get(key), str) for key in ("crewName", "mandate"))


def _is_list_of_entries(content: Any) -> bool:
    return isinstance(content, list) and all(map(_is_entry, content))
