"""The providers' protocols over HTTP: turn a request into a `ModelRequest`, and the model's answer back."""

from collections.abc import Iterator
from contextlib import contextmanager

from pytest_loopgrid.runtime.http import routed
from pytest_loopgrid.runtime.patching import once_imported
from pytest_loopgrid.standins.model.wire import extra_body, sdks
from pytest_loopgrid.standins.model.wire.route import ModelRoute


@contextmanager
def intercepting() -> Iterator[None]:
    route = ModelRoute()
    with (
        routed(route),
        extra_body.used(),
        once_imported("openai", sdks.openai_offline),
        once_imported("openai", lambda: sdks.marking_errors("openai", route)),
        once_imported("anthropic", sdks.anthropic_offline),
        once_imported("anthropic", lambda: sdks.marking_errors("anthropic", route)),
    ):
        yield
