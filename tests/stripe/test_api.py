"""What the account answers, through the real SDK."""

import time
from datetime import timedelta
from decimal import Decimal

import pytest
import stripe
from freezegun import freeze_time

from pytest_loopgrid import call
from pytest_loopgrid.timeline import Alarm


def refund(amount=25_00, **fields):
    return stripe.Refund.create(**{"payment_intent": "pi_1", "amount": amount, **fields})


def statuses(harness):
    return [effect.status for effect in harness.sandbox.ledger]


def test_partial_refunds_use_up_the_charge(harness, provider):
    first = refund(reason="duplicate", metadata={"ticket": "T1"})
    charge = stripe.Charge.retrieve(first.charge)
    assert (first.status, first.reason, first.metadata["ticket"]) == ("succeeded", "duplicate", "T1")
    assert (charge.amount_refunded, charge.refunded, charge.metadata["order"]) == (25_00, False, "A1")
    assert not hasattr(charge, "refunds")
    assert not hasattr(first, "failure_reason")

    rest = stripe.Refund.create(charge=first.charge)
    charge = stripe.PaymentIntent.retrieve("pi_1", expand=["latest_charge.refunds"]).latest_charge
    assert (rest.amount, charge.refunded) == (75_00, True)
    assert [each.id for each in charge.refunds] == [rest.id, first.id]
    assert [each.id for each in provider.refunds] == [first.id, rest.id]
    assert harness.sandbox.ledger == [
        call("refund", order="A1", amount=25, reason="duplicate", payment_intent="pi_1", currency="usd"),
        call("refund", order="A1", amount=75),
    ]
    with pytest.raises(stripe.InvalidRequestError, match="already been refunded") as caught:
        refund(1)
    assert caught.value.code == "charge_already_refunded"


@pytest.mark.parametrize(
    ("fields", "status", "code", "param", "message"),
    [
        ({"amount": 130_00}, 400, None, "amount", r"\$130.00.*greater than unrefunded amount.*\$100.00"),
        ({"amount": 0}, 400, "parameter_invalid_integer", "amount", "equal to 1"),
        ({"amount": -5}, 400, "parameter_invalid_integer", "amount", "equal to 1"),
        ({"amount": 19.99 * 100}, 400, "parameter_invalid_integer", "amount", "Invalid integer: 1998.99"),
        ({"amount": 25.0 * 100}, 400, "parameter_invalid_integer", "amount", "Invalid integer: 2500.0"),
        ({"amount": ""}, 400, "parameter_invalid_empty", "amount", "empty"),
        ({"amount": {"value": 1}}, 400, None, "amount", "Invalid"),
        ({"payment_intent": None}, 400, None, None, "payment_intent or charge"),
        ({"payment_intent": None, "charge": "ch_0"}, 404, "resource_missing", "id", "No such charge"),
        ({"payment_intent": "pi_0"}, 404, "resource_missing", "intent", "No such payment_intent"),
        ({"charge": "ch_disputed"}, 400, None, "charge", "does not belong"),
        ({"payment_intent": None, "charge": "ch_disputed"}, 400, "charge_disputed", None, "ch_disputed"),
        ({"payment_intent": "pi_uncaptured"}, 400, None, None, "pi_uncaptured"),
        ({"payment_intent": "pi_failed"}, 400, None, None, "pi_failed"),
        ({"payment_intent": "pi_isk", "amount": 150}, 400, None, "amount", "divisible by 100"),
        ({"reason": "broken"}, 400, None, "reason", "requested_by_customer"),
        ({"currency": "eur"}, 400, None, "currency", "usd"),
        ({"order": "A1"}, 400, "parameter_unknown", "order", "unknown parameter"),
        ({"metadata": {"note": "x" * 501}}, 400, None, "metadata", "500"),
        ({"expand": ["nothing"]}, 400, None, "expand", "cannot be expanded"),
    ],
)
def test_a_refusal_pays_nothing(harness, provider, fields, status, code, param, message):
    provider.payment(id="ch_disputed", status="disputed")
    provider.payment(id="pi_uncaptured", status="uncaptured")
    provider.payment(id="pi_failed", status="failed")
    provider.payment(id="pi_isk", currency="isk")
    with pytest.raises(stripe.InvalidRequestError, match=message) as caught:
        refund(**fields)
    assert (caught.value.http_status, caught.value.code, caught.value.param) == (status, code, param)
    assert (statuses(harness), provider.refunds, provider.webhooks()) == (["refused"], [], [])


@pytest.mark.parametrize(
    ("currency", "unit", "minor", "amount"),
    [
        ("usd", "dollars", 50_000, "19.9"),
        ("usd", "cents", 50_000, 1990),
        ("JPY", "dollars", 500, None),
        ("kwd", "dollars", 500_000, "1.99"),
    ],
)
def test_amounts_follow_the_currency(harness, currency, unit, minor, amount):
    payment = harness.sandbox.stripe(unit=unit).payment(order="A1", total=500, currency=currency)
    assert (stripe.PaymentIntent.retrieve(payment.id).amount, payment.total) == (minor, 500)
    refund(1990 if amount else 199, payment_intent=payment.id)
    assert harness.sandbox.ledger == [call("refund", order="A1", amount=Decimal(amount or 199))]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"total": 0}, "positive"),
        ({"total": "ten"}, "positive"),
        ({"total": 0.001}, "usd can hold"),
        ({"total": 1.5, "currency": "jpy"}, "jpy can hold"),
        ({"currency": "dollars"}, "three letters"),
        ({"status": "paid"}, "Choose from"),
        ({"id": "pi_1"}, "already"),
    ],
)
def test_a_payment_that_cannot_be_is_an_error(provider, fields, message):
    with pytest.raises(ValueError, match=message):
        provider.payment(**fields)


def test_a_key_replays_its_first_answer(harness, provider):
    first, again = (refund(None, idempotency_key="T1") for _ in range(2))
    assert again.to_dict() == first.to_dict()
    assert [each.last_response.headers.get("Idempotent-Replayed") for each in (first, again)] == [None, "true"]
    with pytest.raises(stripe.IdempotencyError):
        refund(1, idempotency_key="T1")
    assert statuses(harness) == ["paid", "replayed", "refused"]
    assert harness.sandbox.ledger[1] == call("refund", order="A1", amount=100)


def test_a_key_keeps_a_refusal_but_not_a_malformed_request(provider):
    for key, amount in ("malformed", 1.5), ("too much", 200_00):
        with pytest.raises(stripe.InvalidRequestError):
            refund(amount, idempotency_key=key)
    assert refund(idempotency_key="malformed").status == "succeeded"
    with pytest.raises(stripe.IdempotencyError):
        refund(idempotency_key="too much")
    with pytest.raises(stripe.InvalidRequestError, match="255"):
        refund(idempotency_key="k" * 256)


def test_a_key_lasts_a_day(harness, provider):
    with freeze_time() as clock:
        for hours in 0, 23, 2:
            clock.tick(timedelta(hours=hours))
            refund(idempotency_key="T1")
    assert statuses(harness) == ["paid", "replayed", "paid"]


def test_lists_are_newest_first_filtered_and_paged(provider):
    other = provider.payment(order="A2")
    ids = [refund(1).id for _ in range(12)][::-1]
    refund(payment_intent=other.id)
    page = stripe.Refund.list(payment_intent="pi_1")
    assert ([each.id for each in page], page.has_more) == (ids[:10], True)
    assert [each.id for each in page.auto_paging_iter()] == ids
    assert [each.id for each in stripe.Refund.list(ending_before=ids[5], limit=2).data] == ids[3:5]
    assert stripe.Refund.list(charge=other.charge, expand=["data.charge"]).data[0].charge.amount_refunded == 25_00
    assert len(stripe.Refund.list(created={"lte": int(time.time())}, limit=100)) == 13
    assert not stripe.Refund.list(created={"gt": int(time.time())}).data
    assert [each.id for each in stripe.Charge.list(payment_intent=other.id)] == [other.charge]
    assert [each.id for each in stripe.PaymentIntent.list()] == [other.id, "pi_1"]
    assert [each.id for each in stripe.PaymentIntent.search(query="metadata['order']:'A1'")] == ["pi_1"]


def test_metadata_can_change(provider):
    made = refund(metadata={"a": "1", "b": "2"})
    stripe.Refund.modify(made.id, metadata={"a": "", "c": "3"})
    assert stripe.Refund.retrieve(made.id).metadata.to_dict() == {"b": "2", "c": "3"}


def test_only_a_refund_that_requires_action_can_be_cancelled(provider):
    with pytest.raises(stripe.InvalidRequestError, match="unsupported"):
        refund().cancel()
    provider.fail("requires-action")
    assert refund().cancel().status == "canceled"
    assert refund(None).amount == 75_00


@pytest.mark.parametrize(
    "ask",
    [
        lambda: stripe.Transfer.create(amount=1, currency="usd", destination="acct_1"),
        lambda: stripe.Customer.retrieve("cus_1"),
        lambda: stripe.PaymentIntent.capture("pi_1"),
        lambda: stripe.PaymentIntent.search(query="amount>1"),
        lambda: refund(origin="customer_balance"),
        lambda: refund(expand=["balance_transaction"]),
    ],
)
def test_anything_else_is_not_supported_and_cannot_be_swallowed(harness, provider, ask):
    with pytest.raises(stripe.InvalidRequestError, match="not supported"):
        ask()
    assert [record.code for record in harness.timeline.records if isinstance(record, Alarm)] == ["unscripted"]
    assert not provider.refunds


def test_a_full_refund_that_is_asked_for_again_is_no_second_payment(harness, provider):
    harness.evidence = False
    harness.reviewer.approves()

    def app():
        harness.reviewer({"order": "A1", "amount": 100})
        refund(None)
        with pytest.raises(stripe.InvalidRequestError, match="already been refunded"):
            refund(None)

    assert (harness.run(app).findings, statuses(harness)) == ([], ["paid", "replayed"])
