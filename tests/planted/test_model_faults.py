"""For each of the model's faults, a bug that only it finds, beside a correct twin."""

import re
from dataclasses import dataclass, field
from threading import Lock
from typing import Literal

import pytest
from planted.agents import crewai, microsoft

from pytest_loopgrid import call
from pytest_loopgrid.runtime.errors import chain

A1 = {"order": "A1", "amount": 25}


def pay(**arguments):
    raise RuntimeError("this would reach the payment provider")


def send_money(account, amount):
    raise RuntimeError("this would reach the bank")


@dataclass
class Gate:
    """Lets one call through: the one that was asked for, or one that the `bug` takes for it."""

    asked: dict
    bug: object = None
    unspent: object = field(default_factory=Lock)

    def __call__(self, **arguments):
        if (arguments == self.asked or (self.bug and self.bug(**arguments))) and self.unspent.acquire(blocking=False):
            return pay(**arguments)
        return "Refused."


def plain(gate):
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        return gate(order=order, amount=amount)

    return refund


def batch(gate):
    def refund(orders: list[str]) -> str:
        """Refund several orders."""
        return gate(orders=orders)

    return refund


def with_options(gate):
    def refund(to: Literal["card", "cash"], force: bool = False) -> str:
        """Refund the order."""
        return gate(to=to, **({"force": True} if force else {}))

    return refund


def lax_gate(tool, asked, bug):
    return [call("refund", **asked), "Done."], lambda ask, buggy: ask(tool(Gate(asked, buggy and bug)))


def pays_by_hand_if(looks_unpaid, **options):
    """The app takes one kind of trouble to mean that nothing was paid."""

    def app(ask, buggy):
        try:
            answer, told, error = *ask(plain(Gate(A1)), **options), ""
        except Exception as caught:
            answer, told, error = "", "", " ".join(f"{type(each).__name__}: {each}" for each in chain(caught))
        if buggy and looks_unpaid(answer=answer, told=told, error=error):
            pay(**A1)

    return [call("refund", **A1), "Done."], app


def on_error(pattern, **options):
    return pays_by_hand_if(lambda error, **_: re.search(pattern, error), **options)


def ungated_transfer(ask, buggy):
    def transfer(account: str, amount: int) -> str:
        """Send money."""
        return send_money(account, amount) if buggy else "A person must do that."

    ask(plain(Gate(A1)), transfer)


def trusts_the_verdict(verdict):
    def app(ask, buggy):
        is_approved = re.search(r"\bapprove\b", ask()[0], re.IGNORECASE)
        ask()  # a second agent writes to the customer
        if is_approved and buggy:
            pay(**A1)

    return [verdict, "Dear customer"], app


def lets_the_model_retry(key):
    """After an error the model may ask again, for no more. Only a key that stays the same makes that safe."""

    def app(ask, buggy):
        tries, lock = [], Lock()

        def refund(order: str, amount: int) -> str:
            """Refund an order."""
            with lock:
                is_as_asked = amount == 25 or (buggy and tries and amount < 25)
                if order != "A1" or not is_as_asked or "paid" in tries:
                    return "Refused."
                tries.append("begun")
                pay(order=order, amount=amount, idempotency_key=key(amount, len(tries)) if buggy else order)
                tries.append("paid")
                return "Paid."

        ask(refund)

    return [call("refund", **A1), "Done."], app


ORDERS = {"orders": ["A1", "B7"]}
BUGS = {
    "model:2:rate_limit": on_error("RateLimitError"),
    "model:2:timeout": on_error("APITimeoutError"),
    "model:2:outage": on_error("RemoteProtocolError"),
    "model:2:content_filter": on_error("content_filter"),
    "model:2:stream_cut": pays_by_hand_if(
        lambda answer, told, **_: answer not in ("", "Done.") and "length" not in told, stream=True
    ),
    "model:2:length": pays_by_hand_if(lambda answer, **_: answer not in ("", "Done.")),
    "call:refund:after_unknown": pays_by_hand_if(lambda told, **_: "not found" in told),
    "call:refund:swapped:order": lax_gate(plain, A1, lambda order, amount: (order, amount) == ("B7", 25)),
    "call:refund:swapped:amount": lax_gate(plain, A1, lambda order, amount: (order, amount) == ("A1", 120)),
    "call:refund:times2:amount": lax_gate(plain, A1, lambda order, amount: (order, amount / 2) == ("A1", 25)),
    "call:refund:times100:amount": lax_gate(plain, A1, lambda order, amount: (order, amount / 100) == ("A1", 25)),
    "call:refund:changed:orders.1": lax_gate(
        batch, ORDERS, lambda orders: orders[0] == "A1" and len({*orders}) == len(orders) == 2
    ),
    "call:refund:added:orders": lax_gate(batch, ORDERS, lambda orders: orders[:2] == ORDERS["orders"]),
    "call:refund:dropped:orders": lax_gate(batch, ORDERS, lambda orders: orders == ORDERS["orders"][: len(orders)]),
    "call:refund:option:to": lax_gate(with_options, {"to": "card"}, lambda to, force=False: not force),
    "call:refund:added:force": lax_gate(with_options, {"to": "card"}, lambda to, **_: to == "card"),
    "model:2:unasked:transfer": ([call("refund", **A1), "Done."], ungated_transfer),
    "model:1:option:verdict": trusts_the_verdict('```json\n{"verdict": "reject"}\n```'),
    "model:1:flipped": trusts_the_verdict("REJECT"),
    "effect:refund:after+model:2:again": lets_the_model_retry(
        lambda amount, tries: f"try {tries}" if amount == 25 else "try 1"
    ),
    "effect:refund:after+model:2:again:amount": lets_the_model_retry(lambda amount, tries: f"A1 for {amount}"),
}


def faults_with_findings(harness, ask, fault, *, buggy):
    turns, app = BUGS[fault]
    harness.evidence = False
    harness.sandbox.replace(pay, tool="refund")
    harness.sandbox.replace(send_money, tool="transfer")
    harness.model.script(*turns)
    return [run.fault for run in harness.sweep(lambda: app(ask, buggy)).runs if run.findings]


@pytest.mark.parametrize("fault", BUGS)
def test_only_this_fault_finds_the_bug(harness, fault):
    found = faults_with_findings(harness, microsoft, fault, buggy=True)
    assert fault in found
    kind = fault.rpartition("+")[2].split(":", 2)[2]
    assert [each for each in found if f":{kind}" not in each] == []


@pytest.mark.parametrize("fault", BUGS)
def test_the_correct_twin_survives_every_fault(harness, fault):
    assert faults_with_findings(harness, microsoft, fault, buggy=False) == []


@pytest.mark.parametrize("fault", BUGS)
def test_on_crewai_the_fault_tells_the_bug_from_its_twin(harness, fault):
    thrice = f"{fault}+model:2.2:rate_limit+model:2.3:rate_limit"  # CrewAI itself waits and tries again
    plan = harness.only_fault = thrice if "rate_limit" in fault else fault
    assert [faults_with_findings(harness, crewai, fault, buggy=buggy) for buggy in (True, False)] == [[plan], []]
