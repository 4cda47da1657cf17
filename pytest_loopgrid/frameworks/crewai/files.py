"""CrewAI writes a task's `output_file` and a crew's log into the project. Apps may read them until the test ends."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Any

from crewai import Task
from crewai.utilities.file_handler import FileHandler

from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.patching import patched


@contextmanager
def restored() -> Iterator[None]:
    save, log = private(Task, "_save_file"), private(FileHandler, "log")
    undo, noted, lock = ExitStack(), set[Path](), Lock()

    def note(name: str) -> None:
        path = Path(name).expanduser().resolve()
        with lock:
            if path not in noted and path.is_relative_to(Path.cwd()):
                if not noted:
                    _wait_for_other_workers(undo)
                noted.add(path)
                undo.enter_context(_put_back(path))

    def note_and_save(task: Task, *args: Any, **kwargs: Any) -> Any:
        if task.output_file:
            note(task.output_file)
        return save(task, *args, **kwargs)

    def note_and_log(handler: FileHandler, **entry: Any) -> Any:
        note(private(handler, "_path"))
        return log(handler, **entry)

    with undo, patched(Task, "_save_file", note_and_save), patched(FileHandler, "log", note_and_log):
        yield


@contextmanager
def _put_back(path: Path) -> Iterator[None]:
    content = path.read_bytes() if path.is_file() else None
    new_folders = [folder for folder in path.parents if not folder.exists()]
    try:
        yield
    finally:
        with suppress(OSError):  # the test has removed the folder, or put files of its own there
            if content is None:
                path.unlink(missing_ok=True)
            else:
                path.write_bytes(content)
            for folder in new_folders:
                folder.rmdir()


def _wait_for_other_workers(undo: ExitStack) -> None:
    """Under pytest-xdist, one worker would take another's output for the user's file."""
    if sys.platform != "win32" and "PYTEST_XDIST_WORKER" in os.environ:
        import fcntl

        project = os.open(os.curdir, os.O_RDONLY)
        undo.callback(os.close, project)
        fcntl.flock(project, fcntl.LOCK_EX)
