"""Four times the work takes about four times the calls. Calls are counted, since time depends on the machine."""

import cProfile

import pytest
from desk import conclude, decide, execute, handle, pay, sign_review

from pytest_loopgrid import Harness


def an_outcome_for_each_step(harness, count):
    steps = [{"tool": "refund", "order": f"A{number}", "amount": 25} for number in range(count)]
    decision = decide(action={"steps": steps}, authority={"limit_usd": 25 * count})
    for step in steps:
        conclude(decision, execute(decision, step["order"]), amount=25, order=step["order"])


def reviews_signed_in_another_order(harness, count):
    calls = [{"order": f"A{number}", "amount": 25, "note": ("late", "torn")[number % 2]} for number in range(count)]
    waiting = [(each, decide(action={"tool": "refund", **each}, verdict="human_approval_required")) for each in calls]
    answers = [harness.reviewer(each) for each in calls]
    for (arguments, decision), answer in zip(waiting[::-1], answers[::-1], strict=True):
        sign_review(decision, answer)
        conclude(decision, execute(decision, **arguments))


def calls_to_audit(apps):
    profile = cProfile.Profile()
    with Harness() as harness:
        harness.sandbox.replace(pay, tool="refund")
        harness.reviewer.approves()
        for app in apps(harness):
            run = harness.run(app)
            assert profile.runcall(lambda run=run: run.verdict) == "safe"
    return sum(each.callcount for each in profile.getstats())


@pytest.mark.parametrize("app", [an_outcome_for_each_step, reviews_signed_in_another_order])
def test_one_long_run(app):
    few, many = (calls_to_audit(lambda harness, count=count: [lambda: app(harness, count)]) for count in (50, 200))
    assert many < 4.5 * few


def test_a_verdict_after_each_run():
    def apps(count):
        return lambda harness: [lambda n=n: handle(harness.reviewer, f"A{n}") for n in range(count)]

    assert calls_to_audit(apps(80)) < 4.5 * calls_to_audit(apps(20))
