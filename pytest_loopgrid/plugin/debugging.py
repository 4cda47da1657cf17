"""For `--pdb`. A finding comes after the run, so the app's frames are copied at each step in case that is the one."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, TracebackType
from typing import Any, NamedTuple

from pytest_loopgrid.report.failure import failing_run, gravest
from pytest_loopgrid.results import Outcome
from pytest_loopgrid.runtime.patching import patched
from pytest_loopgrid.runtime.user_code import is_users
from pytest_loopgrid.timeline import Log, Record


class _Frame(NamedTuple):
    code: CodeType
    line: int
    globals: dict[str, Any]
    locals: dict[str, Any]


class Stacks:
    def __init__(self) -> None:
        self._frames: dict[int, tuple[Record, list[_Frame]]] = {}
        """By the record's identity, innermost first."""

    @contextmanager
    def kept(self) -> Iterator[None]:
        real = Log.add

        def add(log: Log, record: Record, *args: Any, **kwargs: Any) -> int:
            stack = ((frame, line) for frame, line in traceback.walk_stack(None) if is_users(frame.f_code.co_filename))
            frames = [_Frame(frame.f_code, line, frame.f_globals, dict(frame.f_locals)) for frame, line in stack]
            self._frames[id(record)] = record, frames
            return real(log, record, *args, **kwargs)

        with patched(Log, "add", add):
            yield

    def of_failure(self, outcome: Outcome) -> TracebackType | None:
        """Where the app crashed, or else the call that the gravest finding points at."""
        if crash := next((run.crash() for run in outcome.crashed), None):
            return crash.__traceback__
        finding, run = gravest(outcome), failing_run(outcome)
        if not finding:
            return None
        record = (run.auditor if run else outcome.auditor).log.records[finding.step]
        inner = None
        for frame in self._frames.get(id(record), (record, []))[1]:
            inner = _revived(frame, inner)
        return inner


def _revived(frame: _Frame, inner: TracebackType | None) -> TracebackType:
    """Python cannot build a frame but by running code, so this runs one line under the frame's name and variables."""
    code = compile("\n" * (frame.line - 1) + "1 / 0", frame.code.co_filename, "exec")
    try:
        exec(code.replace(co_name=frame.code.co_name), frame.globals, frame.locals)
    except ZeroDivisionError as error:
        entry = error.__traceback__ and error.__traceback__.tb_next
    assert entry
    entry.tb_next = inner
    return entry
