"""The providers' protocols over HTTP: turn a request into a `ModelRequest`, and the model's answer back."""

from collections.abc import Iterator
from contextlib import contextmanager

from pytest_loopgrid.runtime.http import routed
from pytest_loopgrid.runtime.patching import once_imported
from pytest_loopgrid.standins.model.wire import openai_sdk
from pytest_loopgrid.standins.model.wire.exchange import ModelRoute


@contextmanager
def intercepting() -> Iterator[None]:
    route = ModelRoute()
    with routed(route), once_imported("openai", lambda: openai_sdk.intercepted(route)):
        yield
