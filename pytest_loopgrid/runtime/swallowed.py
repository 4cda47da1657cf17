"""Frameworks catch what the app's tools, hooks, listeners and middleware raise. The timeline still gets it."""

from collections.abc import Iterator
from contextlib import contextmanager

from pytest_loopgrid.runtime.errors import is_programming_error, passed_user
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


def record_slip(error: BaseException) -> None:
    """For a place that errors pass many times on their way out: add only a programming error, and only once."""
    if _timelines and is_programming_error(error, reached_test=False):
        recorded = (each.error for each in _timelines[-1].records if isinstance(each, Raised))
        if not any(each is error for each in recorded):
            record(error)
