"""What a framework's adapter knows of a request, and the wire cannot see."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from pytest_loopgrid.standins.model.answer import Answer
from pytest_loopgrid.timeline import ModelRequest

T = TypeVar("T")

asker: ContextVar[str | None] = ContextVar("loopgrid_asker", default=None)
continuing: ContextVar[bool] = ContextVar("loopgrid_continuing", default=False)
"""Set where a request with no asker may be from the agent that began its conversation."""
respelling: ContextVar[Callable[[ModelRequest, Answer], Answer]] = ContextVar(
    "loopgrid_respelling", default=lambda request, answer: answer
)
"""Puts the names that the app declared into those that the framework showed to the model."""
relaying: ContextVar[bool] = ContextVar("loopgrid_relaying", default=False)
"""Set while an adapter calls the real model and records the turn itself, so the wire has only to let it through."""
tidying: ContextVar[bool] = ContextVar("loopgrid_tidying", default=False)
"""Set while a framework sends a request whose answer it throws away. That takes no turn."""


def named(agent: str | None) -> AbstractContextManager[None]:
    """Name the agent that asks."""
    return setting(asker, agent)


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
