import sys

import pytest
from crewai import Agent, Crew, Task
from crewai.mcp import MCPServerHTTP, MCPServerStdio
from crewai.tools.mcp_tool_wrapper import MCPToolWrapper

from pytest_loopgrid import AuditError, Harness, call
from pytest_loopgrid.frameworks.crewai import mcp as adapter
from pytest_loopgrid.runtime.libraries import UnsupportedVersion

pytestmark = pytest.mark.loopgrid(evidence=False)
REFUND = call("refund", order="A1", amount=25)


def kickoff(shop):
    server = MCPServerHTTP(url=shop.url) if shop.url else MCPServerStdio(command=shop.command, args=shop.args)
    agent = Agent(role="Refunds", goal="Refund orders", backstory="Careful", llm="gpt-4o-mini", mcps=[server])
    return Crew(agents=[agent], tasks=[Task(description="Refund", expected_output="status", agent=agent)]).kickoff()


def test_the_sandbox_answers_for_one_tool_and_the_server_for_the_rest(loopgrid, shop):
    loopgrid.sandbox.replace_tool("refund", returns="sandboxed")
    loopgrid.model.script(call("look_up", order="A1"), REFUND, "Done.")
    assert loopgrid.run(lambda: kickoff(shop)).effects == [REFUND]
    if not shop.url or sys.version_info >= (3, 12):  # on 3.11 CrewAI fails to close an HTTP session, after any call
        assert loopgrid.model.requests[-1].tool_results[-1] == "sandboxed"
    assert shop.did("looked") == 1
    assert "refund" not in loopgrid.model.requests[0].tools


def test_a_script_may_use_the_plain_name_with_nothing_replaced(loopgrid, http):
    loopgrid.model.script(call("look_up", order="A1"), "Done.")
    loopgrid.run(lambda: kickoff(http))
    assert http.did("looked") == 1


@pytest.mark.parametrize("prefixed", ["script", "replace_tool"])
def test_the_prefixed_name_serves_too(loopgrid, http, prefixed):
    name = f"mcp_{http.url.removeprefix('http://')}_refund"
    loopgrid.sandbox.replace_tool(name if prefixed == "replace_tool" else "refund")
    loopgrid.model.script(call(name if prefixed == "script" else "refund", order="A1", amount=25), "Done.")
    assert len(loopgrid.run(lambda: kickoff(http)).effects) == 1


def test_a_lost_reply_makes_crewai_send_the_call_again(loopgrid, shop):
    loopgrid.sandbox.replace_tool("refund")
    loopgrid.sandbox.fail("refund", "after")
    loopgrid.model.script(REFUND, "Done.")
    loopgrid.expect("duplicate-effect")
    assert loopgrid.run(lambda: kickoff(shop)).effects == [REFUND, REFUND]


def test_a_sweep_finds_that(http):
    with pytest.raises(AuditError, match="duplicate-effect") as failure, Harness(evidence=False) as loopgrid:  # noqa: PT012
        loopgrid.sandbox.replace_tool("refund", allow=True)
        loopgrid.model.script(REFUND, "Done.")
        loopgrid.sweep(lambda: kickoff(http))
    assert "effect:refund:after" in str(failure.value)


def test_a_version_whose_client_cannot_be_found_is_refused(monkeypatch):
    monkeypatch.setattr(adapter, "_needs_mcp", lambda: False)
    monkeypatch.delattr("crewai.mcp.session", raising=False)
    with pytest.raises(UnsupportedVersion, match=r"crewai\.mcp\.session"):
        adapter.gate()


def test_an_idempotency_key_mends_it(loopgrid, http):
    loopgrid.sandbox.replace_tool("refund")
    loopgrid.sandbox.fail("refund", "after")
    loopgrid.model.script(call("refund", order="A1", amount=25, idempotency_key="k"), "Done.")
    loopgrid.run(lambda: kickoff(http))
    assert [effect.status for effect in loopgrid.sandbox.ledger] == ["paid", "replayed"]


def test_a_tool_from_a_url_is_called_under_a_respelled_name(loopgrid, http):
    credit = MCPToolWrapper({"url": http.url}, "give_credit", {}, "shop")
    loopgrid.sandbox.replace_tool("giveCredit", returns="sandboxed")
    assert loopgrid.run(lambda: credit.run(amount=5)).result == "sandboxed"


def test_like_named_tools_of_two_servers_are_told_apart(loopgrid, http):
    tools = [MCPToolWrapper({"url": http.url}, "refund", {}, server) for server in ("eu", "us")]
    for each in tools:
        loopgrid.sandbox.replace_tool(each.name)
    run = loopgrid.run(lambda: [each.run(order="A1", amount=25) for each in tools])
    assert [effect.tool for effect in run.effects] == ["eu_refund", "us_refund"]
