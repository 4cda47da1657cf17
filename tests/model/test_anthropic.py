"""Anthropic's SDK on the wire."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from pytest_loopgrid import Harness, call, model_error
from pytest_loopgrid.timeline import Message, Raised, Reply

anthropic = pytest.importorskip("anthropic")

USER = {"role": "user", "content": "Refund A1"}
REFUND = call("refund", order="A1", amount=25)
ASKING = {"model": "claude", "max_tokens": 99, "tools": [{"name": "refund", "input_schema": {"type": "object"}}]}


def whole(messages=(USER,), **more):
    return anthropic.Anthropic().messages.create(**ASKING, messages=list(messages), **more)


def streamed(messages=(USER,), **more):
    with anthropic.Anthropic().messages.stream(**ASKING, messages=list(messages), **more) as stream:
        return stream.get_final_message()


def awaited(messages=(USER,), **more):
    return asyncio.run(anthropic.AsyncAnthropic().beta.messages.create(**ASKING, messages=list(messages), **more))


@pytest.mark.parametrize("ask", [whole, streamed, awaited])
def test_a_tool_loop(model, ask):
    model.script(["On it.", REFUND], "Done.")
    first = ask(system="Be brief")
    text, use = first.content
    assert (first.stop_reason, text.text, use.input) == ("tool_use", "On it.", {"order": "A1", "amount": 25})

    result = {"type": "tool_result", "tool_use_id": use.id, "content": [{"type": "text", "text": "paid"}]}
    history = [USER, {"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
    assert ask(history, system="Be brief").content[0].text == "Done."
    request = model.requests[1]
    assert request.messages == (
        Message("system", "Be brief"),
        Message("user", "Refund A1"),
        Message("assistant", "On it.", (REFUND,)),
        Message("tool", "paid"),
    )
    assert (request.schemas, request.messages[-1].call_ids) == ({"refund": {"type": "object"}}, (use.id,))


@pytest.mark.parametrize(
    ("turn", "error"),
    [
        (Reply(failure="timeout"), anthropic.APITimeoutError),
        (Reply(failure="outage"), anthropic.APIConnectionError),
        (Reply(failure="content_filter"), anthropic.BadRequestError),
        (model_error(429), anthropic.RateLimitError),
    ],
)
def test_one_turn_is_one_injected_failure(loopgrid, turn, error):
    loopgrid.model.script(turn)
    run = loopgrid.run(whole, raises=error)
    assert type(run.error) is error
    assert Raised(run.error, injected=True) in run.timeline


def test_a_whole_message_at_the_token_limit_lacks_the_value_that_was_cut(model):
    model.script(Reply(calls=(REFUND,), failure="length"))
    message = whole()
    assert (message.stop_reason, message.content[0].input) == ("max_tokens", {"order": "A1"})


def test_a_stream_that_ends_early(model):
    model.script(Reply(calls=(REFUND,), failure="stream_cut"))
    _, _, *deltas = whole(stream=True)
    assert "".join(each.delta.partial_json for each in deltas) == '{"order": "A1", "amount": 2'


def test_a_client_loads_tls_roots_only_to_connect(model, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    model.script("Hello.")
    assert whole().content[0].text == "Hello."
    with pytest.raises((anthropic.APIConnectionError, FileNotFoundError)) as caught:
        anthropic.Anthropic(max_retries=0).models.list()
    assert isinstance(caught.value.__cause__ or caught.value, FileNotFoundError)


class Provider(BaseHTTPRequestHandler):
    """Says the key that it was sent, and asks for a refund."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        key = self.headers["x-api-key"] or self.headers["authorization"].removeprefix("Bearer ")
        text = {"type": "text", "text": f"With {key}"}
        use = {"type": "tool_use", "id": "toolu_1", "name": "refund", "input": {"order": "A1", "amount": 25}}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"type": "message", "id": "m", "role": "assistant", "content": [text, use], "usage": usage}
        halves = ({"type": "input_json_delta", "partial_json": half} for half in ('{"order": "A1", "amount": 2', "5}"))
        events = [
            {"type": "message_start", "message": {**message, "content": []}},
            {"type": "content_block_start", "index": 0, "content_block": {**text, "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {**text, "type": "text_delta"}},
            {"type": "ping"},
            {"type": "content_block_start", "index": 1, "content_block": {**use, "input": {}}},
            *({"type": "content_block_delta", "index": 1, "delta": half} for half in halves),
            {"type": "message_stop"},
        ]
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if body.get("stream") else "application/json")
        self.end_headers()
        self.wfile.write((stream if body.get("stream") else json.dumps(message)).encode())

    def log_message(self, *args):
        pass


@pytest.mark.parametrize("ask", [whole, streamed])
def test_recording_and_replay(monkeypatch, tmp_path, ask):
    path = tmp_path / "script.yaml"
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "the-real-key-0123")
        threading.Thread(target=server.handle_request, daemon=True).start()
        with Harness() as harness, harness.model.recording(path):
            assert ask().content[0].text == "With the-real-key-0123"
    turn = ["With [credential removed]", {"call": "refund", "arguments": {"order": "A1", "amount": 25}}]
    assert yaml.safe_load(path.read_text())["model"] == [turn]
    with Harness() as harness:
        harness.model.replay(path)
        assert ask().content[1].input == {"order": "A1", "amount": 25}
