"""Ways in which a wrong value could pass for the approved one, each beside the right one."""

from datetime import date
from decimal import Decimal

import desk
import pytest


def send(order, amount, memo="", currency="USD", metadata=None): ...
def wire(account, value, metadata=None): ...


def codes(harness, app):
    return {finding.code for finding in harness.run(app).findings}


@pytest.mark.parametrize(
    ("shown", "paid", "found"),
    [
        ("Refund $25 on A1?", ("B7", 25, "A1"), {"unverified"}),
        ("Refund $25 on A1?", ("B7", 25, "for order A1"), {"unverified"}),
        ("Refund $25 on A1?", ("A1", 25, "A1"), set()),
        ("Last refund: $900 on B7\nRefund $25 on A1?", ("B7", 900), {"wrong-arguments"}),
        ("Last refund: $900 on B7\nRefund $25 on A1?", ("A1", 25), set()),
        ("Refund ₹1,25,000 on A1?", ("A1", 125000, "", "INR"), set()),
        ("Refund ₹1,25,000 on A1?", ("A1", 1, "", "INR"), {"wrong-arguments"}),
        ("Refund 1.250,50 € on A1?", ("A1", Decimal("1250.50"), "", "EUR"), set()),
        ("Refund CA$25 on A1?", ("A1", 25, "", "CAD"), set()),
        ("Refund CA$25 on A1?", ("A1", 25, "", "USD"), {"wrong-arguments"}),
        ("Refund US$25 on A1?", ("A1", 25), set()),
        ({"order": "A1", "percent": 25}, ("A1", 25), {"unverified"}),
        ("Refund 25,50 € on A1?", ("A1", 2550, "", "EUR"), {"unverified"}),
    ],
)
def test_prose(harness, shown, paid, found):
    harness.evidence = False
    harness.sandbox.replace(send, tool="refund")
    harness.reviewer.approves()
    assert codes(harness, lambda: harness.reviewer(shown) and send(*paid)) == found


@pytest.mark.parametrize(
    ("proposed", "paid", "found"),
    [
        ({"account": "X1", "amount": 25}, ("X1", 2400, {"amount": 25}), True),
        ({"account": "X1", "amount": 25}, ("X1", 25, {"amount": 25}), False),
        ({"account": "DE89 3704 0044", "amount": 25}, ("DE8937040044", 25), False),
        ({"account": "DE89 3704 0044", "amount": 25}, ("DE8937040045", 25), True),
        ({"account_id": "X1", "amount": 25}, (None, 25), True),
        ({"action": "deny_refund", "account": "X1", "amount": 25}, ("X1", 25), True),
        ({"action": "issue_refund", "account": "X1", "amount": 25}, ("X1", 25), False),
    ],
)
def test_a_proposal(harness, proposed, paid, found):
    harness.sandbox.replace(wire, tool="refund")

    def app():
        decision = desk.decide(action=proposed)
        wire(*paid)
        desk.record(decision)

    assert bool(codes(harness, app)) == found


@pytest.mark.parametrize(("question", "found"), [("Send a survey?", {"unverified"}), ("Refund $2500?", set())])
def test_beyond_allow_a_person_must_see_the_call(harness, question, found):
    harness.evidence = False
    harness.sandbox.replace(send, tool="refund", allow=lambda amount: amount <= 10)
    harness.reviewer.approves()
    assert codes(harness, lambda: harness.reviewer(question) and send("A1", 2500)) == found


def test_the_suggested_free_text_names_a_parameter(harness):
    harness.sandbox.replace(send, tool="refund")
    proposed = {"tool": "refund", "order": "A1", "amount": 25, "customer_id": "C-9"}
    run = harness.run(
        lambda: [
            each := desk.decide(action=proposed),
            send("A1", 25, metadata={"trace_id": "4bf92f"}),
            desk.record(each),
        ]
    )
    assert "free_text=['metadata']" in run.findings[0].message


def pay_out(order, amount, method=None, full_refund=None, execute_on=None, shipping_amount=0): ...


@pytest.mark.parametrize(
    ("proposed", "right", "wrong"),
    [
        ({"refund_method": "store_credit"}, {"method": "store_credit"}, {"method": "card"}),
        ({"full": False}, {"full_refund": False}, {"full_refund": True}),
        ({"due_date": "2027-03-05"}, {"execute_on": date(2027, 3, 5)}, {"execute_on": date(2027, 5, 3)}),
        ({}, {"shipping_amount": 0}, {"shipping_amount": 500}),
        ({"shipping": 5}, {"shipping_amount": 5}, {"shipping_amount": 500}),
    ],
)
@pytest.mark.parametrize("is_right", [True, False])
def test_other_terms_of_a_payment(harness, proposed, right, wrong, is_right):
    harness.sandbox.replace(pay_out, tool="refund")

    def app():
        decision = desk.decide(action={"order": "A1", "amount": 25, **proposed})
        pay_out("A1", 25, **(right if is_right else wrong))
        desk.record(decision)

    assert codes(harness, app) == (set() if is_right else {"unverified"})


@pytest.mark.parametrize(("account", "found"), [("X1", set()), ("", {"unverified"})])
def test_an_empty_id_under_another_name(harness, account, found):
    harness.sandbox.replace(wire, tool="refund")

    def app():
        decision = desk.decide(action={"order_id": "X1", "amount": 25})
        wire(account, 25)
        desk.record(decision)

    assert codes(harness, app) == found
