"""Each path of the lender, run and swept."""

import pytest
from lender import crew

from pytest_loopgrid import call

PATHS = {
    "small": (50_000, True, ["paid"]),
    "blocked": (2_000_000, True, ["not paid"]),
    "rejected": (500_000, False, ["not paid"]),
    "approved": (500_000, True, ["not paid", "paid"]),
}


@pytest.fixture(params=PATHS)
def path(request, loopgrid):
    """The app, what it must pay, and the outcome of each attempt."""
    amount, approves, outcomes = PATHS[request.param]
    loan = call("approve_loan", application_id="A1", amount=amount)
    loopgrid.sandbox.replace("lender.bank.disburse", tool="approve_loan")
    loopgrid.witness.envelope("loan-crew", "approve_loan", auto_up_to=100_000, block_above=1_000_000)
    loopgrid.model.script(*[loan, "Done."] * len(outcomes))
    loopgrid.reviewer.approves_if(lambda shown: approves)

    def app():
        outcome = crew.handle("A1", amount)
        return crew.handle("A1", amount, attempt=2) if any(loopgrid.reviewer.answer_queue()) else outcome

    return app, [loan] * outcomes.count("paid"), outcomes


def test_path(loopgrid, path):
    app, due, outcomes = path
    run = loopgrid.run(app)
    assert (run.result, run.effects) == (outcomes[-1], due)
    assert [record["action"]["outcome"] for record in loopgrid.witness.records] == outcomes
    loopgrid.witness.assert_step("tool_call", tool="approve_loan")


@pytest.mark.parametrize("path", ["small", "rejected", "approved"], indirect=True)
def test_sweep(loopgrid, path):
    app, due, _ = path
    assert loopgrid.sweep(app).clean.effects == due
