"""Frameworks catch what the app's tools, hooks, listeners and middleware raise. The timeline still gets it."""

from collections.abc import Iterator
from contextlib import contextmanager

from pytest_loopgrid.runtime.errors import passed_user
from pytest_loopgrid.timeline import Raised, Timeline

_timelines: list[Timeline] = []


@contextmanager
def recorded_on(timeline: Timeline) -> Iterator[None]:
    _timelines.append(timeline)
    try:
        yield
    finally:
        _timelines.remove(timeline)


def record(error: BaseException) -> None:
    """Add an error to the timeline, unless it is the framework's own, as when a model's arguments do not fit."""
    if _timelines and passed_user(error):
        _timelines[-1].add(Raised(error))
