"""JSON files that several processes share."""

import json
import logging
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import portalocker

from pytest_loopgrid.bridges.governance.config import GovernanceStore

logger = logging.getLogger("crewai_governance")


def read(path: Path, is_sound: Callable[[Any], bool]) -> Any:
    """The file's content. None if it is gone or, with a warning, damaged."""
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError, RecursionError) as error:
        logger.warning("Skipping the damaged file %s: %s", path, error)
        return None
    if not is_sound(content):
        logger.warning("Skipping the damaged file %s: it lacks the expected fields", path)
        return None
    return content


def write(path: Path, content: object, *, durable: bool = False) -> None:
    """Readers see the whole file or none of it."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("w", encoding="ascii") as file:
            file.write(json.dumps(content, indent=2))
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(store: GovernanceStore) -> Iterator[None]:
    """Keep other threads and processes from changing the store."""
    store.runs.mkdir(parents=True, exist_ok=True)
    store.reports.mkdir(parents=True, exist_ok=True)
    with (store.runs / "store.lock").open("a") as file:
        portalocker.lock(file, portalocker.LockFlags.EXCLUSIVE)
        try:
            yield
        finally:
            portalocker.unlock(file)


def claim(path: Path) -> IO[str] | None:
    """Lock a file until it is closed or the process dies. None if someone else has it."""
    file = path.open("a")
    try:
        portalocker.lock(file, portalocker.LockFlags.EXCLUSIVE | portalocker.LockFlags.NON_BLOCKING)
    except portalocker.LockException:
        file.close()
        return None
    return file


@contextmanager
def advisory(action: str, crew: str) -> Iterator[None]:
    """A full or read-only disk must not cost the crew its run or its result."""
    try:
        yield
    except OSError as error:
        logger.warning("Could not %s %r: %s", action, crew, error)
