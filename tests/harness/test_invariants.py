import desk
import pytest

from pytest_loopgrid import AuditError


@pytest.fixture(autouse=True)
def _set_up(harness):
    harness.sandbox.replace(desk.pay, tool="refund")


def refund():
    desk.execute(desk.decide())


def test_it_sees_every_run_before_the_reset(harness):
    booked = []

    @harness.invariant
    def what_is_booked_was_paid(run):
        assert len(booked) == len(run.effects), "the books differ"

    def app():
        decision = desk.decide()
        booked.append(25)
        desk.execute(decision)

    [finding] = harness.sweep(app, reset=booked.clear).findings
    assert (finding.code, finding.faults[0]) == ("broken-invariant", "effect:refund:before")
    assert "what_is_booked_was_paid failed at " in finding.message
    assert "the books differ" in finding.message


async def awaited(run):
    return not run.effects


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        (lambda run: False, "returned False"),
        (lambda run: {}["x"], "raised KeyError"),
        (awaited, "awaited returned False"),
    ],
)
def test_ways_to_fail(harness, rule, problem):
    harness.invariant(rule)
    harness.run(refund)
    with pytest.raises(AuditError, match=f"broken-invariant: .*{problem}"):
        harness.audit()


def test_one_that_holds(loopgrid):
    loopgrid.sandbox.replace(desk.pay, tool="refund")
    seen = []
    loopgrid.invariant(seen.append)
    assert [loopgrid.run(refund)] == seen


def test_one_that_comes_too_late_proves_nothing(harness):
    harness.run(refund)
    harness.invariant(awaited)
    with pytest.raises(AuditError, match="the invariant awaited saw no run"):
        harness.audit()
