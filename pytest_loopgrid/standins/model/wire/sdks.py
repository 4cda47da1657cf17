"""The makers' SDKs: mark the errors that a script injects, and make clients cheap to build and free of sign-ins."""

import os
import sys
from asyncio import sleep
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial, wraps
from inspect import iscoroutinefunction
from typing import Any

from pytest_loopgrid.isolation.environment import DUMMY_KEY
from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.patching import patched
from pytest_loopgrid.standins.model import player
from pytest_loopgrid.standins.model.wire.exchange import CAUSE
from pytest_loopgrid.standins.model.wire.route import ModelRoute


@contextmanager
def marking_errors(package: str, route: ModelRoute) -> Iterator[None]:
    """Put each error that a script injects on the timeline, as the SDK builds it."""
    sdk = sys.modules[package]
    with (
        _marking(sdk.APIStatusError, lambda error: error.response.headers.get(CAUSE) == "injected"),
        _marking(sdk.APIConnectionError, lambda error: error.request.content in route.unanswered),
    ):
        yield


@contextmanager
def openai_offline() -> Iterator[None]:
    openai = sys.modules["openai"]
    with (
        _signed_in(openai.OpenAI, "_refresh_api_key"),
        _signed_in(openai.AsyncOpenAI, "_refresh_api_key"),
        _signed_in(openai.AzureOpenAI, "_get_azure_ad_token"),
        _signed_in(openai.AsyncAzureOpenAI, "_get_azure_ad_token"),
        _deferring(openai.DefaultHttpxClient),
        _deferring(openai.DefaultAsyncHttpxClient),
    ):
        yield


@contextmanager
def anthropic_offline() -> Iterator[None]:
    anthropic = sys.modules["anthropic"]
    with _given_a_transport(anthropic.DefaultHttpxClient), _given_a_transport(anthropic.DefaultAsyncHttpxClient):
        yield


def _given_a_transport(client_class: Any) -> AbstractContextManager[None]:
    """Anthropic's HTTP client builds its transports at once unless it is given one."""
    build = client_class.__init__

    def own_transport(settings: dict[str, Any]) -> Any:
        build(client := client_class.__new__(client_class), **settings)
        return private(client, "_transport_for_url")(client.base_url)

    def build_lightly(client: Any, **settings: Any) -> None:
        deferred = {"transport": _DeferredTransport(partial(own_transport, settings))} if "base_url" in settings else {}
        build(client, **{**deferred, **settings})

    return patched(client_class, "__init__", build_lightly)


def _marking(error_class: Any, is_injected: Callable[[Any], bool]) -> AbstractContextManager[None]:
    build = error_class.__init__

    @wraps(build)
    def build_and_mark(error: Exception, *args: Any, **kwargs: Any) -> None:
        build(error, *args, **kwargs)
        with suppress(AttributeError, RuntimeError, TypeError):  # an upload, or an error that a test made from mocks
            if is_injected(error):
                player.current().injected(error)

    return patched(error_class, "__init__", build_and_mark)


def _signed_in(client_class: type, name: str) -> AbstractContextManager[None]:
    """A token provider, such as an Azure credential, would run `az` or call a sign-in service before each request."""
    sign_in = private(client_class, name)

    def token(client: Any, *args: Any, **kwargs: Any) -> Any:
        if player.current().recorder:
            return sign_in(client, *args, **kwargs)
        client.api_key = client.api_key or DUMMY_KEY
        return sleep(0, DUMMY_KEY) if iscoroutinefunction(sign_in) else DUMMY_KEY

    return patched(client_class, name, token)


@contextmanager
def _deferring(client_class: type) -> Iterator[None]:
    build, find_proxies = private(client_class, "_init_transport"), private(client_class, "_get_proxy_map")

    def defer(client: Any, *args: Any, **settings: Any) -> Any:
        return settings.get("transport") or _DeferredTransport(partial(build, client, *args, **settings))

    def proxies(client: Any, proxy: object, *args: Any) -> Any:
        # httpx would read the whole environment twice to reach the same answer.
        return {} if proxy is None and os.environ.get("no_proxy") == "*" else find_proxies(client, proxy, *args)

    with patched(client_class, "_init_transport", defer), patched(client_class, "_get_proxy_map", proxies):
        yield


class _DeferredTransport:
    """The real transport, built with its real settings when first needed. Loading TLS roots costs more than a test."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._build = build

    @cached_property
    def _real(self) -> Any:
        return self._build()

    def __getattr__(self, name: str) -> Any:
        if name in ("_build", "_real"):
            raise AttributeError(name)
        return getattr(self._real, name)

    def close(self) -> None:
        if "_real" in vars(self):
            self._real.close()

    async def aclose(self) -> None:
        if "_real" in vars(self):
            await self._real.aclose()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()
