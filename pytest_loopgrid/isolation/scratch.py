"""Temporary folders that last until the process ends, since what an app builds at import keeps their paths."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from itertools import count
from pathlib import Path

_numbers = count(1)


@cache
def shared(name: str) -> Path:
    """A folder that all tests of this process share."""
    folder = _root() / name
    folder.mkdir(exist_ok=True)
    return folder


def fresh(name: str) -> Path:
    """A path that no other test has had. Whoever needs the folder creates it."""
    return _root() / f"{name}-{os.getpid()}-{next(_numbers)}"


@cache
def _root() -> Path:
    root = Path(tempfile.mkdtemp(prefix="loopgrid-"))
    owner = os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # a forked child inherits this hook
            shutil.rmtree(root, ignore_errors=True)

    return root
