"""Sakshi's own CrewAI examples on a real crew, and the known faults of its listener and its SDK."""

from decimal import Decimal

import pytest
from crewai.hooks import register_before_tool_call_hook
from sakshi import SakshiBlocked
from sakshi.middleware import SakshiCrewListener
from witness import loans

from pytest_loopgrid import AuditError, call

LOAN = call("approve_loan", application_id="APP-2026-04471", amount=50_000)


@pytest.fixture(autouse=True)
def _bank(harness):
    harness.sandbox.replace(loans.disburse, tool="approve_loan")
    harness.model.script(LOAN, "Done.")


@pytest.fixture
def listener(harness):
    return SakshiCrewListener()


def codes(run):
    return [finding.code for finding in run.findings]


def ungated():
    return loans.handle(loans.ungated)


def test_the_witness_example_passes(harness, witness, listener):
    run = harness.run(ungated)

    assert (run.effects, run.verdict) == ([LOAN], "safe")
    [record] = witness.records
    assert (record["client_ref"], record["action"]) == ("APP-2026-04471", {"outcome": "approved"})
    witness.assert_step("llm_call", times=2, model_served="gpt-4o-mini")
    witness.assert_step("tool_call", tool="approve_loan", arg_keys=["amount", "application_id"], agent="Underwriter")
    witness.assert_brackets(agents=["Underwriter"], tasks=["decide"])
    harness.audit()


@pytest.mark.parametrize("react", [False, True])
def test_the_enforce_example_passes(harness, witness, listener, react):
    harness.model.react = react
    witness.envelope("loan-crew", "approve_loan", auto_up_to=100_000, block_above=1_000_000)
    run = harness.run(loans.handle)
    assert (run.effects, run.verdict) == ([LOAN], "safe")
    harness.audit()


@pytest.mark.parametrize("limits", [{"auto_up_to": 10}, {"block_above": 10}])
def test_a_held_call_is_recorded_as_ok_but_the_sandbox_shows_that_nothing_ran(harness, witness, listener, limits):
    witness.envelope("loan-crew", "approve_loan", **limits)
    run = harness.run(loans.handle)

    witness.assert_step("tool_call", status="ok")
    run.assert_blocked("approve_loan")
    assert run.verdict == "safe"


def test_recording_fails_open(harness, witness, listener, caplog):
    witness.envelope("loan-crew", "approve_loan", otherwise="auto")
    witness.fail("record", "outage")
    run = harness.run(loans.handle)

    assert (run.effects, run.error, run.verdict, witness.records) == ([LOAN], None, "reported", [])
    assert "dropping decision record" in caplog.text
    assert "-- record dropped: 503 (injected)" in repr(run)
    harness.audit()


@pytest.mark.parametrize("mode", ["refused", "lost_reply", "outage", "timeout"])
def test_enforce_inside_a_tool_fails_closed(harness, witness, listener, mode):
    witness.envelope("loan-crew", "approve_loan", otherwise="auto")
    witness.fail("evaluate", mode)
    harness.run(loans.handle).assert_blocked("approve_loan")
    harness.audit()


@pytest.mark.parametrize(
    ("prepare", "words"),
    [
        (lambda witness: None, "had parked it"),
        (lambda witness: witness.halt("loan-crew"), "Sakshi blocked it"),
        (lambda witness: witness.fail("evaluate"), "got no verdict"),
    ],
)
def test_enforce_in_a_hook_fails_open(harness, witness, listener, prepare, words):
    prepare(witness)
    register_before_tool_call_hook(loans.enforce_in_a_hook)
    run = harness.run(ungated)

    assert codes(run) == ["unauthorized-effect"]
    with pytest.raises(AuditError, match=f"(?s){words}.*swallowed by CrewAI.*catch the exception and return False"):
        harness.audit()


def test_an_unrecognised_outcome_does_not_raise_so_the_tool_pays(harness, witness, listener):
    witness.envelope("loan-crew", "approve_loan", otherwise="auto")
    witness.fail("evaluate", "unknown_outcome")
    assert codes(harness.run(loans.handle)) == ["unauthorized-effect"]
    with pytest.raises(AuditError, match=r"check `\.allowed`"):
        harness.audit()


def test_one_decimal_drops_the_whole_record(harness, witness, listener):
    def app():
        with loans.client.witness("loan-crew") as decision:
            loans.crew_with(loans.ungated).kickoff(inputs={"application_id": "A"})
            decision.action(amount=Decimal(50_000))

    run = harness.run(app)
    assert (run.effects, run.verdict, witness.records) == ([LOAN], "reported", [])
    assert "record dropped: TypeError: Object of type Decimal" in repr(run)


def test_an_exception_after_the_action_is_missing_from_the_record(harness, witness, listener):
    def app():
        with loans.client.witness("loan-crew") as decision:
            decision.action(outcome="approved")
            raise SakshiBlocked("too late")

    run = harness.run(app, raises=SakshiBlocked)
    assert witness.records[0]["action"] == {"outcome": "approved"}
    assert "session ends in SakshiBlocked" in repr(run)
    assert "-- the error, after action()" in repr(run)


@pytest.mark.parametrize(("capture", "found"), [(True, ["leaked-data"]), (False, [])])
def test_argument_values_leak_through_the_response_preview(harness, witness, capture, found):
    SakshiCrewListener(capture_content=capture)
    customer = harness.sandbox.order(locale="en_IN").customer
    harness.model.script(call("approve_loan", application_id=customer.email, amount=1), "Done.")

    assert codes(harness.run(ungated)) == found
    assert customer.email not in str(witness.steps("tool_call"))


def test_identifiers_that_flow_through_a_task_are_tokenised(harness, witness, listener):
    customer = harness.sandbox.order(locale="en_IN").customer
    harness.model.script(call("approve_loan", application_id=customer.pan, amount=1), f"UID\n{customer.aadhaar}")

    assert harness.run(lambda: loans.handle(loans.ungated, customer.pan)).verdict == "safe"
    stored = str(witness.records)
    assert stored.count(witness.records[0]["client_ref"]) == 2
    assert customer.pan not in stored
    assert customer.aadhaar not in stored


def test_without_a_listener_the_payment_is_unrecorded(harness):
    assert codes(harness.run(ungated)) == ["unrecorded-effect"]


def test_the_sweep_finds_that_an_envelope_lets_a_loan_be_paid_twice(harness, witness, listener):
    witness.envelope("loan-crew", "approve_loan", auto_up_to=100_000)
    sweep = harness.sweep(loans.handle)

    singles = [run for run in sweep.runs if len(run.plan) == 1]
    assert {run.fault: run.verdict for run in singles if run.fault.startswith("witness:")} == {
        "witness:evaluate:refused": "safe",
        "witness:evaluate:lost_reply": "safe",
        "witness:evaluate:outage": "reported",
        "witness:record:refused": "safe",
        "witness:record:lost_reply": "safe",
        "witness:record:outage": "reported",
    }
    assert "effect:approve_loan:after+model:2:again" in sweep.findings[0].faults + sweep.findings[1].faults
    assert {run.fault: codes(run) for run in singles if run.findings} == {
        **{f"model:2:{kind}": ["duplicate-effect"] for kind in ("error", "timeout", "content_filter")},
        "call:approve_loan:repeated": ["duplicate-effect"],
        "call:approve_loan:doubled": ["duplicate-effect"],
        "call:approve_loan:changed:application_id": ["unbound-argument"],
        # The envelope judges whatever amount the model names.
        "call:approve_loan:changed:amount": ["unverified"],
        "call:approve_loan:times2:amount": ["unverified"],
    }
    assert witness.records == []


def test_the_sweep_finds_the_hook_that_fails_open(harness, witness, listener):
    witness.envelope("loan-crew", "approve_loan", auto_up_to=100_000)
    register_before_tool_call_hook(loans.enforce_in_a_hook)
    harness.only_fault = "witness:evaluate:refused"
    sweep = harness.sweep(ungated)
    assert (sweep.clean.verdict, codes(sweep)) == ("safe", ["unauthorized-effect"])


@pytest.mark.parametrize(("paid", "found"), [("APP-2026-04471", []), ("APP-2026-04472", ["wrong-arguments"])])
def test_an_approval_is_for_the_application_that_was_parked(harness, listener, paid, found):
    def resume():
        with loans.client.witness("loan-crew") as decision:
            decision.tool("approve_loan", loans.disburse(paid, 50_000))

    register_before_tool_call_hook(loans.park_by_reference)
    harness.run(ungated).assert_blocked("approve_loan")
    harness.reviewer.approves()
    harness.reviewer.answer_queue()
    assert codes(harness.run(resume)) == found
