"""Which model is playing, and for whom. Faces look here at each request, since apps keep clients between tests."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_loopgrid.model.model import Model

models: list["Model"] = []
"""Those of the open harnesses, the innermost last."""

asker: ContextVar[str | None] = ContextVar("loopgrid_asker", default=None)
relaying: ContextVar[bool] = ContextVar("loopgrid_relaying", default=False)
"""Set while a face calls the real model and records the turn itself, so the wire has only to let it through."""


def current(own: "Model | None" = None) -> "Model":
    """The model to ask. A face that was made from one keeps to it until a later harness takes over."""
    if own and (own in models or not models):
        return own
    if not models:
        raise RuntimeError("this model plays a script, but no harness is open: use the loopgrid fixture")
    return models[-1]


@contextmanager
def asking(agent: str | None) -> Iterator[None]:
    """Name the agent for faces that cannot see it themselves."""
    token = asker.set(agent)
    try:
        yield
    finally:
        asker.reset(token)
