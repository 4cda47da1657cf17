"""Where requests meets the router."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit

from pytest_loopgrid.runtime.http import router
from pytest_loopgrid.runtime.http.router import Forward, NoReply, Request
from pytest_loopgrid.runtime.patching import patched


@contextmanager
def intercepted(library: str) -> Iterator[None]:
    requests = sys.modules[library]
    real_send = requests.Session.send

    def send(session: Any, request: Any, **options: Any) -> Any:
        answer = router.answer(_read(request)) if isinstance(request.body, bytes | str | None) else None
        if not answer:
            return real_send(session, request, **options)
        if isinstance(answer, Forward):
            with answer.sending:
                response = real_send(session, request, **options)
            answer.received(response.status_code, response.content)
            return response
        if isinstance(answer, NoReply):
            if answer.timed_out:
                raise requests.ReadTimeout("Read timed out.", request=request)
            raise requests.ConnectionError("Connection aborted.", request=request)
        response = requests.Response()
        response.status_code, response.raw, response.encoding = answer.status, BytesIO(answer.content), "utf-8"
        response.request, response.url = request, request.url
        response.headers.update(answer.headers)
        return requests.hooks.dispatch_hook("response", request.hooks, response, **options)

    with patched(requests.Session, "send", send):
        yield


def _read(request: Any) -> Request:
    body = request.body.encode() if isinstance(request.body, str) else request.body or b""
    headers = {name.lower(): value for name, value in request.headers.items()}
    return Request(request.method, urlsplit(request.url).hostname or "", request.path_url, headers, body)
