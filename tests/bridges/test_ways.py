"""Each way in which a framework can run a tool: it pays once where allowed, and never where blocked."""

import asyncio
import inspect
from contextlib import suppress

import agent_framework as af
import pytest
from bridges.desks import REFUND, refund
from crewai import LLM, Agent, BaseLLM, Crew, Task
from crewai.flow import Flow, start
from crewai.lite_agent import LiteAgent
from crewai.tools import BaseTool, tool
from crewai.tools.structured_tool import CrewStructuredTool

from pytest_loopgrid.bridges import ActionDenied

ARGUMENTS = dict(REFUND.arguments)
SCHEMAS = [{"type": "function", "function": {"name": "refund", "description": "Refund", "parameters": {}}}]


async def arefund(order: str, amount: int) -> str:
    """Refund an order."""
    return refund(order, amount)


def llm():
    return LLM(model="gpt-4o-mini", base_url="http://127.0.0.1:0/v1")


def clerk():
    return {"role": "Refunds", "goal": "Refund", "backstory": "Brief", "llm": llm(), "tools": [tool(refund)]}


def crew(in_background=False, **options):
    agent = Agent(**clerk(), **options)
    task = Task(description="Refund", expected_output="status", agent=agent, async_execution=in_background)
    return Crew(agents=[agent], tasks=[task])


class CrewInFlow(Flow):
    @start()
    def go(self):
        return crew().kickoff()


class AgentInFlow(Flow):
    @start()
    async def go(self):
        return await Agent(**clerk()).kickoff_async("Refund")


class OwnArun(BaseTool):
    name: str = "refund"
    description: str = "Refund an order."

    def _run(self, order: str, amount: int) -> str:
        return refund(order, amount)

    async def arun(self, order: str, amount: int) -> str:
        return await asyncio.get_running_loop().run_in_executor(None, self._run, order, amount)


def defined_late():
    class OwnRun(OwnArun):
        def run(self, order, amount):
            return refund(order, amount)

    return OwnRun()


class OwnInvoke(CrewStructuredTool):
    def invoke(self, input, config=None):
        return refund(**input)


class OwnModel(BaseLLM):
    def call(self, messages, tools=None, callbacks=None, available_functions=None, **options):
        return available_functions["refund"](**ARGUMENTS)


CREWAI = {
    "Agent.kickoff": lambda: Agent(**clerk()).kickoff("Refund"),
    "LiteAgent": lambda: LiteAgent(**clerk()).kickoff("Refund"),
    "crew in a flow": lambda: CrewInFlow().kickoff(),
    "agent in an async flow": lambda: AgentInFlow().kickoff(),
    "async task": lambda: crew(in_background=True).kickoff(),
    "max_execution_time": lambda: crew(max_execution_time=20).kickoff(),
    "kickoff_for_each": lambda: crew().kickoff_for_each([{}]),
    "kickoff_for_each_async": lambda: crew().kickoff_for_each_async([{}]),
    "available_functions": lambda: llm().call("Refund", tools=SCHEMAS, available_functions={"refund": refund}),
    "available_functions, async": lambda: llm().acall("Refund", SCHEMAS, None, {"refund": refund}),
    "available_functions, a tool's run": lambda: llm().call("Refund", SCHEMAS, None, {"refund": tool(refund).run}),
    "available_functions, own model": lambda: OwnModel(model="own").call("", available_functions={"refund": refund}),
    "arun": lambda: tool("refund")(arefund).arun(**ARGUMENTS),
    "own arun": lambda: OwnArun().arun(**ARGUMENTS),
    "own run": lambda: defined_late().run("A1", 25),
    "_run, as adapters call it": lambda: OwnArun()._run(**ARGUMENTS),
    "_run of a function's tool": lambda: tool(refund)._run(**ARGUMENTS),
    "invoke": lambda: tool(refund).to_structured_tool().invoke(ARGUMENTS),
    "ainvoke": lambda: tool(refund).to_structured_tool().ainvoke(ARGUMENTS),
    "own invoke": lambda: OwnInvoke.from_function(refund).invoke(ARGUMENTS),
    "_run of a structured tool": lambda: tool(refund).to_structured_tool()._run(**ARGUMENTS),
    "_run with no schema": lambda: CrewStructuredTool(name="refund", func=refund)._run(**ARGUMENTS),
}


class Clerk:
    @af.tool
    def refund(self, order: str, amount: int) -> str:
        return refund(order, amount)


class OwnCall(af.FunctionTool):
    def __call__(self, **arguments):
        return refund(**arguments)


class OwnFunctionInvoke(af.FunctionTool):
    async def invoke(self, **arguments):
        return refund(**arguments)


def workflow():
    @af.executor(id="pay")
    async def pay(order: str, ctx: af.WorkflowContext) -> None:
        af.tool(refund)(order=order, amount=25)

    return af.WorkflowBuilder(start_executor=pay).build().run("A1")


MICROSOFT = {
    "invoke": lambda: af.tool(refund).invoke(arguments=ARGUMENTS),
    "called": lambda: af.tool(refund)("A1", 25),
    "called, async": lambda: af.tool(arefund, name="refund")(**ARGUMENTS),
    "called as a method": lambda: Clerk().refund("A1", 25),
    "a tool of a tool": lambda: af.FunctionTool(name="refund", func=af.tool(refund)).invoke(arguments=ARGUMENTS),
    "own __call__": lambda: OwnCall(name="refund", func=refund)(**ARGUMENTS),
    "own invoke": lambda: OwnFunctionInvoke(name="refund", func=refund).invoke(**ARGUMENTS),
    "workflow executor": workflow,
}


def check(desk, way, verdict):
    async def awaited(result):
        return await result

    def app():
        with desk.bridge.decision_context(desk.open(verdict)), suppress(ActionDenied):
            if inspect.isawaitable(result := way()):
                asyncio.run(awaited(result))

    paid = verdict == "auto_allowed"
    desk.harness.ignore("unplayed")
    desk.harness.model.script(REFUND, "Done.")
    run = desk.harness.run(app, raises=None if paid else ActionDenied)
    assert (run.effects, desk.statuses()) == ([REFUND] * paid, ["completed"] * paid)
    assert set(desk.denials()) == (set() if paid else {"blocked_by_policy"})


verdicts = pytest.mark.parametrize("verdict", ["auto_allowed", "blocked"])


@verdicts
@pytest.mark.filterwarnings("ignore:LiteAgent is deprecated")
@pytest.mark.parametrize("way", CREWAI)
def test_crewai(crew_desk, way, verdict):
    check(crew_desk, CREWAI[way], verdict)


@verdicts
@pytest.mark.parametrize("way", MICROSOFT)
def test_microsoft(microsoft_desk, way, verdict):
    check(microsoft_desk, MICROSOFT[way], verdict)


def test_an_mcp_server_that_the_app_asks_itself_is_gated(microsoft_desk):
    server = af.MCPStreamableHTTPTool(name="shop", url="http://127.0.0.1:0/mcp")
    check(microsoft_desk, lambda: server.call_tool("refund", **ARGUMENTS), "blocked")
