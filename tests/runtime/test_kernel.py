"""Stop in a notebook, on a real kernel."""

import time
from textwrap import dedent

import pytest
from jupyter_client.manager import start_new_kernel

SET_UP = """
    import os, sys, time
    os.environ.update(CREWAI_DISABLE_TELEMETRY="true", CREWAI_TRACING_ENABLED="false", OTEL_SDK_DISABLED="true")
    os.environ.update(OPENAI_API_KEY="made-up", OPENAI_BASE_URL="http://127.0.0.1:0")
    from pytest_loopgrid import Harness, call

    really_paid, calls = [], []

    def pay(order, amount):
        really_paid.append(order)

    def refund(order: str, amount: int) -> str:
        "Refund an order."
        calls.append(order)
        if len(calls) == stop_at:
            open("ready", "w").close()
            began = time.time()
            try:
                while time.time() < began + 60:
                    pass
            finally:
                calls.append("unwound")
        return pay(order, amount)

    def crewai(harness):
        from crewai import Agent
        from crewai.tools import tool
        return Agent(role="r", goal="g", backstory="b", llm="gpt-4o-mini", tools=[tool(refund)]).kickoff("Refund")

    def microsoft(harness):
        from agent_framework import Agent
        return Agent(client=harness.model.chat_client(), tools=[refund]).run("Refund")
"""
CELL = """
    calls.clear()
    stop_at = {stop_at}
    with Harness(evidence=False) as harness:
        harness.time_limit = 120
        harness.sandbox.replace(pay, tool="refund")
        harness.model.script(call("refund", order="A1", amount=25), "Done.")
        {method}(lambda: {framework}(harness))
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    manager, client = start_new_kernel(cwd=str(folder))

    def execute(code):
        return client.execute(dedent(code), stop_on_error=False)

    def reply():
        return client.get_shell_msg(timeout=120)["content"]

    try:
        execute(SET_UP)
        assert reply()["status"] == "ok"
        for framework in "crewai", "microsoft":
            execute(CELL.format(stop_at=0, method="harness.run", framework=framework))
            assert reply()["status"] == "ok"
        execute("environment = dict(os.environ)")
        reply()
        yield manager, execute, reply, folder / "ready"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize("framework", ["crewai", "microsoft"])
@pytest.mark.parametrize(("method", "stop_at"), [("harness.run", 1), ("harness.sweep", 2), ("await harness.asweep", 2)])
def test_stop_ends_the_app_before_the_harness_closes(kernel, framework, method, stop_at):
    manager, execute, reply, ready = kernel
    execute(CELL.format(stop_at=stop_at, method=method, framework=framework))
    deadline = time.monotonic() + 60
    while not ready.exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    ready.unlink()
    manager.interrupt_kernel()
    assert reply()["ename"] in ("KeyboardInterrupt", "CancelledError")
    execute("""
        assert calls[stop_at:] == ["unwound"], calls
        assert not really_paid
        assert dict(os.environ) == environment
    """)
    assert reply().get("traceback", []) == []
