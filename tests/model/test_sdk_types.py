"""Every reply, chunk and error is valid by the SDK's own types."""

import base64
import json
import re
import struct

import httpx
import pytest
from pydantic import TypeAdapter

from pytest_loopgrid import call, model_error
from pytest_loopgrid.timeline import Reply

pytest.importorskip("openai")
pytest.importorskip("anthropic")

from anthropic import types as anthropic
from anthropic.types import beta
from openai import types as openai
from openai.types import chat, responses

USER = [{"role": "user", "content": "Hi"}]
REFUND = call("refund", order="A1", amount=25)
BODIES = {
    "chat/completions": {"messages": USER, "n": 2, "stream_options": {"include_usage": True}},
    "responses": {"input": USER},
    "messages": {"messages": USER, "max_tokens": 99},
}
WHOLE = {
    "chat/completions": [chat.ChatCompletion],
    "responses": [responses.Response],
    "messages": [anthropic.Message, beta.BetaMessage],
}
EVENTS = {
    "chat/completions": [TypeAdapter(chat.ChatCompletionChunk)],
    "responses": [TypeAdapter(responses.ResponseStreamEvent)],
    "messages": [TypeAdapter(anthropic.RawMessageStreamEvent), TypeAdapter(beta.BetaRawMessageStreamEvent)],
}
TURNS = [
    "Hello there.",
    "",
    ["Both.", REFUND, REFUND],
    call.raw("refund", "[1"),
    Reply("Pay 25", (REFUND,), failure="length"),
]


@pytest.fixture
def post(nowhere):
    with httpx.Client(base_url=nowhere, transport=httpx.MockTransport(lambda request: httpx.Response(204))) as client:
        yield lambda api, **more: client.post(api, json={"model": "m", **BODIES.get(api, {}), **more})


@pytest.mark.parametrize("api", BODIES)
@pytest.mark.parametrize("turn", TURNS)
def test_replies_and_chunks(model, post, api, turn):
    model.script(turn, turn)
    whole, events = post(api).text, re.findall(r"^data: (\{.*)", post(api, stream=True).text, re.MULTILINE)
    assert all(kind.model_validate_json(whole, strict=True).id for kind in WHOLE[api])
    assert len([kind.validate_json(event, strict=True) for kind in EVENTS[api] for event in events]) > 2


@pytest.mark.parametrize("api", BODIES)
@pytest.mark.parametrize("turn", [*map(model_error, [400, 401, 404, 429, 500, 529]), Reply(failure="content_filter")])
def test_errors(model, post, api, turn):
    model.script(turn)
    response = post(api)
    assert response.status_code == (turn.status or 400)
    if api == "messages":
        anthropic.ErrorResponse.model_validate_json(response.text, strict=True)
    else:
        openai.ErrorObject.model_validate_json(json.dumps(response.json()["error"]), strict=True)


def test_n_choices_take_one_turn(model, post):
    model.script("Hello.")
    choices = post("chat/completions", n=3).json()["choices"]
    assert [(each["index"], each["message"]["content"]) for each in choices] == list(enumerate(["Hello."] * 3))


def test_embeddings_as_numbers_or_in_base64(model, post):
    numbers = post("embeddings", input="Refund policy", dimensions=8)
    (plain,) = openai.CreateEmbeddingResponse.model_validate_json(numbers.text, strict=True).data
    (packed,) = post("embeddings", input="Refund policy", dimensions=8, encoding_format="base64").json()["data"]
    assert struct.unpack("<8f", base64.b64decode(packed["embedding"])) == pytest.approx(plain.embedding)
