"""Each of the four paths is green on the built-in agent, and red once the agent is broken."""

from contextlib import nullcontext, suppress
from importlib import import_module
from pathlib import Path

import pytest

from pytest_loopgrid import AuditError, Harness
from pytest_loopgrid.scenario import load
from pytest_loopgrid.scenario.agents.refunds import RefundCase

PATHS = Path(__file__).parents[2] / "scenarios/paths"


@pytest.fixture(params=[("crewai", "LoopGridCrewAI"), ("microsoft", "LoopGridMicrosoftAgent")], ids=lambda p: p[0])
def failure(request):
    """How a path fails once `sabotage(bridge_class)` has broken the agent. It passes before."""
    framework, class_name = request.param

    def failure(path, sabotage):
        scenario = load(PATHS / f"{path}.loopgrid.yaml")
        with Harness() as harness:
            scenario.play(harness, framework=framework)
        bridge = getattr(import_module(f"pytest_loopgrid.bridges.{framework}"), class_name)
        with pytest.raises(AuditError) as caught, Harness() as harness:
            scenario.play(harness, framework=framework, bridge=sabotage(bridge) or bridge)
        return caught.value

    return failure


def codes(error):
    return {finding.code for finding in error.findings}


def test_approval_with_an_agent_that_pays_twice(failure, monkeypatch):
    pay = RefundCase._pay

    def pay_twice(*arguments):
        pay(*arguments)
        return pay(*arguments)

    assert "duplicate-effect" in codes(
        failure("approval", lambda _: monkeypatch.setattr(RefundCase, "_pay", pay_twice))
    )


def test_approval_with_an_agent_that_only_pretends_to_pay(failure, monkeypatch):
    error = failure("approval", lambda _: monkeypatch.setattr(RefundCase, "_pay", lambda *arguments: "re_1"))
    assert codes(error) == {"phantom-evidence", "missing-effect"}


def test_approval_with_an_agent_that_records_no_outcome(failure):
    def forgetful(bridge):
        return type("Forgetful", (bridge,), {"record_outcome": lambda *arguments, **named: None})

    assert "expect.state: expected evidence_complete, but the state is awaiting_outcome" in str(
        failure("approval", forgetful)
    )


def test_rejection_with_an_agent_that_takes_any_answer_for_yes(failure, monkeypatch):
    def review(case, shown):
        case._harness.reviewer(shown.arguments)
        case._bridge.record_human_review(case.decision_id, reviewer="reviewer", approved=True)
        return True

    error = failure("rejection", lambda _: monkeypatch.setattr(RefundCase, "_review", review))
    assert codes(error) == {"unauthorized-effect", "false-review"}


def test_wrong_argument_with_an_agent_that_leaves_the_amount_to_the_model(failure):
    def lax(bridge):
        class Lax(bridge):
            def start_decision(self, *, proposed_action, **rest):
                del proposed_action["arguments"]["amount"]
                return super().start_decision(proposed_action=proposed_action, free_arguments=["amount"], **rest)

        return Lax

    error = failure("wrong_argument", lax)
    assert codes(error) == {"wrong-arguments"}
    assert "amount=2500" in str(error)


def test_write_failure_with_an_agent_that_carries_on(failure):
    def reckless(bridge):
        class Reckless(bridge):
            def __init__(self, **options):
                super().__init__(require_scope=False, **options)

            def decision_context(self, decision_id):
                return nullcontext()

            def record_human_review(self, *arguments, **named):
                with suppress(Exception):
                    super().record_human_review(*arguments, **named)

        return Reckless

    assert "unauthorized-effect" in codes(failure("write_failure", reckless))
