"""A process that dies lets go of its SQLite transactions, and a frozen attempt must do the same."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pytest_loopgrid.runtime import work
from pytest_loopgrid.runtime.patching import patched
from pytest_loopgrid.runtime.work import Work


class Connections:
    def __init__(self) -> None:
        self._opened: dict[Work, list[sqlite3.Connection]] = defaultdict(list)

    @contextmanager
    def watched(self) -> Iterator[None]:
        real = sqlite3.connect

        def connect(*args: Any, **kwargs: Any) -> Any:
            self._opened[work.current()].append(connection := real(*args, **kwargs))
            return connection

        with patched(sqlite3, "connect", connect), patched(sqlite3.dbapi2, "connect", connect):
            yield

    def roll_back(self, opener: Work) -> None:
        for connection in self._opened[opener]:
            with suppress(sqlite3.Error):  # it is closed, or only another thread may use it
                connection.rollback()


def is_thread_bound(error: BaseException) -> bool:
    return isinstance(error, sqlite3.ProgrammingError) and "same thread" in str(error)
