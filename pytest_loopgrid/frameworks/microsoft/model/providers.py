"""Name the agent behind each request, and script the providers whose protocol the wire does not speak."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import agent_framework as framework

from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.patching import patched
from pytest_loopgrid.runtime.subclasses import patched_subclasses
from pytest_loopgrid.standins.model import asking, player


@contextmanager
def intercepted() -> Iterator[None]:
    call_client = private(framework.RawAgent, "_call_chat_client")

    def call_client_by_name(agent: Any, context: Any, *, stream: bool) -> Any:
        response = call_client(agent, context, stream=stream)
        if stream:
            return response.with_pull_context_manager(partial(asking.named, agent.name))
        return _asking(agent.name, response)

    with (
        patched(framework.RawAgent, "_call_chat_client", call_client_by_name),
        _settling_off_script(),
        patched_subclasses(framework.BaseChatClient, _changes),
    ):
        yield


@contextmanager
def _settling_off_script() -> Iterator[None]:
    """When a run stops early, the Responses client makes one more request, to close the open calls."""

    def off_script(settle: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        async def tidy(*args: Any, **kwargs: Any) -> Any:
            with asking.setting(asking.tidying, True):
                return await settle(*args, **kwargs)

        return tidy

    layer = framework.FunctionInvocationLayer
    with ExitStack() as stack:
        for name in [each for each in vars(layer) if each.startswith("_settle_")] or ["_settle_service_results"]:
            stack.enter_context(patched(layer, name, off_script(private(layer, name))))
        yield


async def _asking(agent: str | None, response: Awaitable[Any]) -> Any:
    with asking.named(agent):
        return await response


def _changes(client: type) -> dict[str, object]:
    """OpenAI's clients, those built on them and the app's own keep their code, and meet the script on the wire."""
    packages = [base.__module__.partition(".")[0] for base in client.__mro__]
    is_other_provider = packages[0].startswith("agent_framework_") and "agent_framework_openai" not in packages
    real = vars(client).get("_inner_get_response")
    return {"_inner_get_response": _scripted(real)} if is_other_provider and real else {}


def _scripted(real: Callable[..., Any]) -> Callable[..., Any]:
    def respond(client: Any, *, messages: Any, options: Any, stream: bool = False, **kwargs: Any) -> Any:
        from pytest_loopgrid.frameworks.microsoft.model.client import play

        # The SDK's clients for Bedrock, Vertex and Foundry, which are in anthropic.lib, sign in first.
        if type(getattr(client, "anthropic_client", None)).__module__ == "anthropic":
            return real(client, messages=messages, options=options, stream=stream, **kwargs)
        if (model := player.current()).recorder:
            raise model.unscripted(
                f"{type(client).__name__} cannot be recorded: write its turns with model.script(...)"
            )
        return play(client, model, messages, stream, options)

    return respond
