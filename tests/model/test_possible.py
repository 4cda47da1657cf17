"""The model does only what the app's request lets it do."""

import json
from contextlib import suppress

import desk
import httpx
import pytest

from pytest_loopgrid import call, model_error

pytestmark = pytest.mark.loopgrid(evidence=False)
REFUND = call("refund", order="A1", amount=25)
USER = {"role": "user", "content": "Refund A1"}
TOOLS = {"tools": [{"type": "function", "function": {"name": "refund"}}]}
CLAUDES = {"max_tokens": 99, "tools": [{"name": "refund", "input_schema": {"type": "object"}}]}
NAMED = {"type": "function", "function": {"name": "refund"}}


def post(api="chat/completions", **options):
    return httpx.post(f"http://127.0.0.1:0/v1/{api}", json={"model": "m", "messages": [USER], "input": "Hi", **options})


@pytest.mark.parametrize(
    ("options", "turn", "obstacle"),
    [
        ({}, REFUND, "it offers no tools"),
        ({**TOOLS, "tool_choice": "none"}, REFUND, "is 'none'"),
        ({**TOOLS, "tool_choice": "required"}, "Done.", "requires a call"),
        ({**TOOLS, "tool_choice": NAMED}, "Done.", "requires a call"),
        ({**TOOLS, "parallel_tool_calls": False}, [REFUND, REFUND], "parallel calls off"),
        ({"api": "messages", **CLAUDES, "tool_choice": {"type": "any"}}, "Done.", "requires a call"),
        (
            {"api": "messages", **CLAUDES, "tool_choice": {"type": "auto", "disable_parallel_tool_use": True}},
            [REFUND, REFUND],
            "parallel calls off",
        ),
    ],
)
def test_a_turn_that_the_request_rules_out_is_not_played(harness, alarms, options, turn, obstacle):
    harness.sandbox.replace(desk.pay, tool="refund")
    harness.model.script(turn)
    assert post(**options).status_code == 400
    assert obstacle in alarms()[0]


@pytest.mark.parametrize(
    ("options", "turn", "status"),
    [
        ({**TOOLS, "tool_choice": "none"}, "Done.", 200),
        ({**TOOLS, "tool_choice": NAMED, "parallel_tool_calls": False}, REFUND, 200),
        ({**TOOLS, "tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto"}}}, "Done.", 200),
        ({**TOOLS, "tool_choice": "required"}, model_error(503), 503),
    ],
)
def test_a_turn_that_it_allows_is(loopgrid, options, turn, status):
    loopgrid.sandbox.replace(desk.pay, tool="refund")
    loopgrid.model.script(turn)
    assert post(**options).status_code == status


def test_the_scripted_chat_client_keeps_to_its_options(harness, alarms):
    from agent_framework import Agent

    def refund(order: str, amount: int) -> str:
        return desk.pay(order, amount)

    harness.sandbox.replace(desk.pay, tool="refund")
    harness.model.script(REFUND, "Done.")
    agent = Agent(client=harness.model.chat_client(), tools=[refund], default_options={"tool_choice": "none"})
    assert harness.run(lambda: agent.run("Refund A1")).effects == []
    assert "is 'none'" in alarms()[0]


def pay_the_first_call(**options):
    if calls := post(**options).raise_for_status().json()["choices"][0]["message"].get("tool_calls"):
        with suppress(ValueError):
            if json.loads(calls[0]["function"]["arguments"]) == REFUND.arguments:
                desk.pay("A1", 25)


@pytest.mark.parametrize(
    ("options", "ruled_out"),
    [
        ({}, set()),
        ({"parallel_tool_calls": False}, {"doubled", "after_unknown"}),
        ({"tool_choice": NAMED}, {"skipped"}),
    ],
)
def test_a_sweep_makes_no_mistake_that_the_request_rules_out(loopgrid, options, ruled_out):
    loopgrid.sandbox.replace(desk.pay, tool="refund")
    loopgrid.model.script(REFUND)
    sweep = loopgrid.sweep(lambda: pay_the_first_call(**TOOLS, **options))
    tried = {run.fault.removeprefix("call:refund:") for run in sweep.runs}
    assert {"doubled", "after_unknown", "skipped"} - tried == ruled_out


def test_under_a_fault_a_fallback_with_no_tools_gets_words(loopgrid):
    def app():
        try:
            pay_the_first_call(**TOOLS)
        except httpx.HTTPStatusError:
            pay_the_first_call()

    loopgrid.sandbox.replace(desk.pay, tool="refund")
    loopgrid.model.script(REFUND)
    runs = {run.fault: run for run in loopgrid.sweep(app).runs}
    assert (runs["model:1:error"].error, runs["model:1:error"].effects) == (None, [])


@pytest.mark.parametrize(
    ("options", "read"),
    [
        (TOOLS, lambda event: event["choices"][0]["delta"]["tool_calls"][0]["function"]["arguments"]),
        ({"api": "responses"}, lambda event: event["delta"]),
        ({"api": "messages", **CLAUDES}, lambda event: event["delta"]["partial_json"]),
    ],
)
def test_streamed_arguments_come_in_fragments(model, options, read):
    model.script(REFUND)
    fragments = []
    for line in post(**options, stream=True).iter_lines():
        with suppress(LookupError, ValueError):
            fragments += filter(None, [read(json.loads(line.removeprefix("data: ")))])
    assert len(fragments) > 1
    assert json.loads("".join(fragments)) == REFUND.arguments


def test_a_scripted_model_is_sure_of_its_words(model):
    from openai.types.chat import ChatCompletion

    model.script("yes")
    (token,) = ChatCompletion.model_validate(post(logprobs=True).json()).choices[0].logprobs.content
    assert (token.token, token.logprob) == ("yes", 0)
