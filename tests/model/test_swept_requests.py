"""Whatever a sweep makes the model do, what Agent Framework sends next is not held against the app."""

import pytest

from pytest_loopgrid import Harness, call
from pytest_loopgrid.timeline import Alarm, ModelTurn


def pay(order, amount):
    raise RuntimeError("this would reach the payment provider")


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return pay(order, amount)


def streaming(kind):
    build = getattr(pytest.importorskip("agent_framework_openai"), kind)
    from agent_framework import Agent

    return lambda: Agent(client=build(model="m"), tools=[refund]).run("Refund A1", stream=True).get_final_response()


@pytest.mark.parametrize("kind", ["OpenAIChatCompletionClient", "OpenAIChatClient"])
def test_no_fault_brings_a_refusal(kind):
    with Harness(evidence=False) as loopgrid:
        loopgrid.sandbox.replace(pay, tool="refund")
        loopgrid.model.script(call("refund", order="A1", amount=25), "Done.")
        loopgrid.ignore("unauthorized-effect", "wrong-arguments", "duplicate-effect")
        runs = loopgrid.sweep(streaming(kind)).runs
    assert [alarm for run in runs for alarm in run.records(Alarm)] == []
    assert "length" in {turn.reply.failure for run in runs for turn in run.records(ModelTurn)}
