"""The harness beside other plugins that patch sockets, HTTP or the event loop."""

import pytest

SUITE = """
import socket
import httpx, pytest
from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient

UNPATCHED = socket.getaddrinfo

async def ask(loopgrid):
    loopgrid.model.script("Done.")
    client = OpenAIChatCompletionClient(base_url="http://127.0.0.1:0/v1")
    assert (await Agent(client).run("Go")).text == "Done."

@pytest.mark.asyncio
async def test_asyncio(loopgrid):
    await loopgrid.arun(lambda: ask(loopgrid))

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.mark.anyio
async def test_anyio(loopgrid):
    await loopgrid.arun(lambda: ask(loopgrid))

@pytest.mark.parametrize("order", [("loopgrid", "MOCK"), ("MOCK", "loopgrid")])
def test_mocked_http(order, request):
    fixtures = {name: request.getfixturevalue(name) for name in order}
    mock, loopgrid = fixtures["MOCK"], fixtures["loopgrid"]
    ANSWER
    assert httpx.get("http://127.0.0.1:0/orders").json() == [1]
    loopgrid.run(lambda: ask(loopgrid))

def test_afterwards():
    assert socket.getaddrinfo is UNPATCHED
    assert socket.socket.connect is socket.SocketType.connect
"""


@pytest.mark.parametrize(
    ("module", "fixture", "answer", "options"),
    [
        ("respx", "respx_mock", 'mock.get("http://127.0.0.1:0/orders").respond(json=[1])', ["-n", "2"]),
        ("pytest_httpx", "httpx_mock", "mock.add_response(json=[1])", []),
    ],
    ids=["respx under xdist", "pytest-httpx"],
)
def test_beside_an_http_mock(module, fixture, answer, options, pytester):
    pytest.importorskip(module)
    pytester.makepyfile(SUITE.replace("MOCK", fixture).replace("ANSWER", answer))
    pytester.runpytest_subprocess(*options).assert_outcomes(passed=5)


def test_beside_pytest_recording(pytester):
    pytest.importorskip("pytest_recording")
    suite = SUITE.replace("def test_mocked_http", "def not_here")
    pytester.makepyfile(
        suite.replace("@pytest.mark.asyncio", "@pytest.mark.vcr\n@pytest.mark.block_network\n@pytest.mark.asyncio")
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=3)


def test_a_patch_that_outlasts_the_harness_leaves_no_stand_in_behind(pytester):
    pytester.makepyfile("""
        import builtins, contextlib, os, socket
        from unittest import mock
        import pytest
        from pytest_loopgrid import Harness

        os.environ.update(PAY_API_KEY="real", CREWAI_TESTING="true")

        def state():
            variables = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
            return variables, builtins.input, socket.getaddrinfo, socket.socket.connect

        BEFORE = state()

        @pytest.fixture(autouse=True)
        def as_before():
            assert state() == BEFORE

        @pytest.fixture
        def patches():
            with contextlib.ExitStack() as stack:
                yield stack

        @pytest.fixture
        def early(monkeypatch):
            change(monkeypatch)
            monkeypatch.setenv("CREWAI_TESTING", "false")

        def change(monkeypatch):
            for name in "PAY_API_KEY", "OPENAI_API_KEY", "HOME":
                monkeypatch.setenv(name, "mine")
            for target in "builtins.input", "socket.getaddrinfo", "socket.socket.connect":
                monkeypatch.setattr(target, lambda *args: None)

        def test_listed_first(monkeypatch, loopgrid):
            change(monkeypatch)

        def test_listed_last(loopgrid, monkeypatch):
            change(monkeypatch)

        def test_before_and_after(early, monkeypatch, loopgrid):
            change(monkeypatch)

        def test_in_nested_blocks(monkeypatch):
            with Harness(), Harness():
                change(monkeypatch)

        def test_whole_environment(patches, loopgrid):
            patches.enter_context(mock.patch.dict(os.environ, LIMIT="50"))

        def test_afterwards():
            pass
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=6)
