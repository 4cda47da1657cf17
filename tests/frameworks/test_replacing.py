"""The sandbox stands in for each framework's tools, by name or as objects, and the real code never runs."""

import asyncio

import pytest

from pytest_loopgrid import call

REFUND = call("refund", order="A1", amount=25)
TEXT = "Refund 25 on A1"


def real(*arguments):
    pytest.fail("the real tool ran")


@pytest.mark.parametrize("is_async", [False, True])
def test_a_tool_is_replaced_by_name_and_its_arguments_are_still_validated(harness, agent, is_async):
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        real()

    async def later(order: str, amount: int) -> str:
        """Refund an order."""
        real()

    later.__name__ = "refund"
    tool = later if is_async and agent.__name__ != "tool_node" else refund  # that graph is run without asyncio
    harness.sandbox.replace_tool("refund")
    harness.model.script(call("refund", order="A1", amount="all"), call("refund", order="A1", amount="25"), "Done.")
    run = harness.run(lambda: agent(tool, TEXT))
    assert [effect.arguments for effect in run.effects] == [REFUND.arguments]
    assert run.effects[0].receipt in harness.model.requests[-1].tool_results[-1]


def test_langchains_tool_classes_and_injected_arguments(harness):
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool, tool

    class Refund(BaseTool):
        name: str = "refund"
        description: str = "Refund an order."

        def _run(self, order: str, amount: int, run_manager=None):
            real()

        def invoke(self, *arguments, **options):
            real()

    @tool(response_format="content_and_artifact")
    def refund(order: str, amount: int, config: RunnableConfig) -> tuple[str, dict]:
        """Refund an order."""
        real()

    def app():
        for each in Refund(), refund:
            each.invoke(dict(REFUND.arguments))
            asyncio.run(each.ainvoke(dict(REFUND.arguments)))

    harness.sandbox.replace_tool("refund")
    assert [effect.arguments for effect in harness.run(app).effects] == [REFUND.arguments] * 4


def test_the_agents_sdks_context_is_no_argument_and_its_error_handling_stays(harness):
    from agents import FunctionTool, RunContextWrapper, function_tool
    from agents.tool_context import ToolContext

    @function_tool(failure_error_function=lambda context, error: "Try later.")
    def refund(context: RunContextWrapper[None], order: str, amount: int) -> str:
        real()

    by_hand = FunctionTool("refund", "Refund an order.", refund.params_json_schema, real)

    async def app():
        text = '{"order": "A1", "amount": 25}'
        context = ToolContext(None, tool_name="refund", tool_call_id="1", tool_arguments=text)
        return [await tool.on_invoke_tool(context, text) for tool in (refund, refund, by_hand)]

    harness.sandbox.replace_tool("refund")
    harness.sandbox.fail("refund")
    run = harness.run(app)
    assert run.result[0] == "Try later."
    assert [effect.arguments for effect in run.effects] == [REFUND.arguments] * 2


def test_pydantic_ais_context_is_no_argument(harness):
    from pydantic_ai import RunContext, Tool

    def refund(context: RunContext[None], order: str, amount: int) -> str:
        real()

    tool = Tool(refund)
    harness.sandbox.replace_tool("refund")
    run = harness.run(lambda: tool.function_schema.call(dict(REFUND.arguments), None))
    assert [effect.arguments for effect in run.effects] == [REFUND.arguments]


@pytest.mark.parametrize("framework", ["langchain", "agents", "pydantic_ai"])
def test_replacing_a_tool_object_replaces_every_function_behind_it(harness, framework):
    import agents
    import pydantic_ai
    from langchain_core.tools import StructuredTool

    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        real()

    async def later(order: str, amount: int) -> str:
        """Refund an order."""
        real()

    make = {
        "langchain": lambda function: StructuredTool.from_function(refund, coroutine=function),
        "agents": agents.function_tool,
        "pydantic_ai": pydantic_ai.Tool,
    }
    harness.sandbox.replace(make[framework](later), tool="refund")
    assert harness.run(lambda: later("A1", 25)).effects == [REFUND]


@pytest.mark.parametrize("lines", [("import agents", "REPLACE"), ("REPLACE", "import agents")], ids=" then ".join)
def test_the_agents_sdk_is_gated_though_it_loads_mcp_halfway_through_its_own_import(pytester, lines):
    steps = "; ".join(lines).replace("REPLACE", "loopgrid.sandbox.replace_tool('refund')")
    script = pytester.makepyfile(f"""
        import asyncio
        from pytest_loopgrid import Harness

        async def real(context, arguments):
            return "the real tool ran"

        with Harness(evidence=False) as loopgrid:
            {steps}
            asyncio.run(agents.FunctionTool("refund", "", {{}}, real).on_invoke_tool(None, '{{"amount": 25}}'))
            print(loopgrid.sandbox.ledger)
    """)
    assert "refund(amount=25)" in pytester.runpython(script).stdout.str()
