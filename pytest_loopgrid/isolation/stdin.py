"""Nobody sits at the keyboard during a test, so reading it is recorded and fails at once."""

import getpass
import io
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NoReturn

from pytest_loopgrid.runtime.patching import once_imported, patched
from pytest_loopgrid.timeline import Alarm, Timeline

_MESSAGE = (
    "the app read standard input, where nobody can answer. "
    "The reviewer answers input(), and reviewer.replace() stands in for any other function that asks."
)


@contextmanager
def closed(timeline: Timeline) -> Iterator[None]:
    stdin = _Unattended(timeline)
    with (
        patched(sys, "stdin", stdin),
        patched(getpass, "getpass", stdin.refuse),  # it opens the terminal itself
        once_imported("pdb", stdin.open_to_the_debugger),
    ):
        yield


class _Unattended(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._real = sys.stdin

    @property
    def buffer(self) -> "_Unattended":
        return self

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1, /) -> str:
        self.refuse()

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        self.refuse()

    def open_to_the_debugger(self) -> AbstractContextManager[None]:
        debugger = sys.modules["pdb"].Pdb
        prompt = debugger.cmdloop

        def cmdloop(*args: Any, **kwargs: Any) -> Any:
            with patched(sys, "stdin", self._real) if sys.stdin is self else nullcontext():
                return prompt(*args, **kwargs)

        return patched(debugger, "cmdloop", cmdloop)

    def refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        __tracebackhide__ = True
        self._timeline.add(Alarm("unscripted", _MESSAGE))
        raise EOFError(f"pytest-loopgrid: {_MESSAGE}")
