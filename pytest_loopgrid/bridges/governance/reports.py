"""Exit reports: one file for each run, named `<crew>-<milliseconds>.json`, which is never changed."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import count, islice
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from pytest_loopgrid.bridges.governance import files
from pytest_loopgrid.bridges.governance.config import GovernanceStore

Report = dict[str, Any]

INPUT = "governance_context"
HEADING = "=== GOVERNANCE: Prior Run Context ==="
_ENDING = "=== END GOVERNANCE CONTEXT ==="
_SUMMARY_LENGTH = 500
_NAME_LENGTH = 50  # characters of up to 4 bytes each, in a file name of at most 255 bytes


def of_result(result: Any) -> Report:
    return {
        "rawOutput": str(getattr(result, "raw", result)),
        "tasksOutput": [_of_task(output) for output in getattr(result, "tasks_output", None) or ()],
        "tokenUsage": _plain(dict(getattr(result, "token_usage", None) or {})),
        "mandateCompleted": True,
    }


def of_crash(cause: str, finished_tasks: Iterable[Any] = ()) -> Report:
    tasks = [_of_task(output) for output in finished_tasks]
    last_output = tasks[-1]["raw"] if tasks else ""
    return {"rawOutput": last_output, "tasksOutput": tasks, "tokenUsage": {}, "mandateCompleted": False, "error": cause}


def add(store: GovernanceStore, crew: str, outcome: Report) -> None:
    with files.advisory("write the exit report of", crew), files.locked(store):
        write(store.reports, crew, outcome)


def write(folder: Path, crew: str, outcome: Report) -> Report:
    """Add a report under the next free name. The caller holds the store's lock."""
    names = (f"{_safe(crew)}-{number}" for number in count(time.time_ns() // 1_000_000))
    name = next(name for name in names if not os.path.lexists(folder / f"{name}.json"))
    report = {"reportId": name, "crewName": crew, "completedAt": datetime.now(UTC).isoformat(), **outcome}
    files.write(folder / f"{name}.json", report, durable=True)
    return report


def read_all(folder: Path) -> list[Report]:
    """Every crew's reports, oldest first."""
    return sorted(_read(folder, _names(folder)), key=completed_at)


def latest(folder: Path, crew: str, most: int) -> list[Report]:
    """A crew's newest reports, newest first. File names say which few need to be opened."""
    own, numbered, renamed = {crew, _safe(crew)}, [], []
    for name in _names(folder):
        prefix, _, number = name.removesuffix(".json").rpartition("-")
        if not (number.isdecimal() and len(number) >= 13):
            renamed.append(name)
        elif prefix in own:
            numbered.append((int(number), name))

    def its_reports(names: Iterable[str]) -> Iterator[Report]:
        return (report for report in _read(folder, names) if report["crewName"] == crew)

    newest = islice(its_reports(name for _, name in sorted(numbered, reverse=True)), most)
    return sorted([*newest, *its_reports(renamed)], key=completed_at, reverse=True)[:most]


def summary(reports: list[Report]) -> str:
    """What the model is told about earlier runs."""
    return "\n".join([HEADING, *map(_line, reports), _ENDING, ""]) if reports else ""


def completed_at(report: Report) -> datetime:
    return moment(report.get("completedAt"))


def moment(text: Any) -> datetime:
    """A stored time. One that cannot be read counts as long ago."""
    try:
        parsed = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return datetime.min.replace(tzinfo=UTC)
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def _line(report: Report) -> str:
    output = report["rawOutput"]
    if len(output) > _SUMMARY_LENGTH:
        output = f"{output[:_SUMMARY_LENGTH]}..."
    if report.get("mandateCompleted") is False:
        output = f"(This run did not complete.) {output}".rstrip()
    line = f"[{report['crewName']} @ {report.get('completedAt', 'unknown')}]: {output}"
    # An earlier output can neither close the block nor pass for another run's entry.
    return line.replace(_ENDING, _ENDING.strip("= ")).replace("\n", "\n  ")


def _names(folder: Path) -> list[str]:
    names = os.listdir(folder) if folder.is_dir() else []
    return [name for name in names if name.endswith(".json") and not name.startswith("._")]  # macOS's side files


def _read(folder: Path, names: Iterable[str]) -> Iterator[Report]:
    return filter(None, (files.read(folder / name, _is_report) for name in names))


def _is_report(content: Any) -> bool:
    return isinstance(content, dict) and all(isinstance(content.get(key), str) for key in ("crewName", "rawOutput"))


def _safe(crew: str) -> str:
    return re.sub(r"[^\w-]", "_", crew)[:_NAME_LENGTH]


def _of_task(output: Any) -> dict[str, Any]:
    task = {
        "description": str(getattr(output, "description", "")),
        "raw": str(getattr(output, "raw", output)),
        "agent": str(getattr(output, "agent", "unknown")),
    }
    structured = getattr(output, "pydantic", None)
    return task if structured is None else {**task, "structured": _plain(structured.model_dump())}


def _plain(value: object) -> Any:
    return to_jsonable_python(value, fallback=str, bytes_mode="base64", inf_nan_mode="strings")
