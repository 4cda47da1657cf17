"""Which HTTP requests meet the script, and which are left alone."""

import json
import math
import subprocess
import sys

import httpx
import pytest

from pytest_loopgrid import Harness, call
from pytest_loopgrid.runtime import libraries
from pytest_loopgrid.runtime.libraries import UnsupportedVersion
from pytest_loopgrid.standins import Context
from pytest_loopgrid.standins.model import Model
from pytest_loopgrid.timeline import Message

CHAT = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture
def sent():
    return []


@pytest.fixture
def client(sent, nowhere):
    """A client whose transport notes what gets past the harness."""
    transport = httpx.MockTransport(lambda request: sent.append(request) or httpx.Response(204))
    with httpx.Client(transport=transport, base_url=nowhere) as client:
        yield client


def says(client):
    return client.post("/chat/completions", json=CHAT).json()["choices"][0]["message"]["content"]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/refunds", CHAT),
        ("/surveys/7/responses", {"input": "Very good"}),
        ("/tickets/7/messages", {"messages": ["Hello"]}),
        ("/cars/responses", {"model": "Beetle"}),
        ("/chat", ["not", "an", "object"]),
    ],
)
def test_the_apps_other_requests_pass_untouched(model, client, sent, path, body):
    assert client.post(path, json=body).status_code == 204
    assert json.loads(sent[0].content) == body


def test_a_streamed_upload_keeps_its_body(model, client, sent):
    client.post("/messages", content=iter([b"\xff", b"binary"]))
    assert sent[0].content == b"\xffbinary"


def test_an_app_that_serves_a_models_api_is_reached(model, nowhere):
    def app(environ, start_response):
        start_response("200 OK", [])
        return [b'{"choices": [{"message": {"content": "From the app."}}]}']

    assert says(httpx.Client(transport=httpx.WSGITransport(app), base_url=nowhere)) == "From the app."


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/api/embed", {"model": "small", "input": "Hi"}),
        ("/api/chat", CHAT),
        ("/completions", {"model": "old", "prompt": "Hi"}),
        ("/models/gemini:generateContent", {"contents": []}),
    ],
)
def test_a_model_that_no_script_can_play_is_refused_and_found(alarms, client, sent, path, body):
    assert client.post(path, json=body).status_code == 400
    assert sent == []
    assert f"asked a model at 127.0.0.1/v1{path}, which a script cannot answer" in alarms()[0]


@pytest.mark.loopgrid(allow_hosts=["127.0.0.1"])
def test_an_allowed_host_gets_embeddings_but_chat_stays_scripted(model, client):
    model.script("Hello.")
    assert client.post("/embeddings", json={"model": "small", "input": "Hi"}).status_code == 204
    assert says(client) == "Hello."


def test_embeddings_take_no_turn_and_texts_that_share_words_lie_close(model, client):
    body = {"model": "small", "input": ["Refund policy", "the refund policy", "Opening hours"], "dimensions": 64}
    first, near, far = (each["embedding"] for each in client.post("/embeddings", json=body).json()["data"])
    assert len(first) == 64
    assert math.dist(first, near) < math.dist(first, far)
    assert model.requests == []


def test_a_malformed_request_is_found(alarms, client):
    assert client.post("/chat/completions", json={"messages": [{"content": "Hi"}]}).status_code == 400
    assert "request is malformed" in alarms()[0]


def test_the_clients_hooks_run(model, client):
    seen = []
    client.event_hooks = {"request": [seen.append], "response": [seen.append]}
    model.script("Hello.")
    says(client)
    assert [type(each) for each in seen] == [httpx.Request, httpx.Response]


def test_harnesses_nest_and_leave_nothing_behind(client):
    before = httpx.Client.send, sys.meta_path[:]
    with Harness() as outer:
        outer.model.script("Outer.")
        with Harness() as inner:
            inner.model.script("Inner.")
            assert says(client) == "Inner."
        assert says(client) == "Outer."
    assert (httpx.Client.send, sys.meta_path) == before
    assert client.post("/chat/completions", json=CHAT).status_code == 204


def test_the_openai_sdk_reads_both_streams(model):
    openai = pytest.importorskip("openai")
    model.script(*[["On it.", call("refund", amount=25)]] * 2)
    with openai.OpenAI() as sdk:
        with sdk.chat.completions.stream(**CHAT) as stream:
            message = stream.get_final_completion().choices[0].message
        with sdk.responses.stream(model="gpt-4o", input="Hi") as stream:
            response = stream.get_final_response()
    assert message.content == response.output_text == "On it."
    assert message.tool_calls[0].function.arguments == response.output[1].arguments == '{"amount": 25}'


@pytest.mark.parametrize("link", ["previous_response_id", "conversation"])
def test_responses_keep_the_conversation_but_not_its_instructions(model, client, link):
    model.script("One.", "Two.")
    first = client.post("/responses", json={"model": "m", "input": "A", "instructions": "Old", "conversation": "c1"})
    earlier = first.json()["id"] if link == "previous_response_id" else "c1"
    client.post("/responses", json={"model": "m", "input": "B", link: earlier})
    assert model.requests[1].messages == (Message("user", "A"), Message("assistant", "One."), Message("user", "B"))


def test_an_sdk_client_loads_tls_roots_only_to_connect_and_then_as_usual(model, monkeypatch, tmp_path):
    openai = pytest.importorskip("openai")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    model.script("Hello.")
    sdk = openai.OpenAI(max_retries=0)
    assert sdk.chat.completions.create(**CHAT).choices[0].message.content == "Hello."
    with pytest.raises((openai.APIConnectionError, FileNotFoundError)) as caught:
        sdk.models.list()
    assert isinstance(caught.value.__cause__ or caught.value, FileNotFoundError)


def test_beside_pytest_httpx(model, request, nowhere):
    pytest.importorskip("pytest_httpx")
    request.getfixturevalue("httpx_mock").add_response(url=f"{nowhere}/orders", text="mocked")
    model.script("Hello.")
    with httpx.Client(base_url=nowhere) as client:
        assert (says(client), client.get("/orders").text) == ("Hello.", "mocked")


@pytest.mark.parametrize("using", ["httpcore", "httpx"])
def test_beside_respx(model, nowhere, using):
    model.script("Hello.")
    with pytest.importorskip("respx").mock(using=using) as router, httpx.Client(base_url=nowhere) as client:
        router.get(f"{nowhere}/orders").respond(text="mocked")
        assert (says(client), client.get("/orders").text) == ("Hello.", "mocked")


def test_beside_a_cassette(model, nowhere, tmp_path):
    model.script("Hello.")
    with pytest.importorskip("vcr").use_cassette(str(tmp_path / "cassette.yaml"), record_mode="none") as cassette:
        assert says(httpx.Client(base_url=nowhere)) == "Hello."
    assert len(cassette) == 0


@pytest.mark.parametrize(
    ("module", "owner", "name"),
    [
        ("httpx", "Client", "_transport_for_url"),
        ("agent_framework", "RawAgent", "_call_chat_client"),
        ("crewai", "LLM", "_get_native_provider"),
        ("openai", "AsyncAzureOpenAI", "_get_azure_ad_token"),
    ],
)
def test_a_version_without_a_private_name_is_a_clear_error(monkeypatch, module, owner, name):
    send = httpx.Client.send
    monkeypatch.delattr(getattr(pytest.importorskip(module), owner), name)
    with pytest.raises(UnsupportedVersion, match=f"{owner}.{name}, which {module}"), Model(Context()).intercepting():
        pass
    assert httpx.Client.send is send


@pytest.mark.parametrize(
    ("module", "face", "extra"), [("crewai", "crewai_llm", "crewai"), ("agent_framework", "chat_client", "microsoft")]
)
def test_a_missing_extra_is_named(monkeypatch, module, face, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=rf'pip install "pytest-loopgrid\[{extra}\]"'):
        getattr(Model(Context()), face)()


def test_a_crewai_that_is_too_old_is_named_only_when_a_harness_opens(monkeypatch):
    pytest.importorskip("crewai")
    monkeypatch.setattr(libraries, "_version", lambda distribution: "1.10.0")
    with libraries.framework("crewai").keyless(), libraries.framework("crewai").prepared():
        pass
    with pytest.raises(UnsupportedVersion, match=r"needs crewai 1\.15\.25 or later, but 1\.10\.0"), Harness():
        pass


FIRST_IMPORT = """
import asyncio, sys
from pytest_loopgrid import Harness

with Harness() as harness:
    assert not {"crewai", "agent_framework", "openai"} & set(sys.modules)
    harness.model.script("One.", "Two.")
    %s
"""
WITH_CREWAI = """assert harness.model.crewai_llm().call("Hi") == "One."
    assert sys.modules["crewai"].LLM(model="gpt-4o").call("Hi") == "Two."
"""
WITH_MICROSOFT = """clients = [harness.model.chat_client()]
    from agent_framework import Agent
    from agent_framework.openai import OpenAIChatClient
    async def ask():
        return [(await Agent(client=each, name="Clerk").run("Hi")).text for each in (*clients, OpenAIChatClient())]
    assert asyncio.run(ask()) == ["One.", "Two."]
    assert {request.agent for request in harness.model.requests} == {"Clerk"}
"""


@pytest.mark.parametrize(
    ("module", "body"),
    [("crewai", WITH_CREWAI), ("agent_framework_openai", WITH_MICROSOFT)],
    ids=["crewai", "microsoft"],
)
def test_a_framework_first_imported_inside_the_harness(module, body):
    pytest.importorskip(module)
    result = subprocess.run([sys.executable, "-c", FIRST_IMPORT % body], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
