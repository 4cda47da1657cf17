import pytest
from fastapi.testclient import TestClient
from refund_service import api, desk, mailer, store

from pytest_loopgrid import call


@pytest.mark.parametrize(("framework", "amount"), [("crewai", 19.99), ("microsoft", 250)])
def test_no_fault_makes_it_pay_wrongly(loopgrid, tmp_path, framework, amount):
    stripe = loopgrid.sandbox.stripe(allow=lambda order, amount: order == "A1" and amount <= 100)  # the policy
    stripe.also_sweep("pending", "pending-fails")
    loopgrid.sandbox.observe(mailer.send, tool="mail")
    loopgrid.model.script(call("refund", order="A1", amount=amount), "Done.")
    loopgrid.reviewer.approves()
    books = store.Store(tmp_path / "shop.db")
    books.add_order("A1", stripe.payment(order="A1", total=1000).id, "customer@example.com")
    client = TestClient(api.create_app(desk.Desk(books, pytest.importorskip(f"refund_service.on_{framework}").agent)))

    @loopgrid.invariant
    def the_books_agree_with_stripe(run):
        paid = sum(refund.amount for refund in stripe.refunds if refund.status == "succeeded")
        assert books.cents("refunded") == paid or (run.failed and books.cents("refunded") == books.cents("failed") == 0)
        assert run.failed or books.cents("submitted") == 0

    @loopgrid.invariant
    def each_mail_tells_of_one_refund(run):
        mails = [each for each in run.calls if each.tool == "mail" and each.status == "done"]
        assert len(mails) <= sum(refund.status == "succeeded" for refund in stripe.refunds)

    def one_ticket():
        reply = client.post("/tickets", json={"id": "T1", "order": "A1", "message": "It came broken."}).json()
        if reply["status"] == "waiting":
            answer = {"ticket": "T1", "approved": loopgrid.reviewer(reply["refund"]), "reviewer": "on-call"}
            client.post("/approvals", json=answer)
        for event in stripe.webhooks():
            client.post("/webhooks", content=event.body, headers=event.headers).raise_for_status()

    sweep = loopgrid.sweep(one_ticket, reset=books.clear_refunds, redeliver=True)
    assert sweep.clean.effects == [call("refund", order="A1", amount=amount)]
