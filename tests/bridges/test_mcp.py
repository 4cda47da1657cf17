"""CrewAI's MCP tools retry, and hide failures, beneath the gate."""

import asyncio
import socket
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from bridges.desks import terms
from crewai.mcp.client import MCPClient
from crewai.mcp.transports.http import HTTPTransport
from crewai.tools import mcp_tool_wrapper
from crewai.tools.mcp_native_tool import MCPNativeTool
from pydantic import create_model

from pytest_loopgrid import Core
from pytest_loopgrid.bridges.crewai import LoopGridCrewAI

pytestmark = pytest.mark.filterwarnings("ignore:Use `streamable_http_client`")
SCHEMA = {"description": "Refund", "args_schema": create_model("Arguments", order=(str, ...))}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    ledger = tmp_path_factory.mktemp("mcp") / "ledger"
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, Path(__file__).with_name("refund_server.py"), ledger, str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("running on" in line for line in process.stderr)
            yield f"http://127.0.0.1:{port}/mcp", ledger
        finally:
            process.kill()


def native(url, seconds, monkeypatch):
    def client():
        return MCPClient(HTTPTransport(url), execution_timeout=seconds, max_retries=2)

    return MCPNativeTool(client, "refund", SCHEMA, "shop")


def by_url(url, seconds, monkeypatch):
    monkeypatch.setattr(mcp_tool_wrapper, "MCP_TOOL_EXECUTION_TIMEOUT", seconds)
    monkeypatch.setattr(mcp_tool_wrapper, "MCP_MAX_RETRIES", 2)
    return mcp_tool_wrapper.MCPToolWrapper({"url": url}, "refund", SCHEMA, "shop")


async def on_a_loop(tool, order):
    return tool.run(order=order)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("make", [native, by_url])
@pytest.mark.parametrize(
    ("order", "paid", "status"), [("A1", 1, "completed"), ("declined", 0, "failed"), ("slow", 1, "effect_unknown")]
)
def test_a_call_is_sent_once_and_signed_as_it_ended(server, monkeypatch, make, order, paid, status):
    url, ledger = server
    ledger.write_text("")
    refund, bridge = make(url, 2 if order == "slow" else 30, monkeypatch), LoopGridCrewAI(client=Core().client())
    name = "refund" if order == "declined" else refund.name  # with or without the server's prefix
    decision = bridge.start_decision(**terms(proposed_action={"tool": name, "order": order}))["decision_id"]
    with (
        bridge.decision_context(decision),
        pytest.raises(RuntimeError) if (make, order) == (native, "slow") else nullcontext(),
    ):
        # With no loop running, CrewAI's native tool fails as it disconnects from an HTTP server.
        asyncio.run(on_a_loop(refund, order)) if make is native else refund.run(order=order)
    bridge.shutdown()
    events = bridge.get_decision(decision)["events"]
    assert ledger.read_text().split() == [order] * paid
    assert [each["payload"]["status"] for each in events if each["event_type"] == "tool_executed"] == [status]
