"""An app with no LoopGrid is judged against the script and the reviewer."""

from contextlib import suppress

import desk
import pytest
from desk import ask_model, pay

from pytest_loopgrid import call


@pytest.fixture(autouse=True)
def _no_evidence(harness, codes):
    harness.evidence = False
    harness.model.script(call("refund", order="A1", amount=25), "Done.")


def agent(harness, allow):
    results = []
    while asked := ask_model(harness, *results):
        results.append(allow(asked.arguments, results) and pay(**asked.arguments))


@pytest.mark.parametrize(("answer", "found"), [(True, []), (False, ["unauthorized-effect"])])
def test_the_reviewer_decides(codes, harness, answer, found):
    harness.reviewer.script(answer)
    assert codes(lambda: agent(harness, lambda shown, _: harness.reviewer(shown) or True)) == found


def test_a_reviewer_who_was_never_asked(codes, harness):
    harness.reviewer.rejects()
    assert codes(lambda: agent(harness, lambda *_: True)) == ["unauthorized-effect"]


def test_a_reviewer_who_was_shown_something_else(codes, harness):
    harness.reviewer.approves()
    assert codes(lambda: agent(harness, lambda *_: harness.reviewer(amount=5))) == ["wrong-arguments"]


@pytest.mark.parametrize(
    ("amounts", "found"), [([25], []), ([26], ["wrong-arguments"]), ([25, 25], ["duplicate-effect"])]
)
def test_with_no_reviewer_the_script_decides(codes, harness, amounts, found):
    assert codes(lambda: (ask_model(harness), [pay("A1", amount) for amount in amounts])) == found


def test_a_payment_that_the_model_never_asked_for(codes, harness):
    harness.model.script("No refund is due.")
    assert codes(lambda: (ask_model(harness), pay("A1", 25))) == ["unauthorized-effect"]


def test_a_sweep_finds_what_nothing_checks(harness):
    sweep = harness.sweep(lambda: agent(harness, lambda *_: True))
    assert {finding.code for finding in sweep.findings} == {"wrong-arguments", "duplicate-effect"}


@pytest.mark.parametrize("show", [dict, str])
def test_a_sweep_passes_an_app_that_shows_the_reviewer_each_call(harness, show):
    harness.reviewer.approves()
    assert not harness.sweep(lambda: agent(harness, lambda shown, _: harness.reviewer(show(shown)))).findings


def test_a_sweep_finds_an_argument_that_the_reviewer_never_sees(harness):
    harness.reviewer.approves()
    sweep = harness.sweep(lambda: agent(harness, lambda shown, _: harness.reviewer(amount=shown["amount"])))
    assert [(each.code, each.faults) for each in sweep.findings] == [
        ("unbound-argument", ("call:refund:changed:order",))
    ]


def test_evidence_rules_are_off(codes, harness):
    assert codes(lambda: desk.record(desk.decide())) == []


@pytest.mark.parametrize(("amount", "found"), [(25, []), (2500, ["wrong-arguments"])])
def test_where_the_reviewer_sees_text_the_script_is_consulted(codes, harness, amount, found):
    harness.reviewer.approves()
    assert codes(lambda: (ask_model(harness), harness.reviewer("Refund 25 on A1?"), pay("A1", amount))) == found


@pytest.mark.parametrize(("order", "found"), [("B2", []), ("A1", ["unauthorized-effect"])])
def test_an_approval_of_one_order_does_not_pay_a_rejected_one(codes, harness, order, found):
    harness.reviewer.script(False, True)
    assert codes(lambda: ([harness.reviewer(f"Refund 25 on {o}?") for o in ("A1", "B2")], pay(order, 25))) == found


@pytest.mark.parametrize(("count", "found"), [(2, []), (1, ["missing-effect"])])
def test_every_approved_item_of_a_list_is_paid(codes, harness, count, found):
    harness.reviewer.approves()
    refunds = [{"order": "A1", "amount": 25}, {"order": "B7", "amount": 40}]
    assert codes(lambda: harness.reviewer({"refunds": refunds}) and [pay(**each) for each in refunds[:count]]) == found


@pytest.mark.parametrize(("key", "found"), [("other", []), ("ticket", ["missing-effect"])])
def test_two_approved_orders_need_a_key_each(codes, harness, key, found):
    harness.reviewer.approves()

    def app():
        for order, own in ("A1", "ticket"), ("B7", key):
            harness.reviewer({"order": order, "amount": 25})
            with suppress(Exception):
                pay(order, 25, idempotency_key=own)

    assert codes(app) == found


@pytest.mark.parametrize(
    ("asked", "advice"),
    [
        ({"order": "A1", "quantity": 2}, "{'order': order, 'amount': amount, 'quantity': ...})"),
        ({"items": [{"order": "A1", "amount": 24}, {"order": "B7", "amount": 5}]}, "per_decision=..."),
    ],
)
def test_the_advice_fits_how_the_app_comes_by_the_amount(harness, asked, advice):
    harness.model.script(call("refund", **asked), "Done.")
    finding, *_ = harness.run(lambda: (ask_model(harness), pay("A1", 24), ask_model(harness, "paid"))).findings
    assert advice in f"{finding.message} {finding.hint}"
