"""The scripted CrewAI model beside CrewAI's real OpenAI provider, which reaches the same script over the wire."""

import asyncio

import pytest
from pydantic import BaseModel

from pytest_loopgrid import Harness, call, model_error

pytest.importorskip("crewai")

from crewai import Agent, Crew, Task
from crewai.events import crewai_event_bus
from crewai.events.types import llm_events
from crewai.hooks import register_after_llm_call_hook, register_before_llm_call_hook
from crewai.llms.providers.openai.completion import OpenAICompletion
from crewai.tools import tool

from pytest_loopgrid.frameworks.crewai.model.llm import ScriptedLLM

REFUND = call("refund", order="A1", amount=25)
EVENTS = ["LLMCallStartedEvent", "LLMCallCompletedEvent", "LLMCallFailedEvent", "LLMStreamChunkEvent"]
FIELDS = {
    "type",
    "messages",
    "tools",
    "model",
    "agent_role",
    "call_type",
    "finish_reason",
    "usage",
    "chunk",
    "tool_call",
}


class Verdict(BaseModel):
    refunded: int


@tool("refund")
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return f"paid {amount}"


def clerk(llm, **settings):
    return Agent(role="Clerk", goal="Refund", backstory="Careful", llm=llm, tools=[refund], **settings)


def desk(llm, **settings):
    worker = clerk(llm)
    return Crew(agents=[worker], tasks=[Task(description="Refund", expected_output="status", agent=worker, **settings)])


def streaming(llm):
    llm.stream = True
    return llm


CASES = {
    "kickoff": (lambda llm: desk(llm).kickoff().raw, [REFUND, "Done."]),
    "akickoff": (lambda llm: asyncio.run(desk(llm).akickoff()).raw, [REFUND, "Done."]),
    "agent": (lambda llm: clerk(llm).kickoff("Refund").raw, [REFUND, "Done."]),
    "parallel": (lambda llm: desk(llm).kickoff().raw, [[REFUND, call("refund", order="B", amount=1)], "Done."]),
    "stream": (lambda llm: desk(streaming(llm)).kickoff().raw, [REFUND, "All done now."]),
    "repair": (lambda llm: desk(llm, output_pydantic=Verdict).kickoff().pydantic, ["Paid 25.", '{"refunded": 25}']),
    "guardrail": (lambda llm: desk(llm, guardrail="Polite").kickoff().raw, ["Thanks.", '{"valid": true}']),
    "last answer": (lambda llm: clerk(llm, max_iter=1).kickoff("Refund").raw, [REFUND, "Enough."]),
    "error": (lambda llm: desk(streaming(llm)).kickoff().raw, [model_error(500), "Done."]),
    "direct": (lambda llm: llm.call("Hi"), ["Hello."]),
    "direct, async": (lambda llm: asyncio.run(llm.acall("Hi")), ["Hello."]),
}


def observe(provider, app, turns, react):
    events, hooks = [], []
    with Harness() as harness:
        harness.model.react = react
        harness.model.script(*turns)
        for name in EVENTS:
            crewai_event_bus.on(getattr(llm_events, name))(lambda source, event: events.append(event))
        register_before_llm_call_hook(lambda context: hooks.append(("before", len(context.messages))))
        register_after_llm_call_hook(lambda context: hooks.append(("after", context.response)))
        llm = provider(model="gpt-4o-mini")
        result = app(llm)
        crewai_event_bus.flush()
    events.sort(key=lambda event: event.emission_sequence)
    return {
        "result": result,
        "events": [event.model_dump(include=FIELDS) for event in events],
        "hooks": hooks,
        "usage": llm.get_token_usage_summary(),
        "told": [(request.messages, request.tools) for request in harness.model.requests],
    }


@pytest.mark.parametrize("react", [False, True], ids=["native", "react"])
@pytest.mark.parametrize("case", CASES)
def test_the_same_results_events_hooks_and_usage(case, react):
    real, scripted = (observe(provider, *CASES[case], react) for provider in (OpenAICompletion, ScriptedLLM))
    assert real["usage"].total_tokens > 0
    assert real["events"]
    for aspect in real:
        assert scripted[aspect] == real[aspect], aspect
