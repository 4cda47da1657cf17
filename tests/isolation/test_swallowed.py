import asyncio

import pytest
from agent_framework import Agent, function_middleware
from crewai.events import CrewKickoffStartedEvent
from crewai.events import crewai_event_bus as bus
from crewai.events.types.hook_events import HookDispatchedEvent
from crewai.hooks import HookAborted, register_after_llm_call_hook, register_before_tool_call_hook
from crewai.tools import tool
from crews import small_crew

from pytest_loopgrid import call
from pytest_loopgrid.runtime.adapters import flush
from pytest_loopgrid.timeline import Raised


@pytest.fixture
def error():
    return KeyError("no such order")


def swallowed(harness):
    flush()
    return {record.error for record in harness.timeline.records if isinstance(record, Raised)}


def lookup(order: str) -> str:
    """Look up an order."""
    return "paid"


def test_a_crewai_tool(harness, error):
    @tool("lookup")
    def failing(order: str) -> str:
        """Look up an order."""
        raise error

    harness.model.script(call("lookup", order="A1"), "Done.")
    assert small_crew(failing).kickoff().raw == "Done."
    assert swallowed(harness) == {error}


@pytest.mark.parametrize("register", [register_before_tool_call_hook, register_after_llm_call_hook])
def test_a_crewai_hook(register, harness, error):
    def hook(context):
        raise error

    register(hook)
    harness.model.script(call("lookup", order="A1"), "Done.")
    small_crew(tool(lookup)).kickoff()
    assert swallowed(harness) == {error}


def test_a_hook_that_blocks_on_purpose_is_no_error_and_keeps_its_name(harness):
    def gate(context):
        raise HookAborted("not today")

    sources = []
    register_before_tool_call_hook(gate)
    bus.on(HookDispatchedEvent)(lambda source, event: sources.append(event.abort_source))
    harness.model.script(call("lookup", order="A1"), "Done.")
    small_crew(tool(lookup)).kickoff()
    assert swallowed(harness) == set()
    assert "gate" in sources


def test_crewai_listeners(harness, error):
    other = ValueError("async")

    @bus.on(CrewKickoffStartedEvent)
    def plain(source, event):
        raise error

    @bus.on(CrewKickoffStartedEvent)
    async def awaited(source, event, state):
        raise other

    harness.model.script("Done.")
    small_crew().kickoff()
    assert swallowed(harness) == {error, other}


def test_arguments_that_the_framework_refuses_are_not_the_apps_error(harness):
    harness.model.script(call("lookup", wrong=1), "Done.", call("lookup", wrong=1), "Done.")
    small_crew(tool(lookup)).kickoff()
    asyncio.run(Agent(harness.model.chat_client(), tools=[lookup]).run("Go"))
    assert swallowed(harness) == set()


def test_a_microsoft_tool(harness, error):
    def lookup(order: str) -> str:
        raise error

    harness.model.script(call("lookup", order="A1"), "Done.")
    assert asyncio.run(Agent(harness.model.chat_client(), tools=[lookup]).run("Go")).text == "Done."
    assert swallowed(harness) == {error}


def test_microsoft_middleware(harness, error):
    @function_middleware
    async def gate(context, call_next):
        raise error

    harness.model.script(call("lookup", order="A1"), "Done.")
    asyncio.run(Agent(harness.model.chat_client(), tools=[lookup], middleware=[gate]).run("Go"))
    assert swallowed(harness) == {error}
