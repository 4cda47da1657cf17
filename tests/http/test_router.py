import asyncio

import httpx
import pytest
import requests

from pytest_loopgrid.runtime.http import NoReply, Response, routed

URL = "http://127.0.0.1:0/pay?x=1"


async def async_post(url, **options):
    async with httpx.AsyncClient() as client:
        return await client.post(url, **options)


LIBRARIES = {
    "httpx": (httpx.post, httpx.RemoteProtocolError, httpx.ReadTimeout),
    "async": (lambda *a, **k: asyncio.run(async_post(*a, **k)), httpx.RemoteProtocolError, httpx.ReadTimeout),
    "requests": (requests.post, requests.ConnectionError, requests.ReadTimeout),
}


class Answering:
    def __init__(self, answer):
        self.given, self.requests = answer, []

    def may_answer(self, method, host, path):
        return path == "/pay"

    def answer(self, request):
        self.requests.append(request)
        return self.given


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_latest_willing_route_answers(library):
    post = LIBRARIES[library][0]
    with routed(Answering(Response(500, b""))), routed(Answering(Response(201, b"1"))), routed(last := Answering(None)):
        response = post(URL, data={"a": "b"}, headers={"X-Key": "k"})
    assert (response.status_code, response.json()) == (201, 1)
    [request] = last.requests
    assert (request.target, request.body, request.headers["x-key"]) == ("/pay?x=1", b"a=b", "k")


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("timed_out", [False, True])
def test_no_reply_is_the_librarys_own_error(library, timed_out):
    post, *errors = LIBRARIES[library]
    with routed(Answering(NoReply(timed_out))), pytest.raises(errors[timed_out]):
        post(URL)
