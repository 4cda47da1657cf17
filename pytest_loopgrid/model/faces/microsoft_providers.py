"""Name the agent behind each request, and script the providers that do not speak OpenAI's protocol."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from pytest_loopgrid.frameworks import private
from pytest_loopgrid.model import stage
from pytest_loopgrid.model.faces.subclasses import patched_subclasses
from pytest_loopgrid.patching import patched


@contextmanager
def intercepted(framework: ModuleType) -> Iterator[None]:
    call_client = private(framework.RawAgent, "_call_chat_client")
    settle = private(framework.FunctionInvocationLayer, "_settle_dangling_service_function_calls")

    async def settle_off_script(*args: Any, **kwargs: Any) -> Any:
        """After a `MiddlewareFailure`, only the Responses client makes one more request, to close the open calls."""
        with stage.setting(stage.tidying, True):
            return await settle(*args, **kwargs)

    def call_client_by_name(agent: Any, context: Any, *, stream: bool) -> Any:
        response = call_client(agent, context, stream=stream)
        if stream:
            return response.with_pull_context_manager(partial(stage.asking, agent.name))
        return _asking(agent.name, response)

    with (
        patched(framework.RawAgent, "_call_chat_client", call_client_by_name),
        patched(framework.FunctionInvocationLayer, "_settle_dangling_service_function_calls", settle_off_script),
        patched_subclasses(framework.BaseChatClient, _changes),
    ):
        yield


async def _asking(agent: str | None, response: Awaitable[Any]) -> Any:
    with stage.asking(agent):
        return await response


def _changes(client: type) -> dict[str, object]:
    """OpenAI's clients, those built on them and the app's own keep their code, and meet the script on the wire."""
    packages = [base.__module__.partition(".")[0] for base in client.__mro__]
    is_other_provider = packages[0].startswith("agent_framework_") and "agent_framework_openai" not in packages
    return {"_inner_get_response": _play} if is_other_provider and "_inner_get_response" in vars(client) else {}


def _play(client: Any, *, messages: Any, options: Any, stream: bool = False, **kwargs: Any) -> Any:
    from pytest_loopgrid.model.faces.microsoft_client import play

    if (model := stage.current()).recorder:
        raise model.unscripted(f"{type(client).__name__} cannot be recorded: write its turns with model.script(...)")
    return play(client, model, messages, stream, options)
