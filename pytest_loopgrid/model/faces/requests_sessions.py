"""Where requests meets the wire face. CrewAI's guide to a custom LLM posts with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from pytest_loopgrid.model import stage
from pytest_loopgrid.model.faces.wire import Exchange, may_ask_a_model
from pytest_loopgrid.patching import patched


@contextmanager
def intercepted(requests: ModuleType) -> Iterator[None]:
    real_send = requests.Session.send

    def send(session: Any, request: Any, **options: Any) -> Any:
        if not (exchange := _exchange(request)):
            return real_send(session, request, **options)
        if exchange.is_live:
            with exchange.reaching(request.headers):
                response = real_send(session, request, **options)
            exchange.record(response.status_code, response.content)
            return response
        sent, response = exchange.answer(), requests.Response()
        response.status_code, response.raw, response.encoding = sent.status, BytesIO(sent.content), "utf-8"
        response.request, response.url = request, request.url
        response.headers.update(sent.headers)
        return requests.hooks.dispatch_hook("response", request.hooks, response, **options)

    with patched(requests.Session, "send", send):
        yield


def _exchange(request: Any) -> Exchange | None:
    url = urlsplit(request.url)
    if stage.models and may_ask_a_model(request.method, url.path) and isinstance(request.body, bytes | str):
        return Exchange.read(url.hostname or "", url.path, request.body)
    return None
