"""Make CrewAI's own provider classes play the script, whenever their objects were built."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import wraps
from inspect import iscoroutinefunction
from logging import LogRecord, getLogger
from types import SimpleNamespace
from typing import Any

from crewai.llm import LLM
from crewai.llms.base_llm import BaseLLM
from crewai.utilities.converter import Converter

from pytest_loopgrid.frameworks.crewai.model.live import live
from pytest_loopgrid.frameworks.crewai.model.llm import LLMCall, ScriptedLLM, role_of
from pytest_loopgrid.frameworks.crewai.model.wired import is_wired, wired
from pytest_loopgrid.isolation.environment import DUMMY_KEY
from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.patching import once_imported, patched
from pytest_loopgrid.runtime.subclasses import patched_subclasses
from pytest_loopgrid.standins.model import asking, player

Method = Callable[..., Any]

# The wire cannot answer these. Building them needs their SDK, which may go looking for credentials on the network.
_OWN_SDK = {"azure", "azure_openai", "bedrock", "gemini", "google"}


@contextmanager
def intercepted() -> Iterator[None]:
    find_provider = private(LLM, "_get_native_provider")

    def find(provider: str) -> Any:
        return ScriptedLLM if provider in _OWN_SDK and not _is_recording() else find_provider(provider)

    with (
        buildable(),
        once_imported("crewai.llms.retry", _retrying_at_once),
        patched(LLM, "_get_native_provider", staticmethod(find)),
        _repairs_scripted(),
        patched_subclasses(BaseLLM, _changes),
    ):
        yield


def buildable() -> AbstractContextManager[None]:
    """CrewAI reports a missing SDK, key or endpoint as an ImportError. A script needs none of them."""
    build = LLM.__new__

    def new(cls: type[LLM], model: str, is_litellm: bool = False, **settings: Any) -> Any:
        if _is_recording():
            return build(cls, model, is_litellm, **settings)
        log = getLogger(LLM.__module__)
        log.addFilter(_is_no_call_for_litellm)
        try:
            for key in {}, {"api_key": DUMMY_KEY}:
                with suppress(ImportError):
                    return build(cls, model, is_litellm, **settings | key)
            return ScriptedLLM(model=model, **settings)
        finally:
            log.removeFilter(_is_no_call_for_litellm)

    return patched(LLM, "__new__", staticmethod(new))


def _retrying_at_once() -> AbstractContextManager[None]:
    """CrewAI pauses after a 429, with a `time.sleep` that it took at import and that a run may not be able to skip."""
    retry = sys.modules["crewai.llms.retry"]
    delay = private(retry, "get_retry_delay_seconds")
    return patched(retry, "get_retry_delay_seconds", lambda *a, **k: delay(*a, **k) if _is_recording() else 0)


def _is_no_call_for_litellm(record: LogRecord) -> bool:
    """In the log of a failed test, CrewAI's advice to install it would pass for the cause."""
    return "LiteLLM fallback" not in record.getMessage()


def _is_recording() -> bool:
    return bool(player.players and player.current().recorder)


def _changes(provider: type[BaseLLM]) -> dict[str, Method]:
    own = vars(provider)
    if provider is ScriptedLLM:
        return {}
    if not provider.__module__.startswith("crewai."):
        # The app's own class keeps its code, and meets the script in whichever model that code calls.
        return {name: _naming_the_agent(own[name]) for name in ("call", "acall") if name in own}
    wrap = _over_the_wire if is_wired(provider) else _scripted
    changes = {name: wrap(name, own[name]) for name in ("call", "acall") if name in own}
    changes["get_input_tokens_count"] = ScriptedLLM.get_input_tokens_count  # some providers ask their server
    if supports := own.get("supports_function_calling"):
        changes["supports_function_calling"] = lambda llm: not player.current().react and supports(llm)
    return changes


def _over_the_wire(name: str, real: Method) -> Method:
    def call(llm: BaseLLM, *args: Any, **kwargs: Any) -> Any:
        if (exchange := LLMCall(llm, *args, **kwargs)).off_script():
            return exchange.play()
        with wired(exchange):
            return real(llm, *args, **kwargs)

    async def acall(llm: BaseLLM, *args: Any, **kwargs: Any) -> Any:
        if (exchange := LLMCall(llm, *args, **kwargs)).off_script():
            return exchange.play(after_hooks=False)
        with wired(exchange):
            return await real(llm, *args, **kwargs)

    return wraps(real)(call if name == "call" else acall)


def _scripted(name: str, real: Method) -> Method:
    scripted = getattr(ScriptedLLM, name)

    def call(llm: BaseLLM, *args: Any, **kwargs: Any) -> Any:
        if not _is_recording() or LLMCall(llm, *args, **kwargs).off_script():
            return scripted(llm, *args, **kwargs)
        with live(LLMCall(llm, *args, **kwargs)) as turn:
            return turn.heard(real(llm, **turn.arguments))

    async def acall(llm: BaseLLM, *args: Any, **kwargs: Any) -> Any:
        if not _is_recording():
            return await scripted(llm, *args, **kwargs)
        with live(LLMCall(llm, *args, **kwargs)) as turn:
            return turn.heard(await real(llm, **turn.arguments))

    return call if name == "call" else acall


def _naming_the_agent(method: Method) -> Method:
    def call(*args: Any, **kwargs: Any) -> Any:
        with asking.named(role_of(kwargs.get("from_agent"))):
            return method(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        with asking.named(role_of(kwargs.get("from_agent"))):
            return await method(*args, **kwargs)

    return wraps(method)(acall if iscoroutinefunction(method) else call)


def _repairs_scripted() -> AbstractContextManager[None]:
    """To repair `output_json`, early versions build a client of their own from the model's name. Later ones call it."""
    if not (create := vars(Converter).get("_create_instructor")):
        return nullcontext()

    def instructor(converter: Converter) -> Any:
        return create(converter) if is_wired(type(converter.llm)) else _scripted_instructor(converter)

    return patched(Converter, "_create_instructor", instructor)


def _scripted_instructor(converter: Converter) -> Any:
    llm, shape, messages = converter.llm, converter.model, [{"role": "user", "content": converter.text}]

    def to_json() -> str:
        if _is_recording():
            repaired = llm.call(messages, response_model=shape)
        else:
            llm._invoke_before_llm_call_hooks(messages, None)
            repaired = LLMCall(llm, messages, response_model=shape).ask().text
        return (shape.model_validate_json(repaired) if isinstance(repaired, str) else repaired).model_dump_json(
            indent=2
        )

    return SimpleNamespace(to_json=to_json)
