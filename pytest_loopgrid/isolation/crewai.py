"""CrewAI's process-wide state."""

from collections.abc import Iterator
from contextlib import contextmanager

from crewai.events import crewai_event_bus as bus


@contextmanager
def isolated() -> Iterator[None]:
    yield


def flush() -> None:
    bus.flush()
