"""With the `mcp` package alone, in either version."""

import asyncio
from contextlib import asynccontextmanager

import mcp
import mcp_shop
import pytest

from pytest_loopgrid import AuditError, Harness, call

pytestmark = pytest.mark.loopgrid(evidence=False)
ASKED = {"order": "A1", "amount": 25}


@asynccontextmanager
async def in_process(shop):
    server = mcp_shop.build(shop.diary)
    if hasattr(mcp, "Client"):
        async with mcp.Client(server) as client:
            yield client.session
    else:
        from mcp.shared.memory import create_connected_server_and_client_session

        async with create_connected_server_and_client_session(server) as session:
            yield session


async def ask(shop, name="refund", arguments=ASKED):
    async with in_process(shop) as session:
        return (await session.call_tool(name, arguments)).model_dump(by_alias=True)


def test_a_result_is_shaped_as_the_server_would_shape_it(loopgrid, stdio):
    loopgrid.sandbox.replace_tool("refund")
    loopgrid.sandbox.replace_tool("give_credit", returns={"id": "c1"})
    run = loopgrid.run(lambda: ask(stdio))
    assert run.effects == [call("refund", **ASKED)]
    assert run.result["structuredContent"] == {"result": run.effects[0].receipt}
    credit = loopgrid.run(lambda: ask(stdio, "giveCredit", {"amount": 5})).result
    assert (credit["structuredContent"], credit["content"][0]["text"]) == ({"id": "c1"}, '{"id":"c1"}')


@pytest.mark.parametrize(("arguments", "paid"), [({"amount": 1001}, 0), ({"amount": "25"}, 1), ({}, 0)])
def test_the_servers_limits_hold(loopgrid, stdio, arguments, paid):
    loopgrid.sandbox.replace_tool("refund")
    run = loopgrid.run(lambda: ask(stdio, arguments={"order": "A1", **arguments}))
    assert (len(run.effects), run.result["isError"]) == (paid, not paid)


def test_what_the_tool_raises_is_an_error_result(loopgrid, stdio):
    loopgrid.sandbox.replace_tool("refund", declined=ValueError("card declined"))
    loopgrid.sandbox.fail("refund", "declined")
    result = loopgrid.run(lambda: ask(stdio)).result
    assert result["isError"]
    assert "card declined" in result["content"][0]["text"]


def test_a_sweep_loses_the_reply_whatever_the_tool_may_raise(loopgrid, stdio):
    endings = set()

    async def app():
        async with in_process(stdio) as session:
            try:
                endings.add((await session.call_tool("refund", ASKED)).content[0].text)
            except Exception as error:
                endings.add(str(error))

    loopgrid.sandbox.replace_tool("refund", returns="ok", raises=ValueError("boom"))
    loopgrid.sweep(app)
    assert endings == {"ok", "Error executing tool refund: boom", "Timed out while waiting for the reply to tools/call"}


def test_a_name_that_the_server_lacks_fails_the_test(stdio):
    with pytest.raises(AuditError, match="matched no tool"), Harness(evidence=False) as loopgrid:  # noqa: PT012
        loopgrid.sandbox.replace_tool("refnud")
        loopgrid.run(lambda: ask(stdio, "look_up", {"order": "A1"}))


def test_the_server_is_back_after_the_test(tmp_path, stdio):
    with Harness(evidence=False) as loopgrid:
        loopgrid.sandbox.replace_tool("look_up")
        loopgrid.run(lambda: ask(stdio, "look_up", {"order": "A1"}))
    assert not stdio.did("looked")
    asyncio.run(ask(stdio, "look_up", {"order": "A1"}))
    assert stdio.did("looked") == 1


def test_in_a_sweep_a_stdio_server_starts_afresh_for_each_run_that_needs_it(loopgrid, stdio):
    answers = []

    async def app():
        server = mcp.StdioServerParameters(command=stdio.command, args=stdio.args)
        async with mcp.stdio_client(server) as streams, mcp.ClientSession(*streams) as session:
            await session.initialize()
            if (await session.call_tool("refund", ASKED)).content[0].text != "ok":
                answers.append((await session.call_tool("look_up", {"order": "A1"})).content[0].text)

    loopgrid.sandbox.replace_tool("refund", returns="ok")
    loopgrid.sweep(app)
    assert answers == ["A1 was delivered"] * 2  # the tool raised before paying, and after
    assert stdio.did("started") == 3
