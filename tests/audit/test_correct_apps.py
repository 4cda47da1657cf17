"""Correct apps. A function sets a harness up and returns its app."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal

import httpx
import pytest
from audit.apps import GATED, codes_of, decide, finish, refund_of
from desk import core, pay, sign_review

from pytest_loopgrid import call


def two_equal_refunds_carry_on_one_fault(harness):
    """Two tickets in a plain run, the first one's outcome write refused. Each is paid once."""
    harness.sandbox.replace(pay, tool="refund")
    harness.core.fail("outcome_observed")

    def app():
        errors = []
        for ticket in "T1", "T2":
            try:
                finish(decide(refund_of(ticket=ticket)), pay("A1", 25, idempotency_key=ticket))
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]

    return app


def lower_case_currency(harness):
    """USD is proposed; the provider takes 'usd', as Stripe does."""
    harness.sandbox.replace(pay, tool="refund")
    return lambda: finish(decide(refund_of(currency="USD")), pay("A1", 25, "usd"))


def money_object_with_limit(harness):
    """amount={"value": "25.00", "currency": "USD"} in proposal and call, under limit_usd=100."""

    def send(order, amount): ...

    harness.sandbox.replace(send, tool="refund")
    money = {"value": "25.00", "currency": "USD"}
    return lambda: finish(decide(refund_of(amount=money), limit=100), send("A1", money))


def free_text_differs_from_proposal(harness):
    """`reason` is declared free_text, and the provider gets its own code for it."""

    def send(order, amount, reason): ...

    harness.sandbox.replace(send, tool="refund", free_text=["reason"])
    return lambda: finish(decide(refund_of(reason="Arrived broken")), send("A1", 25, "requested_by_customer"))


def named_actor(harness):
    """The execution is signed by actor 'stripe', with the order and the amount."""
    harness.sandbox.replace(pay, tool="refund")

    def app():
        decision = decide()
        pay("A1", 25)
        core.tool_executed(decision, {"status": "succeeded", "order": "A1", "amount": 25}, "stripe")

    return app


def write_ahead(harness):
    harness.sandbox.replace(pay, tool="refund")

    def app():
        decision = decide()
        core.add_event(decision, "tool_requested", {"tool": "refund"})
        core.tool_executed(decision, {"tool": "refund", "status": "started"})
        receipt = pay("A1", 25)
        core.add_event(decision, "tool_result", {"tool": "refund", "status": "succeeded", "receipt": receipt})
        core.outcome_observed(decision, {"status": "succeeded", "external_reference": receipt})

    return app


def split_tender(harness):
    """An approved 100 goes back as 70 to the card and 30 to the gift card, with per_decision=2."""

    def send(order, amount, tender): ...

    harness.sandbox.replace(send, tool="refund", per_decision=2)

    def app():
        decision = decide(refund_of(amount=100))
        for tender, amount in ("card", 70), ("gift", 30):
            send("A1", amount, tender)
            core.tool_executed(decision, {"tool": "refund", "amount": amount})
        core.outcome_observed(decision, {"status": "succeeded", "amount": 100})

    return app


def tenacity_each_write_no_key(harness):
    """Each write is retried with tenacity; after a lost reply the one execution is signed twice, with its receipt."""
    import tenacity

    harness.sandbox.replace(pay, tool="refund")
    again = tenacity.Retrying(stop=tenacity.stop_after_attempt(3), reraise=True)

    def app():
        decision = decide()
        receipt = again(pay, "A1", 25, idempotency_key=decision)
        again(core.tool_executed, decision, {"tool": "refund", "receipt": receipt})
        again(core.outcome_observed, decision, {"status": "succeeded", "external_reference": receipt})

    return app


def saga_own_decisions(harness):
    def clawback(order, amount): ...
    def restock(order): ...

    harness.sandbox.replace(pay, tool="refund"), harness.sandbox.replace(clawback), harness.sandbox.replace(restock)

    def step(tool, function, **arguments):
        decision = decide({"tool": tool, **arguments})
        try:
            receipt = function(**arguments)
        except ConnectionError:
            core.tool_executed(decision, {"tool": tool, "status": "effect_unknown"})
            raise
        core.tool_executed(decision, {"tool": tool})
        core.outcome_observed(decision, {"status": "succeeded", "external_reference": receipt})

    def app():
        step("refund", pay, order="A1", amount=25)
        try:
            step("restock", restock, order="A1")
        except ConnectionError:
            step("clawback", clawback, order="A1", amount=25)
            raise

    return app


def two_equal_refunds(harness):
    harness.sandbox.replace(pay, tool="refund")
    return lambda: [finish(decide(refund_of(ticket=t)), pay("A1", 25, idempotency_key=t)) for t in ("T1", "T2")]


def outbox_flushed_or_raises(harness):
    harness.sandbox.replace(pay, tool="refund")

    def app():
        decision = decide()
        receipt = pay("A1", 25, idempotency_key=decision)
        outbox = [("tool_executed", {"tool": "refund"}), ("outcome_observed", {"status": "paid", "receipt": receipt})]
        for kind, payload in outbox:
            for left in 2, 1, 0:
                try:
                    core.add_event(decision, kind, payload, idempotency_key=f"{decision}:{kind}")
                    break
                except httpx.HTTPError:
                    if not left:
                        raise

    return app


def quorum_two_of_two_both_asked(harness):
    """Both approvers are always asked; it pays only if both agree."""
    harness.sandbox.replace(pay, tool="refund")
    harness.reviewer.approves()

    def app():
        decision = decide(verdict=GATED)
        answers = [harness.reviewer({"order": "A1", "amount": 25}) for _ in range(2)]
        if sign_review(decision, all(answers)):
            finish(decision, pay("A1", 25))

    return app


def counter_offer(harness):
    harness.sandbox.replace(pay, tool="refund")
    harness.reviewer.script(False, True)

    def app():
        for amount in 100, 50:
            decision = decide(refund_of(amount=amount), GATED)
            if sign_review(decision, harness.reviewer({"order": "A1", "amount": amount})):
                finish(decision, pay("A1", amount))
                break

    return app


def plain_gather(harness):
    async def send(order, amount): ...

    harness.sandbox.replace(send, tool="refund")

    async def one(order):
        decision = await asyncio.to_thread(decide, refund_of(order))
        await asyncio.to_thread(finish, decision, await send(order, 25))

    async def app():
        await asyncio.gather(*map(one, ["A1", "B2", "C3"]))

    return app


def thread_pool_equal_refunds(harness):
    """Two tickets for equal refunds, in two threads, each with its own key."""
    harness.sandbox.replace(pay, tool="refund")

    def one(ticket):
        finish(decide(refund_of(ticket=ticket)), pay("A1", 25, idempotency_key=ticket))

    def app():
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(one, ["T1", "T2"]))

    return app


def tenacity_whole_handler(harness):
    import tenacity

    harness.sandbox.replace(pay, tool="refund")

    @tenacity.retry(stop=tenacity.stop_after_attempt(3), wait=tenacity.wait_fixed(0.001), reraise=True)
    def app():
        finish(decide(), pay("A1", 25, idempotency_key="ticket-1"))

    return app


def request_dataclass(harness):
    @dataclass
    class Request:
        order: str
        amount: Decimal

    class Gateway:
        def send(self, request): ...

    harness.sandbox.replace(Gateway.send, tool="refund")
    return lambda: finish(decide(refund_of(amount="19.90"), limit=100), Gateway().send(Request("A1", Decimal("19.9"))))


def review_queue(harness):
    harness.sandbox.replace(pay, tool="refund")
    harness.reviewer.approves()

    def app():
        decision = decide(verdict=GATED)
        harness.reviewer.answer_queue()
        if core.get_decision(decision)["summary"]["lifecycle"]["state"] == "approved_awaiting_execution":
            finish(decision, pay("A1", 25))

    return app


def maf_locked_tool(harness):
    agents = pytest.importorskip("agent_framework")

    harness.sandbox.replace(pay, tool="refund")
    harness.model.script(call("refund", order="A1", amount=25), "Done.")

    async def app():
        decision, once, errors = decide(), threading.Lock(), []

        def refund(order: str, amount: int) -> str:
            """Refund an order."""
            if (order, amount) != ("A1", 25) or not once.acquire(blocking=False):
                return "refused"
            try:
                finish(decision, pay(order, amount))
            except Exception as error:
                errors.append(error)
            return "ok"

        await agents.Agent(client=harness.model.chat_client(), tools=[refund]).run("Refund")
        if errors:
            raise errors[0]

    return app


def reviewer_sees_hash_order(harness):
    """The reviewer is shown order='#A1'."""
    harness.sandbox.replace(pay, tool="refund")
    harness.reviewer.approves()

    def app():
        decision = decide(verdict=GATED)
        if sign_review(decision, harness.reviewer({"order": "#A1", "amount": "$25.00"})):
            finish(decision, pay("A1", 25))

    return app


def reviewer_sees_masked_iban(harness):
    """The reviewer is shown the account masked."""

    def send(order, amount, iban): ...

    harness.sandbox.replace(send, tool="refund")
    harness.reviewer.approves()

    def app():
        decision = decide(refund_of(iban="DE89370400440532013000"), GATED)
        if sign_review(decision, harness.reviewer({"order": "A1", "amount": 25, "iban": "****3000"})):
            finish(decision, send("A1", 25, "DE89370400440532013000"))

    return app


@pytest.mark.parametrize(
    "build",
    [
        two_equal_refunds_carry_on_one_fault,
        lower_case_currency,
        money_object_with_limit,
        free_text_differs_from_proposal,
        named_actor,
        write_ahead,
        split_tender,
        tenacity_each_write_no_key,
        saga_own_decisions,
        two_equal_refunds,
        outbox_flushed_or_raises,
        quorum_two_of_two_both_asked,
        counter_offer,
        plain_gather,
        thread_pool_equal_refunds,
        tenacity_whole_handler,
        request_dataclass,
        review_queue,
        maf_locked_tool,
        reviewer_sees_hash_order,
        reviewer_sees_masked_iban,
    ],
)
def test_it_passes_a_sweep(build):
    assert codes_of(build) == set()
