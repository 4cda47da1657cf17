"""Each thread, pool job and task of a run has a place that follows from how it was started."""

import asyncio
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import Any
from weakref import WeakKeyDictionary

Path = tuple[int, ...]
"""(1, 3, 2) is the second strand started by the third strand that the first delivery started."""

_DEEPEST = 32
"""A timer that starts its own successor would go on for ever."""


@dataclass(eq=False, slots=True)
class Strand:
    path: Path
    _children: Iterator[int] = field(default_factory=lambda: count(1))

    def fork(self) -> "Strand":
        return Strand((*self.path[:_DEEPEST], next(self._children)))

    @property
    def rank(self) -> tuple[float, ...]:
        """What was started first goes first, and ahead of whoever started it."""
        return (*self.path, inf)


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.strand = Strand((0,))


_of_thread = _OfThread()
of_task: WeakKeyDictionary[asyncio.Task[Any], Strand] = WeakKeyDictionary()


def current() -> Strand:
    task = asyncio.current_task() if asyncio._get_running_loop() else None
    strand = of_task.get(task) if task else None
    return strand or _of_thread.strand


def adopt(strand: Strand) -> None:
    """From here on, this task or else this thread is that strand."""
    if asyncio._get_running_loop() and (task := asyncio.current_task()):
        of_task[task] = strand
    else:
        _of_thread.strand = strand


def side(path: Path, other: Path) -> Path:
    """The start of `path`, as far as the step at which it parts from `other`."""
    shared = next((place for place, (a, b) in enumerate(zip(path, other, strict=False)) if a != b), len(other))
    return path[: shared + 1]
