"""The wire refuses what the provider refuses, and nothing else."""

import httpx
import pytest

from pytest_loopgrid import Harness, call
from pytest_loopgrid.timeline import Alarm, Reply

USER = {"role": "user", "content": "Refund A1"}
CLOSED = {"type": "object", "properties": {"a": {}}, "required": ["a"], "additionalProperties": False}
OPEN_WITHIN = {**CLOSED, "properties": {"a": {"type": "array", "items": {"anyOf": [{"type": "object"}]}}}}
CHAT, RESPONSES, MESSAGES = "chat/completions", "responses", "messages"
ITEM = {"type": "function_call", "call_id": "c1", "name": "refund", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c1", "output": "ok"}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "refund", "input": {}}]}
USED = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "ok"}]}
SAID, TEXT = {"role": "assistant", "content": "On it."}, {"type": "text", "text": "ok"}
FLAT = {"type": "function", "name": "refund"}


def asked(*ids, name="refund", arguments="{}"):
    function = {"name": name, "arguments": arguments}
    return {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function} for id in ids]}


def result(id):
    return {"role": "tool", "tool_call_id": id, "content": "ok"}


def answered(content):
    return {"messages": [USER, asked("a"), {**result("a"), "content": content}]}


def used(*blocks):
    return {"messages": [USER, USE, {"role": "user", "content": blocks}]}


def offering(name="refund", **function):
    return {"messages": [USER], "tools": [{"type": "function", "function": {"name": name, **function}}]}


def shaped(schema):
    shape = {"name": "Verdict", "strict": True, "schema": schema}
    return {"messages": [USER], "response_format": {"type": "json_schema", "json_schema": shape}}


def post(api, body, host="127.0.0.1"):
    more = {"max_tokens": 99} if api == MESSAGES else {}
    with httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(204))) as client:
        return client.post(f"http://{host}:0/v1/{api}", json={"model": "m", **more, **body})


REFUSED = {
    "orphan result": (CHAT, {"messages": [USER, result("x")]}, "answers no call"),
    "late result": (CHAT, {"messages": [USER, asked("a"), result("a"), USER, result("a")]}, "answers no call"),
    "result with no id": (CHAT, {"messages": [USER, {"role": "tool", "content": "ok"}]}, "tool_call_id"),
    "unanswered call": (CHAT, {"messages": [USER, asked("a"), USER]}, "followed at once"),
    "one of two unanswered": (CHAT, {"messages": [USER, asked("a", "b"), result("a")]}, "'b' must be followed"),
    "dotted name": (CHAT, offering("refund.create"), "Invalid name"),
    "long name": (CHAT, offering("r" * 65), "Invalid name"),
    "no messages": (CHAT, {"messages": []}, "at least one"),
    "missing messages": (CHAT, {}, "malformed"),
    "unknown role": (CHAT, {"messages": [{"role": "human", "content": "Hi"}]}, "Invalid role"),
    "open strict tool": (CHAT, offering(strict=True, parameters={"type": "object"}), "additionalProperties"),
    "open within": (CHAT, shaped(OPEN_WITHIN), "additionalProperties"),
    "optional property": (CHAT, shaped({**CLOSED, "required": []}), "lacks 'a'"),
    "nullable and open": (CHAT, shaped({"type": ["object", "null"]}), "additionalProperties"),
    "a message in between": (CHAT, {"messages": [USER, asked("a"), SAID, result("a")]}, "followed at once"),
    "a message a call": (CHAT, {"messages": [USER, asked("a"), asked("b"), result("a"), result("b")]}, "at once"),
    "result as a dict": (CHAT, answered({"receipt": "re_1"}), "'messages[2].content'"),
    "result as rows": (CHAT, answered([{"receipt": "re_1"}]), "'messages[2].content'"),
    "result as null": (CHAT, answered(None), "'messages[2].content'"),
    "arguments as a dict": (CHAT, {"messages": [USER, asked("a", arguments={}), result("a")]}, "string of JSON"),
    "bare function": (CHAT, {"messages": [USER], "tools": [{"name": "refund"}]}, "'tools.type'"),
    "flat function": (CHAT, {"messages": [USER], "tools": [FLAT]}, "'tools.function'"),
    "flat format": (CHAT, {"messages": [USER], "response_format": {"type": "json_schema"}}, "format.json_schema"),
    "choice by name": (CHAT, {**offering(), "tool_choice": "refund"}, "'tool_choice'"),
    "output as a dict": (RESPONSES, {"input": [USER, ITEM, {**OUTPUT, "output": {}}]}, "'input[2].output'"),
    "item's arguments": (RESPONSES, {"input": [USER, {**ITEM, "arguments": {}}, OUTPUT]}, "string of JSON"),
    "chat's part": (RESPONSES, {"input": [{**USER, "content": [TEXT]}]}, "part type 'text'"),
    "chat's tool": (RESPONSES, {"input": "Hi", "tools": offering()["tools"]}, "'tools.name'"),
    "orphan output": (RESPONSES, {"input": [USER, OUTPUT]}, "No tool call"),
    "no output": (RESPONSES, {"input": [USER, ITEM]}, "No tool output"),
    "no input": (RESPONSES, {"input": []}, "must be provided"),
    "tool role": (RESPONSES, {"input": [result("a")]}, "Invalid role"),
    "unknown response": (RESPONSES, {"input": "Hi", "previous_response_id": "resp_123"}, "not found"),
    "dotted function": (RESPONSES, {"input": "Hi", "tools": [{"type": "function", "name": "a.b"}]}, "Invalid name"),
    "orphan tool_result": (MESSAGES, {"messages": [USED]}, "answers no call"),
    "unanswered tool_use": (MESSAGES, {"messages": [USER, USE, USER]}, "followed at once"),
    "text ahead of a result": (MESSAGES, used(TEXT, *USED["content"]), "must come before"),
    "tool_result as a dict": (MESSAGES, used({**USED["content"][0], "content": {}}), "tool_result.content"),
    "no max_tokens": (MESSAGES, {"messages": [USER], "max_tokens": None}, "'max_tokens'"),
    "OpenAI's tool": (MESSAGES, offering(), "'input_schema'"),
    "choice as text": (MESSAGES, {"messages": [USER], "tool_choice": "auto"}, "'tool_choice'"),
    "system role": (MESSAGES, {"messages": [{"role": "system", "content": "Hi"}, USER]}, "Invalid role"),
    "no schema": (MESSAGES, {"messages": [USER], "tools": [{"name": "refund"}]}, "input_schema"),
}
ACCEPTED = {
    "results in any order": (CHAT, {"messages": [USER, asked("a", "b"), result("b"), result("a")]}),
    "a mistake echoed": (CHAT, {"messages": [USER, asked("a", name="no.such tool", arguments='{"a'), result("a")]}),
    "text, then a call": (CHAT, {"messages": [USER, SAID, asked("a"), result("a")]}),
    "result in parts": (CHAT, answered([TEXT])),
    "a lax server": (CHAT, {**answered({"receipt": "re_1"}), "model": "llama3.2"}),
    "text after a result": (MESSAGES, used(*USED["content"], TEXT)),
    "legacy function": (CHAT, {"messages": [USER, {"role": "function", "name": "refund", "content": "ok"}]}),
    "open but not strict": (CHAT, offering(parameters={"type": "object"})),
    "strict with no parameters": (CHAT, offering(strict=True)),
    "closed": (CHAT, shaped(CLOSED)),
    "an open model": (CHAT, {**offering("refund.create"), "model": "llama3.2"}),
    "call and output": (RESPONSES, {"input": [USER, ITEM, USER, OUTPUT], "tools": [{"type": "web_search"}]}),
    "a conversation from elsewhere": (RESPONSES, {"input": [OUTPUT], "conversation": "conv_1"}),
    "a stored item": (RESPONSES, {"input": [{"type": "item_reference", "id": "fc_1"}, OUTPUT]}),
    "tool_use and result": (MESSAGES, {"messages": [USER, USE, USED, USER]}),
    "a server's tool": (MESSAGES, {"messages": [USER], "tools": [{"type": "bash_20250124", "name": "bash"}]}),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refused_request_is_found_and_takes_no_turn(harness, case):
    api, body, reason = REFUSED[case]
    response = post(api, body)
    assert (response.status_code, response.json()["error"]["type"]) == (400, "invalid_request_error")
    assert reason in response.json()["error"]["message"]
    assert [each.code for each in harness.timeline.records if isinstance(each, Alarm)] == ["breaks-model"]
    assert harness.model.requests == []


@pytest.mark.parametrize("case", ACCEPTED)
def test_an_accepted_request(model, case):
    model.script("Done.")
    assert post(*ACCEPTED[case]).status_code == 200


@pytest.mark.parametrize(("name", "status"), [("house-model", 200), ("gpt-4o", 400)])
def test_another_host_is_held_to_openais_rules_only_for_openais_models(harness, name, status):
    harness.model.script("Done.")
    assert post(CHAT, {**offering("refund.create"), "model": name}, host="gateway.invalid").status_code == status


@pytest.mark.parametrize(("failure", "status"), [(None, 400), ("length", 200)])
def test_a_stored_call_is_owed_an_output_unless_it_was_cut(harness, failure, status):
    harness.model.script(Reply(calls=(call("refund", amount=25),), failure=failure), "Done.")
    first = post(RESPONSES, {"input": "Hi"}).json()["id"]
    assert post(RESPONSES, {"input": "Well?", "previous_response_id": first}).status_code == status


@pytest.mark.parametrize(("store", "status"), [(True, 200), (False, 400)])
def test_a_response_of_an_earlier_harness_is_known_if_it_was_stored(harness, store, status):
    with Harness() as earlier:
        earlier.model.script("One.")
        first = post(RESPONSES, {"input": "Hi", "store": store}).json()["id"]
    harness.model.script("Two.")
    assert post(RESPONSES, {"input": "Well?", "previous_response_id": first}).status_code == status


@pytest.mark.parametrize("kind", ["OpenAIChatClient", "OpenAIChatCompletionClient"])
def test_agent_framework_sends_a_dotted_name_as_it_is(harness, alarms, kind):
    clients = pytest.importorskip("agent_framework_openai")
    from agent_framework import Agent, tool

    agent = Agent(client=getattr(clients, kind)(model="gpt-4o"), tools=[tool(lambda: "ok", name="refund.create")])
    assert harness.run(lambda: agent.run("Hi")).error
    assert "Invalid name 'refund.create'" in alarms()[0]
