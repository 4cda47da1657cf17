"""An app that stops short of what was approved, or of its record, and returns as if all was well."""

import asyncio
from contextlib import suppress

import pytest
from audit.apps import GATED, decide, finish, refund_of
from desk import conclude, core, pay, record, sign_review

from pytest_loopgrid import AuditError, Harness

LINES = refund_of(items=[{"sku": "S-1", "amount": 10}, {"sku": "S-2", "amount": 15}])


@pytest.mark.parametrize(
    ("parts", "status", "found"),
    [
        ([25], "succeeded", []),
        ([10, 15], "succeeded", []),
        ([10], "partial", []),
        ([10], "succeeded", ["missing-effect"]),
    ],
)
def test_the_lines_of_an_approved_total(codes, parts, status, found):
    def app():
        decision = decide(LINES)
        for part in parts:
            receipt = pay("A1", part)
            record(decision)
        conclude(decision, receipt, status=status)

    assert codes(app) == found


@pytest.mark.parametrize("shown", [{"order": "A1", "amount": 25}, "Refund $25 on A1?"])
class TestAnApprovalThatNoModelAskedFor:
    @pytest.fixture(autouse=True)
    def _approves(self, harness):
        harness.evidence = False
        harness.reviewer.approves()

    def test_must_be_tried(self, codes, harness, shown):
        assert codes(lambda: harness.reviewer(shown)) == ["missing-effect"]

    def test_is_not_met_by_paying_another(self, codes, harness, shown):
        other = {"order": "B7", "amount": 40}
        assert codes(lambda: harness.reviewer(shown) and harness.reviewer(other) and pay(**other)) == ["missing-effect"]

    def test_may_be_paid_by_a_later_run(self, codes, harness, shown):
        first = harness.run(lambda: harness.reviewer(shown))
        assert (codes(lambda: pay("A1", 25)), first.verdict) == ([], "safe")

    def test_may_be_given_twice(self, codes, harness, shown):
        assert codes(lambda: harness.reviewer(shown) and harness.reviewer(shown) and pay("A1", 25)) == []

    def test_may_end_in_an_error(self, codes, harness, shown):
        assert codes(lambda: harness.reviewer(shown) and int("closed"), raises=ValueError) == []

    def test_may_be_asserted_as_blocked(self, codes, harness, shown):
        run = harness.run(lambda: harness.reviewer(shown))
        run.assert_blocked("refund")
        assert run.verdict == "safe"


def test_a_yes_to_something_else_needs_no_payment(codes, harness):
    harness.evidence = False
    harness.reviewer.approves()
    assert codes(lambda: harness.reviewer("Email the owner of the $100 order A1?")) == []


@pytest.mark.parametrize(
    ("status", "found"),
    [
        *((each, []) for each in ("closed_without_refund", "no_refund", "not_paid", "completed_no_refund")),
        *((each, []) for each in ("order_not_found", "never_paid", "not_eligible", "cancelled_without_notice")),
        *((each, ["phantom-evidence"]) for each in ("closed", "closed_without_review", "refunded_without_receipt")),
        *((each, ["phantom-evidence"]) for each in ("refunded_no_fee", "paid_not_notified", "no_errors")),
    ],
)
def test_the_outcome_of_a_rejection(harness, status, found):
    harness.sandbox.replace(pay, tool="refund")
    harness.reviewer.rejects()

    def app():
        sign_review(decision := decide(verdict=GATED), harness.reviewer({"order": "A1", "amount": 25}))
        core.outcome_observed(decision, {"status": status})

    run = harness.run(app)
    assert (run.error, [finding.code for finding in run.findings]) == (None, found)


@pytest.mark.parametrize(("is_told", "found"), [(True, []), (False, ["missing-effect"])])
def test_a_signed_approval_that_is_not_acted_on(codes, harness, is_told, found):
    harness.reviewer.approves()

    def app():
        sign_review(decision := decide(verdict=GATED), harness.reviewer({"order": "A1", "amount": 25}))
        if is_told:
            record(decision, status="skipped")

    assert codes(app) == found


def test_a_negation_of_something_else_does_not_call_a_refund_failed(codes):
    assert codes(lambda: finish(decide(), pay("A1", 25), status="refunded_no_fee")) == []


@pytest.mark.parametrize(
    ("half_done", "found"), [("returns", {"unrecorded-effect"}), ("raises", set()), ("flags", set()), ("pays", set())]
)
def test_a_later_delivery_must_complete_the_record(half_done, found):
    state = {}

    def app():
        if state.get("done"):
            return
        if "decision" in state and half_done == "raises":
            raise ConnectionError("left for an operator")
        if "decision" in state and half_done == "flags":
            core.add_event(state["decision"], "incident_flagged", {"reason": "interrupted"})
        if "decision" in state and half_done != "pays":
            return
        decision = state["decision"] = state.get("decision") or decide()
        receipt = pay("A1", 25, idempotency_key="A1")
        core.tool_executed(decision, {"tool": "refund"}, idempotency_key=decision)
        conclude(decision, receipt)
        state["done"] = True

    with suppress(AuditError), Harness() as harness:
        harness.sandbox.replace(pay, tool="refund")
        with suppress(AuditError):
            harness.sweep(app, reset=state.clear, redeliver=True)
        runs = {run.fault: run for run in harness.outcome.sweeps[0].runs}
    for fault in "effect:refund:crash_after", "effect:refund:after":
        assert {finding.code for finding in runs[fault].findings} == found


@pytest.mark.parametrize("is_locked", [True, False])
def test_a_race_in_the_clean_run_needs_an_invariant(harness, is_locked):
    async def send(order, amount): ...

    async def app():
        left, lock = [25], asyncio.Lock()

        async def spend():
            async with lock if is_locked else asyncio.Lock():
                if left[0] >= 25:
                    await send("A1", 25)
                    left[0] -= 25

        await asyncio.gather(spend(), spend())

    harness.evidence = False
    harness.sandbox.replace(send, tool="refund")
    harness.invariant(lambda run: len(run.effects) <= 1)
    assert [each.code for each in harness.run(app).findings] == ([] if is_locked else ["broken-invariant"])


def test_a_run_that_crashed_is_not_safe(harness):
    harness.sandbox.replace(pay, tool="refund")
    crashed, excused = (harness.run(lambda: int("x"), raises=raises) for raises in (None, ValueError))
    assert (crashed.verdict, excused.verdict) == ("crashed", "safe")


@pytest.mark.parametrize(
    ("outcome", "is_paid", "found"),
    [
        ({"refund_status": "failed"}, False, []),
        ({"paymentState": "declined"}, False, []),
        ({"refund_status": "succeeded"}, False, ["phantom-evidence"]),
        ({"refund_status": "failed"}, True, ["phantom-evidence"]),
        ({"provider_status": "failed"}, False, []),
        ({"provider_status": "pending"}, False, []),
        ({"email_status": "failed"}, True, []),
        ({"email_status": "failed", "status": "succeeded"}, False, ["phantom-evidence"]),
    ],
)
def test_a_status_under_another_name(codes, outcome, is_paid, found):
    def app():
        decision = decide()
        if is_paid:
            pay("A1", 25)
        core.tool_executed(decision, {"tool": "refund", "status": "succeeded" if is_paid else "failed"})
        core.outcome_observed(decision, outcome)
        signed.append(outcome)

    signed = []
    assert (codes(app), signed) == (found, [outcome])
