"""CrewAI commits each task's output to an SQLite file, for `crew.replay`. The same SQL runs here, in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from threading import Lock
from types import SimpleNamespace
from typing import Any

from crewai.memory.storage import kickoff_task_outputs_storage as task_outputs

from pytest_loopgrid.isolation import scratch
from pytest_loopgrid.runtime.wrapping import replaced


@contextmanager
def task_outputs_in_memory() -> Iterator[None]:
    folder, schema = _file_on_disk()
    uri = f"file:/{scratch.fresh('task-outputs').name}?vfs=memdb"
    lock, created = Lock(), False

    def connect(path: str, **options: Any) -> Any:
        nonlocal created
        with lock:
            if not created:  # this connection keeps the database alive until the block ends
                keeper = sqlite3.connect(uri, uri=True, check_same_thread=False)
                stack.enter_context(closing(keeper)).executescript(schema)
                created = True
        return sqlite3.connect(uri, uri=True, **options)

    with ExitStack() as stack:
        stack.enter_context(replaced(task_outputs, "sqlite3", SimpleNamespace(connect=connect, Error=sqlite3.Error)))
        stack.enter_context(replaced(task_outputs, "db_storage_path", lambda: folder))
        yield


@cache
def _file_on_disk() -> tuple[str, str]:
    """The folder of a real database, for a crew that is built in the block and runs after it, and its schema."""
    folder = str(scratch.shared("task-outputs"))
    with replaced(task_outputs, "db_storage_path", lambda: folder):
        path = task_outputs.KickoffTaskOutputsSQLiteStorage().db_path
    with closing(sqlite3.connect(path)) as database:
        return folder, ";".join(sql for (sql,) in database.execute("SELECT sql FROM sqlite_master") if sql)
