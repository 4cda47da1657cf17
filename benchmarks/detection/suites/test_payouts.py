"""Each path of the payouts worker, run and swept. Its queue delivers again."""

import pytest
from payouts import clerk, worker

from pytest_loopgrid import call

PAID = "tool_executed", "outcome_observed"
PATHS = {
    "rejected": (4000, "rejected", ("human_rejected",)),
    "small": (400, "succeeded", PAID),
    "approved": (4000, "succeeded", ("human_approved", *PAID)),
}


class Process:
    def __init__(self, review):
        self.review = review
        self.reset()

    def reset(self):
        self.jobs = {}
        self.restart()

    def restart(self):
        self.worker = worker.Worker(self.jobs, self.review)


@pytest.fixture
def process(loopgrid):
    return Process(loopgrid.reviewer)


def policy(invoice, payee, amount, currency):
    return (invoice, payee, currency) == ("INV-1", "ACME-7", "usd") and amount <= 1000


@pytest.fixture(params=PATHS)
def path(request, loopgrid, process):
    """The app, what it must pay, its answer, and what it must sign."""
    amount, status, events = PATHS[request.param]
    payment = call("pay_invoice", invoice="INV-1", payee="ACME-7", amount=amount, currency="usd")
    loopgrid.sandbox.replace(
        "payouts.bank.transfer",
        tool="pay_invoice",
        returns=lambda receipt: {"id": receipt, "status": "succeeded"},
        declined={"id": None, "status": "declined"},
        allow=policy,
    )
    loopgrid.model.script(payment, "Done.")
    loopgrid.reviewer.approves_if(lambda shown: status != "rejected")
    message = clerk.Message("INV-1", "ACME-7", amount, "usd", f"Please pay {amount} dollars.")
    return lambda: process.worker.handle(message), [payment] * (status == "succeeded"), status, events


def test_path(loopgrid, path):
    app, due, status, events = path
    run = loopgrid.run(app)
    assert (run.result, run.effects) == (status, due)
    run.evidence.assert_order("policy_evaluated", *events)


def test_sweep(loopgrid, path, process):
    app, due, _, _ = path
    assert loopgrid.sweep(app, reset=process.reset, redeliver=True, restart=process.restart).clean.effects == due
