"""Name the Microsoft agent behind each model request, which its chat client is never told."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from pytest_loopgrid.frameworks import private
from pytest_loopgrid.model import stage
from pytest_loopgrid.patching import patched


@contextmanager
def intercepted(framework: ModuleType) -> Iterator[None]:
    call_client = private(framework.RawAgent, "_call_chat_client")

    def call_client_by_name(agent: Any, context: Any, *, stream: bool) -> Any:
        response = call_client(agent, context, stream=stream)
        if stream:
            return response.with_pull_context_manager(partial(stage.asking, agent.name))
        return _asking(agent.name, response)

    with patched(framework.RawAgent, "_call_chat_client", call_client_by_name):
        yield


async def _asking(agent: str | None, response: Awaitable[Any]) -> Any:
    with stage.asking(agent):
        return await response
