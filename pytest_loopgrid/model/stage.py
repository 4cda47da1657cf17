"""Which model is playing, and for whom. Faces look here at each request, since apps keep clients between tests."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from pytest_loopgrid.model.model import Model

T = TypeVar("T")

models: list["Model"] = []
"""Those of the open harnesses, the innermost last."""

asker: ContextVar[str | None] = ContextVar("loopgrid_asker", default=None)
relaying: ContextVar[bool] = ContextVar("loopgrid_relaying", default=False)
"""Set while a face calls the real model and records the turn itself, so the wire has only to let it through."""
tidying: ContextVar[bool] = ContextVar("loopgrid_tidying", default=False)
"""Set while a framework sends a request whose answer it throws away. That takes no turn."""


def current(own: "Model | None" = None) -> "Model":
    """The model to ask. A face that was made from one keeps to it until a later harness takes over."""
    if own and (own in models or not models):
        return own
    if not models:
        raise RuntimeError("this model plays a script, but no harness is open: use the loopgrid fixture")
    return models[-1]


def asking(agent: str | None) -> AbstractContextManager[None]:
    """Name the agent for faces that cannot see it themselves."""
    return setting(asker, agent)


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
