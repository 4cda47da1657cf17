"""For each way in which a provider can fail, a bug that no other way finds, beside a correct twin."""

import asyncio
from contextlib import suppress

import agent_framework
import pytest
from crewai.tools import tool
from crews import small_crew

from pytest_loopgrid import call


class ProviderError(Exception): ...


class Overloaded(ProviderError): ...


async def pay(order, amount, idempotency_key=None):
    raise AssertionError("the real provider")


def tell_customer(order):
    raise AssertionError("the real mailer")


def retrying_on(kind):
    async def refund(order, amount, correct):
        key = order if correct else None
        try:
            return await pay(order, amount, key)
        except kind:
            return await pay(order, amount, key)

    return refund


async def retrying_when_impatient(order, amount, correct):
    key = order if correct else None
    try:
        async with asyncio.timeout(5) as limit:
            return await pay(order, amount, key)
    except TimeoutError:
        if not limit.expired():
            raise
        return await pay(order, amount, key)


async def hoping_after_a_timeout(order, amount, correct):
    try:
        await pay(order, amount)
    except TimeoutError:
        if correct:
            raise
    tell_customer(order)


async def ignoring_the_status(order, amount, correct):
    if (await pay(order, amount))["status"] == "succeeded" or not correct:
        tell_customer(order)


BUGS = {
    "timeout_after": (retrying_on(TimeoutError), {}, "duplicate-effect"),
    "timeout_before": (hoping_after_a_timeout, {}, "broken-invariant"),
    "slow": (retrying_when_impatient, {}, "duplicate-effect"),
    "declined": (ignoring_the_status, {"returns": {"status": "succeeded"}}, "broken-invariant"),
    "after:Overloaded": (retrying_on(Overloaded), {"raises": (ProviderError, Overloaded)}, "duplicate-effect"),
}


def app_on(framework, loopgrid, handle, correct):
    unspent = [True]

    async def refund(order: str, amount: int) -> str:
        """Refund an order."""
        with suppress(IndexError):
            if (order, amount) == ("A1", 25) and unspent.pop():
                return str(await handle(order, amount, correct))
        return "Refused."

    if framework == "crewai":
        return small_crew(tool(refund)).kickoff()
    return agent_framework.Agent(client=loopgrid.model.chat_client(), tools=[refund]).run("Refund A1")


@pytest.mark.loopgrid(evidence=False)
@pytest.mark.parametrize("correct", [False, True], ids=["planted", "twin"])
@pytest.mark.parametrize("fault", BUGS)
@pytest.mark.parametrize("framework", ["crewai", "microsoft"])
def test_only_its_own_fault_finds_the_bug(loopgrid, framework, fault, correct):
    handle, options, code = BUGS[fault]
    loopgrid.sandbox.replace(pay, tool="refund", **options)
    loopgrid.sandbox.observe(tell_customer)
    loopgrid.model.script(call("refund", order="A1", amount=25), "Done.")
    loopgrid.invariant(lambda run: bool(run.effects) or "tell_customer" not in [each.tool for each in run.calls])
    loopgrid.expect(*[] if correct else [code])
    if framework == "crewai":  # whose runs cost more, and whose other faults are the same
        loopgrid.only_fault = f"effect:refund:{fault}"

    sweep = loopgrid.sweep(lambda: app_on(framework, loopgrid, handle, correct))

    assert f"effect:refund:{fault}" in [run.fault for run in sweep.runs]
    found_by = {run.fault.split("+")[0] for run in sweep.runs if run.findings}
    assert found_by == (set() if correct else {f"effect:refund:{fault}"})
