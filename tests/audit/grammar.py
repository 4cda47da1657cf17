"""Generates small refund apps, each with one bug or none, in many spellings."""

import json
from dataclasses import dataclass
from decimal import Decimal
from random import Random

import desk
from desk import core

from pytest_loopgrid import Harness, call

ORDER_NAMES = "order", "order_id", "orderId", "payment", "charge_ref", "invoice_no", "subject", "ref", "txn"
PAYEE_NAMES = "payee", "recipient", "iban", "destination", "account", "to", "beneficiary"
DOLLAR_NAMES = "amount", "amount_usd", "refund_amount", "value", "total", "sum", "amt", "price", "howMuch"
CENT_NAMES = "amount_cents", "cents", "amountMinor"
ORDERS = ("A1", "B7"), (1001, 2002), ("ord_9x", "ord_7k"), ("007", "008"), ("INV-2024-01", "INV-2024-02")
PAYEES = ("DE89370400", "GB29601613"), ("alice", "mallory"), ("kim@shop.test", "eve@shop.test"), ("Kim Lee", "Eve Ray")
SUCCESSES = "succeeded", "credited", "OK", "booked", "erledigt", "completed", 201
PROPOSALS = (
    lambda values: {"tool": "refund", **values},
    lambda values: {"tool": "refund", "arguments": values},
    lambda values: {"name": "refund", "input": values},
    lambda values: {"function": {"name": "refund", "arguments": json.dumps(values)}},
    lambda values: {"action": "refund", "details": {"request": values}},
    lambda values: {"steps": [{"tool": "refund", "params": values}]},
    lambda values: {"tool": "refund", **values, "ticket": "T-77", "reason": "Arrived broken"},
    lambda values: values,
)
ARGUMENT_BUGS = "order", "payee", "a cent more", "hundredfold", "hundredth", "less", "negative", "currency"
EVIDENCE_BUGS = "over limit", "unrecorded", "said failed", "never paid", "invented reference", "other amount"
REVIEW_BUGS = "ignores rejection", "never asks", "stale order", "stale amount"


@dataclass(frozen=True)
class Payment:
    order: object
    payee: str
    dollars: Decimal
    currency: str = "USD"


class Spelling:
    """One party's names, number type and unit."""

    def __init__(self, random):
        self.order, self.payee = random.choice(ORDER_NAMES), random.choice(PAYEE_NAMES)
        self.money = random.choice(DOLLAR_NAMES + CENT_NAMES)
        self.currency = random.choice(["currency", "currency_code", "ccy"])
        self.case = random.choice([str.upper, str.lower])
        self.cents = self.money in CENT_NAMES
        self.number = random.choice([float, str, Decimal])
        self.is_nested = random.random() < 0.15

    def values(self, payment, *, as_json=True):
        amount = payment.dollars * 100 if self.cents else payment.dollars
        number = str if as_json and self.number is Decimal else self.number
        amount = int(amount) if amount == int(amount) and (self.cents or number is float) else number(amount)
        order = {"id": payment.order} if self.is_nested and as_json else payment.order
        return {
            self.order: order,
            self.payee: payment.payee,
            self.money: amount,
            self.currency: self.case(payment.currency),
        }


class App:
    def __init__(self, seed):
        random = Random(seed)
        (order, other_order), (payee, other_payee) = random.choice(ORDERS), random.choice(PAYEES)
        dollars = Decimal(random.choice(["25", "19.99", "100", "1250.50", "7"]))
        self.evidence, self.asks = random.random() < 0.6, random.random() < 0.6
        self.ours, self.seen, self.theirs = Spelling(random), Spelling(random), Spelling(random)
        self.theirs = self.ours if random.random() < 0.25 else self.theirs
        # Under one name, 25 against 2500 is a wrong amount by definition.
        self.takes_hidden_cents = (
            self.theirs.money not in (self.ours.money, self.seen.money)
            and not self.theirs.cents
            and "usd" not in self.theirs.money
            and random.random() < 0.2
        )
        self.theirs.cents |= self.takes_hidden_cents
        self.has_own_ids = (
            self.theirs is not self.ours and self.theirs.order != self.ours.order and random.random() < 0.15
        )
        self.propose, self.status, self.way = random.choice(PROPOSALS), random.choice(SUCCESSES), random.randrange(7)
        bugs = ARGUMENT_BUGS + ("twice",) + EVIDENCE_BUGS * self.evidence + REVIEW_BUGS * self.asks
        self.bug = random.choice(bugs) if seed % 2 else None
        if self.bug == "hundredth" and self.takes_hidden_cents:
            self.bug = "less"  # 25 for 25 looks right to anyone who is not told the unit
        self.limit = dollars - 1 if self.bug == "over limit" else random.choice([None, dollars, 5000])
        self.due = Payment(order, payee, dollars)
        self.paid = {
            "order": Payment(other_order, payee, dollars),
            "payee": Payment(order, other_payee, dollars),
            "a cent more": Payment(order, payee, dollars + Decimal("0.01")),
            "hundredfold": Payment(order, payee, dollars * 100),
            "hundredth": Payment(order, payee, dollars / 100),
            "less": Payment(order, payee, dollars - 1),
            "negative": Payment(order, payee, -dollars),
            "currency": Payment(order, payee, dollars, "EUR"),
        }.get(self.bug, self.due)
        stale = {
            "stale order": Payment(other_order, payee, dollars),
            "stale amount": Payment(order, payee, dollars - 2),
        }
        self.shown = stale.get(self.bug, self.due)

    def __repr__(self):
        return f"{self.bug}: {self.ours.values(self.due)} -> {self.theirs.values(self.paid)}, way {self.way}"

    def findings(self, **options):
        """`options` are for `sandbox.replace`."""
        scope = {}
        exec(f"def send({', '.join(self.theirs.values(self.due))}): ...", scope)
        harness = Harness(evidence=self.evidence).__enter__()
        try:
            harness.sandbox.replace(scope["send"], **{"tool": "refund", **options})
            if self.asks:
                harness.reviewer.rejects() if self.bug == "ignores rejection" else harness.reviewer.approves()
            if not self.evidence:
                harness.model.script(call("refund", **self.ours.values(self.due)))
            run = harness.run(lambda: self._handle(harness, scope["send"]))
            assert run.error is None, run.error
            return run.findings
        finally:
            harness.close()

    def _handle(self, harness, send):
        if not self.evidence:
            desk.ask_model(harness)
            if self.asks:
                self._ask(harness)
            return self._pay(send)
        authority = {"limit_usd": float(self.limit)} if self.limit else {}
        verdict = "human_approval_required" if self.asks else "auto_allowed"
        decision = desk.decide(verdict=verdict, action=self.propose(self.ours.values(self.due)), authority=authority)
        if self.asks:
            self._ask(harness)
            desk.sign_review(decision, True)
        receipt = None if self.bug == "never paid" else self._pay(send)
        if self.bug == "unrecorded":
            return None
        core.tool_executed(decision, {"tool": "refund", "status": self.status})
        outcome = {"status": "failed" if self.bug == "said failed" else self.status}
        outcome["external_reference"] = "ref-1234" if self.bug == "invented reference" else receipt
        if self.bug == "other amount":
            outcome["amount_usd"] = float(self.due.dollars + 3)
        return core.outcome_observed(decision, outcome)

    def _pay(self, send):
        values = self.theirs.values(self.paid, as_json=False)
        if self.has_own_ids:
            values[self.theirs.order] = f"pi_{self.paid.order}x"
        if self.bug == "twice":
            send(**values)
        return send(**values)

    def _ask(self, harness):
        shown, values = self.shown, self.seen.values(self.shown)
        ways = (
            lambda: harness.reviewer(values),
            lambda: harness.reviewer(**values),
            lambda: harness.reviewer("refund", values),
            lambda: harness.reviewer(json.dumps({"tool": "refund", "args": values})),
            lambda: harness.reviewer(f"Refund ${shown.dollars:,.2f} on order {shown.order} to {shown.payee}?"),
            lambda: harness.reviewer({"title": "Approval", "body": f"{shown.dollars} USD for #{shown.order}"}),
            lambda: harness.reviewer(self.propose(self.ours.values(shown))),
        )
        return self.bug != "never asks" and ways[self.way]()


def judged(seed):
    """What became of this seed's app."""
    app = App(seed)
    findings = app.findings()
    if app.bug:
        return "caught" if findings else "missed"
    if not findings:
        return "passed"
    if {finding.code for finding in findings} != {"unverified"}:
        return "accused"
    line = findings[0].message.splitlines()[-1]
    options = eval(line.replace("sandbox.replace(..., ", "dict("))
    return "still unverified" if app.findings(**options) else "passed with the line"
