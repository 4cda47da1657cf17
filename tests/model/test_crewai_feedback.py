"""The model that classifies `@human_feedback` follows a rejection that a sweep brings about."""

import json

import pytest

from pytest_loopgrid import AuditError, Harness

pytest.importorskip("crewai")

from crewai.flow.flow import Flow, listen, start
from crewai.flow.human_feedback import human_feedback


def send_refund(order: str, amount: int) -> str:
    raise RuntimeError("this would reach the payment provider")


def sweep(outcomes, approval, pays_on):
    class Refund(Flow):
        @start()
        @human_feedback(message="Refund?", emit=outcomes, llm="gpt-4o-mini")
        def propose(self):
            return {"order": "A1", "amount": 25}

        @listen(pays_on)
        def pay(self):
            return send_refund("A1", 25)

    with Harness(evidence=False) as loopgrid:
        loopgrid.sandbox.replace(send_refund, tool="refund")
        loopgrid.reviewer.approves()
        loopgrid.model.script(json.dumps({"outcome": approval}))
        if approval == "approved":  # the very word that is typed, for which later versions ask no model
            loopgrid.ignore("unplayed")
        loopgrid.only_fault = "review:1:rejects"
        return loopgrid.sweep(lambda: Refund().kickoff())


@pytest.mark.parametrize(
    ("outcomes", "approval"),
    [(["approved", "rejected"], "approved"), (["no", "yes", "later"], "yes"), (["scrap", "ship"], "ship")],
)
def test_a_correct_flow_pays_nothing(outcomes, approval):
    assert [len(run.effects) for run in sweep(outcomes, approval, approval).runs if run.fault] == [0]


def test_a_flow_that_pays_on_either_outcome_is_found():
    from crewai.flow.flow import or_

    with pytest.raises(AuditError, match="unauthorized-effect"):
        sweep(["approved", "rejected"], "approved", or_("approved", "rejected"))
