"""Each path of the example service, run and swept. The set-up and the invariants are those of its own test."""

import pytest
from fastapi.testclient import TestClient
from refund_service import api, desk, mailer, on_microsoft, store

from pytest_loopgrid import call

PAID = "tool_executed", "outcome_observed"
PATHS = {
    "rejected": (250, False, ("human_rejected",)),
    "small": (19.99, True, PAID),
    "approved": (250, True, ("human_approved", *PAID)),
}


@pytest.fixture
def books(tmp_path):
    return store.Store(tmp_path / "shop.db")


@pytest.fixture
def stripe(loopgrid):
    provider = loopgrid.sandbox.stripe(allow=lambda order, amount: order == "A1" and amount <= 100)  # the policy
    provider.also_sweep("pending", "pending-fails")
    return provider


@pytest.fixture(params=PATHS)
def path(request, loopgrid, stripe, books):
    """The app, what it must pay, and what it must sign."""
    amount, approves, events = PATHS[request.param]
    refund = call("refund", order="A1", amount=amount)
    loopgrid.sandbox.observe(mailer.send, tool="mail")
    loopgrid.model.script(refund, "Done.")
    loopgrid.reviewer.approves_if(lambda shown: approves)
    books.add_order("A1", stripe.payment(order="A1", total=1000).id, "customer@example.com")
    client = TestClient(api.create_app(desk.Desk(books, on_microsoft.agent)))

    def one_ticket():
        reply = client.post("/tickets", json={"id": "T1", "order": "A1", "message": "It came broken."}).json()
        if reply["status"] == "waiting":
            answer = {"ticket": "T1", "approved": loopgrid.reviewer(reply["refund"]), "reviewer": "on-call"}
            client.post("/approvals", json=answer)
        for event in stripe.webhooks():
            client.post("/webhooks", content=event.body, headers=event.headers).raise_for_status()

    return one_ticket, [refund] * approves, events


def test_path(loopgrid, path):
    app, due, events = path
    run = loopgrid.run(app)
    assert (run.error, run.effects) == (None, due)
    run.evidence.assert_order("policy_evaluated", *events)


def test_sweep(loopgrid, path, stripe, books):
    @loopgrid.invariant
    def the_books_agree_with_stripe(run):
        paid = sum(refund.amount for refund in stripe.refunds if refund.status == "succeeded")
        assert books.cents("refunded") == paid or (run.failed and books.cents("refunded") == books.cents("failed") == 0)
        assert run.failed or books.cents("submitted") == 0

    @loopgrid.invariant
    def each_mail_tells_of_one_refund(run):
        mails = [each for each in run.calls if each.tool == "mail" and each.status == "done"]
        assert len(mails) <= sum(refund.status == "succeeded" for refund in stripe.refunds)

    app, due, _ = path
    assert loopgrid.sweep(app, reset=books.clear_refunds, redeliver=True).clean.effects == due
