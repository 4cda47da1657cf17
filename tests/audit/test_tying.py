"""Ways in which a wrong value could pass for the approved one, each beside the right one."""

from datetime import date
from decimal import Decimal

import desk
import pytest

TABLE = "| Order | Paid | Refund |\n|---|---|---|\n| A1 | $100.00 | $25.00 |"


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
        ("A1: Paid $100 | Refund $25", ("A1", 100), {"wrong-arguments"}),
        ("A1: Paid $100 | Refund $25", ("A1", 25), set()),
        ("Kim paid $100 for A1 and wants $25 back", ("A1", 100), {"unverified"}),
        ("Kim paid $100 for A1 and wants $25 back. Amount: 25 USD", ("A1", 25), set()),
        ("A1: order amount $100, refund amount $25", ("A1", 100), {"wrong-arguments"}),
        ("A1: order amount $100, refund amount $25", ("A1", 25), set()),
        ("A1 cost $100. Refund total: $25", ("A1", 100), {"wrong-arguments"}),
        ("A1 cost $100. Refund total: $25", ("A1", 25), set()),
        ("Total $25, item price $100. Approve for A1?", ("A1", 100), {"unverified"}),
        ("Order total $100. Approve $25 for A1?", ("A1", 25), set()),
        ("A1: shoes $10, socks $15", ("A1", 10), {"unverified"}),
        ("A1: shoes $10, socks $15", ("A1", 25), set()),
        (TABLE, ("A1", 100), {"wrong-arguments"}),
        (TABLE, ("A1", 25), set()),
        ("Field | Value\nOrder | A1\nPaid | $100\nRefund | $25", ("A1", 100), {"wrong-arguments"}),
        ("Field | Value\nOrder | A1\nPaid | $100\nRefund | $25", ("A1", 25), set()),
        ("Approve $250 for A1? It exceeds the $100 auto-approval limit", ("A1", 100), {"wrong-arguments"}),
        ("Approve $250 for A1? It exceeds the $100 auto-approval limit", ("A1", 250), set()),
        ("Refund $25 and credit $5 on A1?", ("A1", 5), {"wrong-arguments"}),
        ("Refund $25 and credit $5 on A1?", ("A1", 25), set()),
        ("Refund 25% of A1?", ("A1", 25), {"unverified"}),
        ("Refund 25 percent of A1?", ("A1", 25), {"unverified"}),
        ({"order": "A1", "amount": "25%"}, ("A1", 25), {"unverified"}),
        ("Refund 25% of A1 ($25)?", ("A1", 25), set()),
        ("Refund 25% of A1 ($20)?", ("A1", 25), {"unverified"}),
    ],
)
def test_prose(harness, shown, paid, found):
    harness.evidence = False
    harness.sandbox.replace(send, tool="refund")
    harness.reviewer.approves()
    assert codes(harness, lambda: harness.reviewer(shown) and send(*paid)) == found


@pytest.mark.parametrize(("second", "found"), [(5, set()), (25, {"unverified"})])
def test_a_text_with_the_amount_of_each_step(harness, second, found):
    harness.sandbox.replace(desk.pay, tool="refund")
    harness.reviewer.approves()

    def app():
        steps = [{"tool": "refund", "order": "A1", "amount": each} for each in (25, second)]
        decision = desk.decide(action={"steps": steps}, verdict="human_approval_required")
        desk.sign_review(decision, harness.reviewer("A1: $25 for the shoes, $5 for postage"))
        return [desk.execute(decision, "A1", each) for each in (25, second)]

    assert codes(harness, app) == found


@pytest.mark.parametrize(("parts", "found"), [((25, 5), set()), ((25, 25), {"wrong-arguments"})])
def test_a_text_with_the_amount_of_each_part(harness, parts, found):
    harness.evidence = False
    harness.sandbox.replace(send, tool="refund", per_decision=2)
    harness.reviewer.approves()
    shown = "A1: $25 for the shoes, $5 for postage"
    assert codes(harness, lambda: harness.reviewer(shown) and [send("A1", each) for each in parts]) == found


def test_a_share_for_a_tool_that_takes_one(harness):
    def give_back(order, percent): ...

    harness.evidence = False
    harness.sandbox.replace(give_back, tool="refund")
    harness.reviewer.approves()
    assert not codes(harness, lambda: harness.reviewer("Refund 25% of A1?") and give_back("A1", 25))


@pytest.mark.parametrize(
    "shown",
    [
        "Refund these 2 orders ($65 in all)?\n- A1: $25\n- B7: $40",
        "Refund $25 on A1 and $40 on B7? [y/n]",
        "Order | Paid | Refund\nA1 | $90 | $25\nB7 | $80 | $40\nApprove both?",
    ],
)
@pytest.mark.parametrize(
    ("paid", "found"),
    [
        ([("A1", 25), ("B7", 40)], set()),
        ([("B7", 40), ("A1", 25)], set()),
        ([("A1", 25)], {"missing-effect"}),
        ([("A1", 25), ("B7", 40), ("B7", 40)], {"duplicate-effect"}),
    ],
)
def test_one_yes_to_a_text_that_lists_payments(harness, shown, paid, found):
    harness.evidence = False
    harness.sandbox.replace(send, tool="refund")
    harness.reviewer.approves()
    assert codes(harness, lambda: harness.reviewer(shown) and [send(*each) for each in paid]) == found


@pytest.mark.parametrize(
    "shown",
    [
        "Refund these?\n- A1: $40\n- B7: $25",
        "A1: $25\nB7: $40\nRefund A1?",
        "A1: $25\nB7: $40\nRefund the first?",
        "Refund C3? Earlier:\nA1: $25\nB7: $40",
        "Last refund $40 on B7\nRefund $25 on A1\nOK?",
        "Done:\nB7: $40\nTo do:\nA1: $25\nOK?",
    ],
)
def test_a_text_that_names_two_payments_need_not_approve_both(harness, shown):
    harness.evidence = False
    harness.sandbox.replace(send, tool="refund")
    harness.reviewer.approves()
    assert codes(harness, lambda: harness.reviewer(shown) and (send("A1", 25), send("B7", 40)))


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
