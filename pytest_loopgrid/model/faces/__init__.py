"""The faces turn a framework's request into a `ModelRequest`, and the model's answer back. Each loads on first use."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from pytest_loopgrid.model import stage
from pytest_loopgrid.patching import once_imported

if TYPE_CHECKING:
    from pytest_loopgrid.model.model import Model

_SEAMS = {
    "crewai": "crewai_providers",
    "agent_framework": "microsoft_providers",
    "openai": "openai_sdk",
    "httpx": "httpx_clients",
    "httpx2": "httpx_clients",
    "requests": "requests_sessions",
}
_patches = ExitStack()


@contextmanager
def intercepting(model: "Model") -> Iterator[None]:
    """Put the model on the stage. The patches are the same for any model, so harnesses that overlap share them."""
    stage.models.append(model)
    try:
        if len(stage.models) == 1:
            for library in _SEAMS:
                _patches.enter_context(once_imported(library, partial(_intercept, library)))
        yield
    finally:
        stage.models.remove(model)
        if not stage.models:
            _patches.close()


def buildable() -> AbstractContextManager[None]:
    """Let an app's import build a CrewAI model whose SDK is not installed. It answers only while a harness is open."""
    return once_imported("crewai", lambda: import_module(f"{__name__}.crewai_providers").buildable())


def _intercept(library: str) -> AbstractContextManager[None]:
    seam = import_module(f"{__name__}.{_SEAMS[library]}")
    change: AbstractContextManager[None] = seam.intercepted(import_module(library))
    return change
