"""A call of a provider that runs in full, and meets the script on the wire."""

from collections.abc import Iterator
from contextlib import contextmanager

from pytest_loopgrid.frameworks.crewai.model.llm import LLMCall, OutOfScript
from pytest_loopgrid.isolation.environment import DUMMY_KEY
from pytest_loopgrid.runtime import errors
from pytest_loopgrid.standins.model import asking
from pytest_loopgrid.standins.model.wire.exchange import CAUSE

_PROVIDERS = {"crewai.llms.providers.openai.completion", "crewai.llms.providers.anthropic.completion"}


def is_wired(provider: type) -> bool:
    """Whether we speak its protocol. The OpenAI-compatible providers are built on OpenAI's."""
    return any(base.__module__ in _PROVIDERS for base in provider.__mro__)


@contextmanager
def wired(exchange: LLMCall) -> Iterator[None]:
    """Tell the wire what only CrewAI knows of the request."""
    if not (exchange.llm.api_key or exchange.model.recorder):
        exchange.llm.api_key = DUMMY_KEY
    try:
        with (
            asking.named(exchange.role),
            asking.setting(asking.continuing, True),
            asking.setting(asking.respelling, exchange.respelled),
        ):
            yield
    except Exception as error:
        if any(map(_is_unscripted, errors.chain(error))):
            raise OutOfScript("the scripted model has no answer") from error
        raise


def _is_unscripted(error: BaseException) -> bool:
    headers = getattr(getattr(error, "response", None), "headers", None)
    return bool(headers and headers.get(CAUSE) == "unscripted")
