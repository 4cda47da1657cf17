import mcp
import mcp_shop
import pytest
from agent_framework import Agent, MCPStdioTool, MCPStreamableHTTPTool, __version__

from pytest_loopgrid import call

pytestmark = [
    pytest.mark.loopgrid(evidence=False),
    pytest.mark.skipif(
        not hasattr(mcp, "Client") and tuple(map(int, __version__.split(".")[:2])) >= (1, 26),
        reason="this Agent Framework needs mcp 2, and CrewAI holds it at 1",
    ),
]
REFUND = call("refund", order="A1", amount=25)


def server_of(shop, **options):
    if shop.url:
        return MCPStreamableHTTPTool("shop", shop.url, **options)
    return MCPStdioTool("shop", shop.command, args=shop.args, **options)


async def ask(loopgrid, server):
    async with server:
        return await Agent(client=loopgrid.model.chat_client(), tools=[server]).run("Refund A1")


@pytest.mark.parametrize(("prefix", "name"), [(None, "refund"), ("shop", "refund"), ("shop", "shop_refund")])
def test_the_sandbox_answers_for_one_tool_and_the_server_for_the_rest(loopgrid, shop, prefix, name):
    loopgrid.sandbox.replace_tool(name, tool="refund", returns="sandboxed")
    loopgrid.model.script(call("look_up", order="A1"), REFUND, "Done.")
    assert loopgrid.run(lambda: ask(loopgrid, server_of(shop, tool_name_prefix=prefix))).effects == [REFUND]
    assert "sandboxed" in loopgrid.model.requests[-1].tool_results[-1]
    assert shop.did("looked") == 1


@pytest.mark.skipif(not hasattr(mcp, "Client"), reason="needs mcp 2")
def test_a_server_in_this_process(loopgrid, stdio):
    async def app():
        async with mcp.Client(mcp_shop.build(stdio.diary)) as client:
            return await ask(loopgrid, server_of(stdio, session=client.session))

    loopgrid.sandbox.replace_tool("refund")
    loopgrid.model.script(REFUND, "Done.")
    assert loopgrid.run(app).effects == [REFUND]


def test_a_lost_reply_is_not_sent_again(loopgrid, http):
    loopgrid.sandbox.replace_tool("refund")
    loopgrid.sandbox.fail("refund", "after")
    loopgrid.model.script(REFUND, "Sorry.")
    assert loopgrid.run(lambda: ask(loopgrid, server_of(http))).effects == [REFUND]
    assert "Error" in loopgrid.model.requests[-1].tool_results[-1]


def test_the_model_asks_again_after_a_lost_reply(loopgrid, stdio):
    loopgrid.sandbox.replace_tool("refund", allow=True)
    loopgrid.model.script(REFUND, "Done.")
    loopgrid.expect("duplicate-effect")
    loopgrid.only_fault = "effect:refund:after+model:2:again"
    [run] = loopgrid.sweep(lambda: ask(loopgrid, server_of(stdio))).runs
    assert run.effects == [REFUND] * 2
