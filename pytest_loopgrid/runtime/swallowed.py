"""Frameworks catch what the app's tools, hooks, listeners and middleware raise. The timeline still gets it."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from pytest_loopgrid.runtime.user_code import is_users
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
    if _timelines and any(is_the_apps(frame) for frame, _ in traceback.walk_tb(error.__traceback__)):
        _timelines[-1].add(Raised(error))


def is_the_apps(frame: FrameType) -> bool:
    return is_users(frame.f_code.co_filename)
