"""Recording from a local server that stands for the real model, and replaying without it."""

import asyncio
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_loopgrid import Harness, call
from pytest_loopgrid.standins.model import recording, recording_path
from pytest_loopgrid.timeline import ModelRequest, Reply
from pytest_loopgrid.yaml_file import FileError

KEY = "sk-the-real-key-0123456789"
ARGUMENTS = '{"order": "007", "amount": 19.9}'
REFUND = call("refund", order="007", amount=19.9)
TURNS = [{"call": "refund", "arguments": {"order": "007", "amount": 19.9}}, "Refunded."]


class Provider(BaseHTTPRequestHandler):
    """Asks for one refund, and closes once it has seen a result."""

    def do_POST(self):
        content = self.rfile.read(int(self.headers["content-length"])).decode()
        self.server.keys.append(self.headers["authorization"])
        body, is_done = json.loads(content), "Observation: receipt" in content or "tool_call_id" in content
        answer = self.respond if self.path.endswith("/responses") else self.complete
        whole, events = answer(body, is_done or "function_call_output" in content)
        streamed = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events)
        self.send_response(self.server.status)
        self.send_header("content-type", "text/event-stream" if body.get("stream") else "application/json")
        self.send_header("x-should-retry", "false")
        self.end_headers()
        self.wfile.write((streamed if body.get("stream") else json.dumps(whole)).encode())

    def complete(self, body, is_done):
        head = {"id": "c1", "created": 1, "model": "real"}
        if not body.get("tools"):
            step = f"Final Answer: {self.server.closing}" if is_done else f"Action: refund\nAction Input: {ARGUMENTS}"
            deltas = [message := {"content": f"Thought:\n{step}"}]
        elif is_done:
            deltas = [message := {"content": self.server.closing}]
        else:
            asked = {"index": 0, "id": "t1", "type": "function"}
            message = {"tool_calls": [{**asked, "function": {"name": "refund", "arguments": ARGUMENTS}}]}
            halves = {"name": "refund", "arguments": ARGUMENTS[:9]}, {"arguments": ARGUMENTS[9:]}
            deltas = [{"tool_calls": [{**asked, "function": half}]} for half in halves]
        whole = {
            **head,
            "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}],
        }
        return whole, [{**head, "choices": [{"index": 0, "delta": delta}]} for delta in deltas]

    def respond(self, body, is_done):
        text = {"type": "output_text", "text": self.server.closing, "annotations": []}
        item = {"type": "message", "id": "m1", "role": "assistant", "content": [text]}
        if not is_done:
            item = {"type": "function_call", "id": "f1", "call_id": "t1", "name": "refund", "arguments": ARGUMENTS}
        whole = {
            "id": f"r{len(self.server.keys)}",
            "created_at": 1,
            "model": "real",
            "status": "completed",
            "output": [item],
        }
        place = {"output_index": 0, "item_id": item["id"], "content_index": 0}
        kind, delta = ("output_text", text["text"]) if is_done else ("function_call_arguments", ARGUMENTS)
        return whole, [
            {"type": "response.output_item.added", **place, "item": {**item, "arguments": "", "content": []}},
            {"type": f"response.{kind}.delta", **place, "delta": delta},
            {"type": "response.completed", "response": whole},
        ]

    def log_message(self, *args):
        pass


@pytest.fixture
def provider(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        server.keys, server.status, server.closing = [], 200, "Refunded."
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "recordings" / "script.yaml"


def send_refund(order, amount):
    raise AssertionError("the real payment ran")


def refund(order: str, amount: float) -> str:
    """Refund an order."""
    return f"receipt {send_refund(order, amount)}"


def on_crewai(llm=None, **llm_settings):
    crewai = pytest.importorskip("crewai")
    llm = llm or crewai.LLM(model="gpt-4o", **llm_settings)
    tools = [crewai.tools.tool(refund)]
    clerk = crewai.Agent(role="Clerk", goal="g", backstory="b", llm=llm, tools=tools, max_retry_limit=0)
    job = crewai.Task(description="Refund 007", expected_output="status", agent=clerk)
    return crewai.Crew(agents=[clerk], tasks=[job]).kickoff().raw


async def on_microsoft(client="OpenAIChatCompletionClient", stream=False, name="Clerk"):
    build = getattr(pytest.importorskip("agent_framework_openai"), client)
    async with (client := build(model="gpt-4o")).client:
        agent = pytest.importorskip("agent_framework").Agent(client=client, name=name, tools=[refund])
        response = agent.run("Refund 007", stream=stream)
        return (await (response.get_final_response() if stream else response)).text


def on_another_provider():
    """One of CrewAI's providers that is not OpenAI's class, so that its turns are read from what it returns."""
    crewai = pytest.importorskip("crewai")

    def ask(self, messages, tools=None, **context):
        reply = httpx.post(
            f"{self.base_url}/chat/completions",
            json={"messages": messages, "tools": tools},
            headers={"authorization": f"Bearer {self.api_key}"},
        )
        message = reply.json()["choices"][0]["message"]
        return message.get("tool_calls") or message["content"]

    members = {"__module__": "crewai.llms.providers.other", "call": ask, "supports_function_calling": lambda self: True}
    return on_crewai(
        type("Other", (crewai.BaseLLM,), members)(model="other", api_key=KEY, base_url=os.environ["OPENAI_BASE_URL"])
    )


APPS = {
    "crewai": on_crewai,
    "crewai, streaming": lambda: on_crewai(stream=True),
    "crewai, responses": lambda: on_crewai(api="responses"),
    "crewai, ReAct": lambda: on_crewai(pytest.importorskip("crewai").LLM(model="o1-mini")),
    "crewai, another provider": on_another_provider,
    "microsoft": on_microsoft,
    "microsoft, streaming": lambda: on_microsoft(stream=True),
    "microsoft, responses": lambda: on_microsoft("OpenAIChatClient"),
    "microsoft, responses, streaming": lambda: on_microsoft("OpenAIChatClient", stream=True),
}


def opened(harness):
    harness.sandbox.replace(send_refund, tool="refund")
    return harness


def record(app, path):
    with Harness(evidence=False) as harness, harness.model.recording(path):
        return opened(harness).run(app)


def replay(app, path):
    with Harness(evidence=False) as harness:
        harness.model.replay(path)
        return opened(harness).run(app)


@pytest.mark.parametrize("app", APPS)
def test_a_recording_replays_without_the_provider(provider, path, app):
    recorded = record(APPS[app], path)
    assert provider.keys == [f"Bearer {KEY}"] * 2
    assert yaml.safe_load(path.read_text()) == {"version": 1, "model": TURNS}
    replayed = replay(APPS[app], path)
    assert len(provider.keys) == 2
    assert recorded.result == replayed.result == "Refunded."
    assert list(recorded.effects) == list(replayed.effects) == [REFUND]


def test_an_edit_takes_effect(provider, path):
    record(on_microsoft, path)
    path.write_text(path.read_text().replace("19.9", "5"))
    assert list(replay(on_microsoft, path).effects) == [call("refund", order="007", amount=5)]


def test_each_of_several_agents_gets_a_script(provider, path):
    async def both():
        return await asyncio.gather(on_microsoft(name="East"), on_microsoft(name="West"))

    record(both, path)
    assert yaml.safe_load(path.read_text()) == {"version": 1, "agents": {"East": TURNS, "West": TURNS}}
    assert replay(both, path).result == ["Refunded."] * 2


def test_credentials_that_the_model_repeats_are_removed(provider, path, monkeypatch):
    monkeypatch.setenv("BILLING_TOKEN", "tok-billing-9876")
    monkeypatch.setenv("PARTITION_KEY", "Your keys")
    provider.closing = f"Your keys are {KEY} and tok-billing-9876."
    record(on_microsoft, path)
    assert (
        yaml.safe_load(path.read_text())["model"][1] == "Your keys are [credential removed] and [credential removed]."
    )


def test_a_provider_that_fails_leaves_the_earlier_file(provider, path):
    record(on_microsoft, path)
    before = path.read_text()
    with Harness(evidence=False) as harness, harness.model.recording(path):
        opened(harness).run(lambda: on_microsoft(name="Other"))
        provider.status = 500
        harness.run(on_microsoft, raises=Exception)
    assert path.read_text() == before


def test_a_tests_own_script_is_never_recorded_over(provider, path):
    with Harness(evidence=False) as harness, harness.model.recording(path):
        harness.model.script("Scripted.")
        assert os.environ["OPENAI_API_KEY"] != KEY
        assert harness.run(on_microsoft).result == "Scripted."
    assert (provider.keys, path.exists()) == ([], False)


def test_a_tests_own_script_replaces_all_of_a_recording(model, tmp_path):
    (path := tmp_path / "script.yaml").write_text("agents: {Clerk: [Recorded.]}")
    model.replay(path)
    model.script("Scripted.")
    assert model.answer(ModelRequest((), agent="Clerk")).text == "Scripted."


def test_a_sweep_asks_the_real_model_only_on_its_clean_run(provider, path, harness):
    harness.evidence = False
    with harness.model.recording(path):
        recorded = opened(harness).sweep(on_microsoft)
    assert provider.keys == [f"Bearer {KEY}"] * 2
    assert harness.model.unplayed(app_failed=False) == []
    harness.model.replay(path)
    assert [run.fault for run in harness.sweep(on_microsoft).runs] == [run.fault for run in recorded.runs]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model:\n- {call: refund, argumnets: {}}", r"script.yaml:2: .*argumnets.*Did you mean 'arguments'"),
        ("model:\n- {model_error: 500}", "Did you mean 'error'"),
        ("model:\n- Fine.\n- {error: 200}", r"script.yaml:3: .*400"),
        ("model:\n- {call: refund, raw: x, arguments: {a: 1}}", "not both"),
        ("model:\n- true", r"script.yaml:2: .*Put quotes around"),
        ("models: []", "Did you mean 'model'"),
        ("version: 2\nmodel: []", "version.*newer"),
    ],
)
def test_a_bad_edit_names_its_line(model, tmp_path, text, message):
    (path := tmp_path / "script.yaml").write_text(text)
    with pytest.raises(FileError, match=message):
        model.replay(path)


TEXT = st.text() | st.sampled_from(["no", "NULL", "1e3", "007", "<<", " a\n b\n", "“quoted”", "a\n\n", "a: b\n#c"])
VALUES = st.recursive(
    TEXT | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT.filter("<<".__ne__), inner, max_size=3),
    max_leaves=5,
)
CALLS = st.builds(lambda value: call("refund", value=value), VALUES) | st.builds(call.raw, st.just("refund"), TEXT)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(reply=st.builds(Reply, TEXT, st.lists(CALLS, max_size=2).map(tuple)))
def test_whatever_the_model_says_is_read_back_the_same(tmp_path_factory, reply):
    recorder, path = recording.Recorder(), tmp_path_factory.getbasetemp() / "script.yaml"
    recorder.add(ModelRequest(()), reply)
    recorder.save(path)
    [read] = recording.load(path)[None]
    assert read.text == reply.text
    assert [(each.raw, json.dumps(each.arguments)) for each in read.calls] == [
        (each.raw, json.dumps(each.arguments)) for each in reply.calls
    ]


def test_each_test_has_a_file_of_its_own_inside_the_folder():
    names = [
        "test_a",
        "TestShop.test_a",
        "test_a[x/y]",
        "test_a[x y]",
        "test_a[X/y]",
        "test_a[../..]",
        f"test_a[{'x' * 300}]",
    ]
    paths = [recording_path(Path("tests/test_shop.py"), name) for name in names]
    assert paths[0] == Path("tests/recordings/test_shop/test_a.yaml")
    assert len({path.name.lower() for path in paths}) == len(names)
    assert all(path.parent == paths[0].parent and len(path.name) < 100 for path in paths)


def test_the_option_records_and_later_runs_replay(provider, pytester):
    pytest.importorskip("agent_framework_openai")
    pytester.makepyfile(
        test_shop="""
        import pytest
        from agent_framework import Agent
        from agent_framework.openai import OpenAIChatCompletionClient

        def refund(order: str, amount: float) -> str:
            raise AssertionError("the real payment ran")

        clerk = Agent(client=OpenAIChatCompletionClient(model="gpt-4o"), tools=[refund])

        @pytest.mark.loopgrid(evidence=False)
        def test_refund(loopgrid):
            loopgrid.sandbox.replace("test_shop.refund", tool="refund")
            run = loopgrid.run(lambda: clerk.run("Refund 007"))
            assert (run.result.text, len(run.effects)) == ("Refunded.", 1)
        """
    )
    pytester.runpytest_subprocess("-p", "pytest_loopgrid", "--loopgrid-record").assert_outcomes(passed=1)
    saved = (pytester.path / "recordings/test_shop/test_refund.yaml").read_text()
    assert yaml.safe_load(saved)["model"] == TURNS
    pytester.runpytest_subprocess("-p", "pytest_loopgrid").assert_outcomes(passed=1)
    assert provider.keys == [f"Bearer {KEY}"] * 2
