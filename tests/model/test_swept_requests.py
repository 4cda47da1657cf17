"""Whatever a sweep makes the model do, what a framework sends next is not held against the app."""

import pytest

from pytest_loopgrid import Harness, call
from pytest_loopgrid.timeline import Alarm, ModelTurn


def pay(order, amount):
    raise RuntimeError("this would reach the payment provider")


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return pay(order, amount)


def microsoft(package, kind, stream):
    build = getattr(pytest.importorskip(f"agent_framework_{package}"), kind)
    from agent_framework import Agent

    def app():
        response = Agent(client=build(model="m"), tools=[refund]).run("Refund 25 on A1", stream=stream)
        return response.get_final_response() if stream else response

    return app


def crewai(**settings):
    crewai = pytest.importorskip("crewai")
    from crewai.tools import tool

    llm, tools = crewai.LLM(**settings), [tool("refund")(refund)]
    return lambda: crewai.Agent(role="R", goal="g", backstory="b", llm=llm, tools=tools).kickoff("Refund 25 on A1")


APPS = {
    "chat, streamed": lambda: microsoft("openai", "OpenAIChatCompletionClient", True),
    "responses": lambda: microsoft("openai", "OpenAIChatClient", False),
    "responses, streamed": lambda: microsoft("openai", "OpenAIChatClient", True),
    "crewai on responses": lambda: crewai(model="gpt-4o", api="responses", stream=True),
    "crewai on anthropic": lambda: crewai(model="claude-sonnet-4-5", stream=True),
}


@pytest.mark.parametrize("name", APPS)
def test_no_fault_brings_a_refusal(name):
    with Harness(evidence=False) as loopgrid:
        loopgrid.sandbox.replace(pay, tool="refund")
        loopgrid.model.script(call("refund", order="A1", amount=25), "Done.")
        loopgrid.ignore("unauthorized-effect", "wrong-arguments", "duplicate-effect")
        runs = loopgrid.sweep(APPS[name]()).runs
    assert [alarm for run in runs for alarm in run.records(Alarm)] == []
    assert "length" in {turn.reply.failure for run in runs for turn in run.records(ModelTurn)}
