"""Make CrewAI's own provider classes play the script, whenever their objects were built."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from types import ModuleType, SimpleNamespace
from typing import Any

from crewai.llm import LLM
from crewai.llms.base_llm import BaseLLM
from crewai.utilities.converter import Converter

from pytest_loopgrid.frameworks import private
from pytest_loopgrid.model import stage
from pytest_loopgrid.model.faces.crewai_llm import Exchange, ScriptedLLM
from pytest_loopgrid.patching import patched

# Building these needs the provider's SDK, which may go looking for credentials on the network.
_OWN_SDK = {"anthropic", "azure", "azure_openai", "bedrock", "claude", "gemini", "google", "snowflake"}


@contextmanager
def intercepted(crewai: ModuleType) -> Iterator[None]:
    private(Converter, "_create_instructor")
    with ExitStack() as stack:
        adopt = partial(_adopt, stack)
        for provider in set(_subclasses(BaseLLM)):
            adopt(provider)
        stack.enter_context(patched(BaseLLM, "__pydantic_init_subclass__", classmethod(lambda new, **_: adopt(new))))
        stack.enter_context(patched(Converter, "_create_instructor", _instructor))
        stack.enter_context(_standing_in())
        yield


@contextmanager
def _standing_in() -> Iterator[None]:
    """Let any model string be built, without its provider's SDK or key."""
    build, find_provider = LLM.__new__, private(LLM, "_get_native_provider")

    def new(cls: type[LLM], model: str, is_litellm: bool = False, **settings: Any) -> Any:
        try:
            return build(cls, model, is_litellm, **settings)
        except ImportError:
            return ScriptedLLM(model=model, **settings)

    def find(provider: str) -> Any:
        return ScriptedLLM if provider in _OWN_SDK else find_provider(provider)

    with patched(LLM, "__new__", staticmethod(new)), patched(LLM, "_get_native_provider", staticmethod(find)):
        yield


def _adopt(stack: ExitStack, provider: type[BaseLLM]) -> None:
    own = vars(provider)
    if provider is ScriptedLLM:
        return
    if provider.__module__.startswith("crewai."):
        changes = {name: vars(ScriptedLLM)[name] for name in ("call", "acall", "get_input_tokens_count")}
        if "supports_function_calling" in own:
            changes["supports_function_calling"] = _unless_react(own["supports_function_calling"])
    else:  # the app's own class keeps its code, and meets the script in whichever model it calls
        changes = {name: _naming_the_agent(own[name]) for name in ("call", "acall") if name in own}
    for name, value in changes.items():
        stack.enter_context(patched(provider, name, value))


def _unless_react(supports: Callable[[BaseLLM], bool]) -> Callable[[BaseLLM], bool]:
    return lambda llm: not stage.current().react and supports(llm)


def _naming_the_agent(method: Callable[..., Any]) -> Callable[..., Any]:
    def asking(kwargs: dict[str, Any]) -> Any:
        agent = kwargs.get("from_agent")
        return stage.asking(agent.role.strip() if agent else stage.asker.get())

    def call(*args: Any, **kwargs: Any) -> Any:
        with asking(kwargs):
            return method(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        with asking(kwargs):
            return await method(*args, **kwargs)

    return wraps(method)(acall if inspect.iscoroutinefunction(method) else call)


def _instructor(converter: Converter) -> Any:
    """The repair of `output_json` would build a client of its own, past the agent's model and its events."""

    def to_json() -> str:
        exchange = Exchange(
            converter.llm, [{"role": "user", "content": converter.text}], response_model=converter.model
        )
        converter.llm._invoke_before_llm_call_hooks(exchange.messages, None)
        return converter.model.model_validate_json(exchange.ask().text).model_dump_json(indent=2)

    return SimpleNamespace(to_json=to_json)


def _subclasses(base: type[BaseLLM]) -> Iterator[type[BaseLLM]]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
