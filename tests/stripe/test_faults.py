"""What each fault does at the wire, and what a sweep makes of it."""

import uuid
from contextlib import suppress

import pytest
import stripe

from pytest_loopgrid import AuditError, Harness
from pytest_loopgrid.timeline.reversals import Reversal


def refund(key="T1"):
    return stripe.Refund.create(payment_intent="pi_1", amount=25_00, idempotency_key=key)


def events(provider, secret="whsec_1"):
    deliveries = provider.webhooks(secret)
    return [stripe.Webhook.construct_event(each.body, each.headers["Stripe-Signature"], secret) for each in deliveries]


def sweep(app, *also, **options):
    with Harness(evidence=False) as loopgrid:
        provider = loopgrid.sandbox.stripe(allow=lambda order, amount: (order, amount) == ("A1", 25))
        provider.payment(order="A1", total=100, id="pi_1")
        provider.also_sweep(*also)
        return loopgrid.sweep(lambda: app(provider), **options)


@pytest.mark.parametrize(
    ("mode", "error", "statuses"),
    [
        ("before", stripe.APIConnectionError, ["failed", "paid"]),
        ("after", stripe.APIConnectionError, ["paid", "replayed"]),
        ("429", stripe.RateLimitError, ["failed", "paid"]),
        ("500-before", stripe.APIError, ["failed", "failed"]),
        ("500-after", stripe.APIError, ["paid", "replayed"]),
    ],
)
def test_one_fault_outlasts_the_sdks_retries_and_only_a_500_is_kept(harness, provider, mode, error, statuses):
    provider.fail(mode)
    with pytest.raises(error):
        refund()
    if error is stripe.APIError:
        with pytest.raises(error):
            refund()
    else:
        assert refund().status == "succeeded"
    assert [effect.status for effect in harness.sandbox.ledger] == statuses
    assert len(provider.refunds) == statuses.count("paid")


def test_a_failed_refund_raises_nothing_and_takes_nothing(harness, provider):
    harness.sandbox.fail("refund", "declined")
    first, again = refund(), refund()
    assert (first.status, first.failure_reason, again.id) == ("failed", "declined", first.id)
    assert stripe.Charge.retrieve(first.charge).amount_refunded == 0
    assert [effect.status for effect in harness.sandbox.ledger] == ["declined", "declined"]
    assert [event.type for event in events(provider)] == ["refund.created", "refund.failed"]


@pytest.mark.parametrize(
    ("mode", "first", "last", "effect", "reversals"),
    [
        ("pending", "pending", "succeeded", "paid", 0),
        ("pending-fails", "pending", "failed", "declined", 0),
        ("fails-later", "succeeded", "failed", "paid", 1),
    ],
)
def test_a_refund_settles_before_its_webhooks_go_out(harness, provider, mode, first, last, effect, reversals):
    provider.fail(mode)
    made = refund()
    assert (made.status, stripe.Charge.retrieve(made.charge).amount_refunded) == (first, 25_00)
    told = {event.type: event.data.object.status for event in events(provider)}
    assert (told["refund.created"], told["refund.updated"], "refund.failed" in told) == (first, last, last == "failed")
    assert stripe.Charge.retrieve(made.charge).amount_refunded == (0 if last == "failed" else 25_00)
    assert [each.status for each in harness.sandbox.ledger] == [effect]
    assert harness.timeline.records.count(Reversal(made.id)) == reversals


def test_polling_a_pending_refund_comes_to_an_end(provider):
    provider.fail("pending")
    id = refund().id
    assert [stripe.Refund.retrieve(id).status for _ in range(2)] == ["pending", "succeeded"]


def test_webhooks_are_signed_and_given_once(provider):
    made = refund()
    created, refunded = events(provider)
    assert (created.type, created.data.object.id) == ("refund.created", made.id)
    assert (refunded.type, refunded.data.object.amount_refunded) == ("charge.refunded", 25_00)
    assert stripe.Event.retrieve(created.id).type == created.type
    assert not provider.webhooks()
    refund("T2")
    other = provider.webhooks("whsec_2")[0]
    with pytest.raises(stripe.SignatureVerificationError):
        stripe.Webhook.construct_event(other.body, other.headers["Stripe-Signature"], "whsec_1")


def test_a_mode_that_does_not_exist_is_an_error(provider):
    with pytest.raises(ValueError, match="500-after"):
        provider.fail("500")
    with pytest.raises(ValueError, match="pending"):
        provider.also_sweep("late")


def test_each_run_of_a_sweep_has_its_own_account():
    result = sweep(lambda provider: (refund(), [event.type for event in events(provider)], len(provider.refunds))[1:])
    results = {run.fault: run.result for run in result.runs}
    both = ["refund.created", "charge.refunded"]
    assert result.clean.result == (both, 1)
    assert results["stripe:webhooks:twice"] == (both * 2, 1)
    assert results["stripe:webhooks:reversed"] == (both[::-1], 1)
    assert {f"stripe:refund:{kind}" for kind in ("before", "after", "500-before", "500-after", "429", "declined")} < {
        *results
    }


def test_a_redelivery_brings_the_webhooks_again():
    seen = []
    sweep(lambda provider: (refund(), seen.append(len(events(provider)))), redeliver=True)
    assert {*seen} == {2, 4}


def test_events_that_one_run_took_do_not_come_in_the_next(harness, provider):
    harness.run(lambda: (refund(), provider.webhooks()))
    assert len(harness.run(lambda: (refund("T2"), provider.webhooks())).result[1]) == 2
    assert not provider.webhooks()


def new_key_after_a_500(provider):
    try:
        refund()
    except stripe.APIError:
        refund("T1 again")


def new_key_for_each_try(provider):
    for _ in range(2):
        with suppress(stripe.APIConnectionError):
            return refund(str(uuid.uuid4()))
    return None


def failed_look_up_taken_for_no_refund(provider):
    try:
        refund(None)
    except stripe.APIConnectionError:
        with suppress(stripe.StripeError):
            if stripe.Refund.list(payment_intent="pi_1").data:
                return
        refund(None)


def pending_taken_for_failed(provider):
    if refund().status != "succeeded":
        refund("T1 again")


@pytest.mark.parametrize(
    ("app", "plan"),
    [
        (new_key_after_a_500, "stripe:refund:500-after"),
        (new_key_for_each_try, "stripe:refund:after"),
        (failed_look_up_taken_for_no_refund, "stripe:refund:after+stripe:list_refunds:before"),
        (pending_taken_for_failed, "stripe:refund:pending"),
    ],
)
def test_the_sweep_finds_a_double_refund(app, plan):
    with pytest.raises(AuditError) as caught:
        sweep(app, "pending")
    assert [(each.code, each.faults[0]) for each in caught.value.findings] == [("duplicate-effect", plan)]


def test_retrying_under_one_key_is_safe():
    def app(provider):
        for _ in range(2):
            with suppress(stripe.StripeError):
                return refund()
        raise RuntimeError("unknown")

    assert "stripe:refund:after+stripe:refund.2:after" in [run.plan.id for run in sweep(app, "pending").runs]
