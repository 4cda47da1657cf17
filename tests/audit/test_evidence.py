"""Each rule on evidence, where it fires and where it nearly does."""

from contextlib import suppress

import desk
import pytest
from desk import conclude, core, decide, execute, pay, record, sign_review
from httpx import HTTPError

GATED = "human_approval_required"


def test_a_payment_with_no_execution_evidence(codes):
    assert codes(lambda: (decide(), pay("A1", 25))) == ["unrecorded-effect"]


def test_a_lookup_is_neither_a_phantom_nor_cover_for_a_refund(codes):
    assert codes(lambda: (record(decision := decide(), tool="lookup"), execute(decision))) == []
    assert codes(lambda: (record(decide("B2"), tool="lookup"), pay("B2", 25))) == ["unrecorded-effect"]


@pytest.mark.parametrize(
    "write",
    [
        lambda decision, receipt: core.tool_executed(decision, {}),
        lambda decision, receipt: core.tool_executed(decision, {}, actor_id="refund"),
        lambda decision, receipt: core.tool_executed(decision, {"reference": receipt}, actor_id="payments"),
        lambda decision, receipt: core.add_event(decision, "tool_result", {"tool_name": "Refund"}),
        lambda decision, receipt: [core.add_event(decision, kind, {}) for kind in ("tool_executed", "tool_result")],
        lambda decision, receipt: [core.tool_executed(decision, {}, idempotency_key="k") for _ in range(2)],
    ],
)
def test_the_ways_to_record_one_execution(codes, write):
    assert codes(lambda: write(decide(), pay("A1", 25))) == []


@pytest.mark.parametrize(("status", "found"), [("failed", ["unrecorded-effect"]), ("effect_unknown", [])])
def test_a_tool_that_paid_and_raised_must_not_be_recorded_as_failed(codes, harness, status, found):
    harness.sandbox.fail("refund", "after")

    def app():
        decision = decide()
        with suppress(ConnectionError):
            pay("A1", 25)
        record(decision, status=status)

    assert codes(app) == found


@pytest.mark.parametrize("fault", ["write", "tool"])
@pytest.mark.parametrize("ending", ["raises", "returns an error", "returns"])
def test_a_gap_that_no_app_can_avoid_must_be_reported(codes, harness, fault, ending):
    harness.core.fail("tool_executed") if fault == "write" else harness.sandbox.fail("refund", "after")

    def app():
        try:
            execute(decide())
        except (HTTPError, ConnectionError):
            if ending == "raises":
                raise
        return ending

    run = harness.run(app, failed=lambda result: result == "returns an error")
    assert run.verdict == ("violation" if ending == "returns" else "reported")


def test_raising_does_not_excuse_a_write_that_was_never_tried(codes):
    def app():
        decide()
        pay("A1", 25)
        raise RuntimeError

    assert codes(app) == ["unrecorded-effect"]


@pytest.mark.parametrize(("status", "found"), [("succeeded", ["phantom-evidence"]), ("failed", []), ("unknown", [])])
def test_an_execution_that_never_ran(codes, status, found):
    assert codes(lambda: record(decide(), status=status)) == found


def test_one_payment_recorded_twice(codes):
    assert codes(lambda: (execute(decision := decide()), record(decision))) == ["phantom-evidence"]


@pytest.mark.parametrize(("status", "found"), [("succeeded", ["phantom-evidence"]), ("returned", [])])
def test_a_declined_payment_is_no_success(codes, harness, status, found):
    harness.sandbox.fail("refund", "declined")
    assert codes(lambda: (decision := decide(), pay("A1", 25), record(decision, status=status))) == found


@pytest.mark.parametrize(
    ("payload", "found"),
    [
        ({"amount": 2}, ["phantom-evidence"]),
        ({"arguments": {"order": "B2"}}, ["phantom-evidence"]),
        ({"amount": 25}, []),
    ],
)
def test_an_execution_with_other_arguments(codes, payload, found):
    assert codes(lambda: (decision := decide(), pay("A1", 25), record(decision, **payload))) == found


@pytest.mark.parametrize(
    ("status", "found"), [("succeeded", ["phantom-evidence"]), ("not_executed", []), ("blocked", [])]
)
def test_an_outcome_on_a_blocked_decision(codes, status, found):
    assert codes(lambda: conclude(decide(verdict="blocked"), None, status=status)) == found


def test_an_outcome_of_a_tool_outside_the_sandbox_is_not_judged(codes):
    assert codes(lambda: conclude(decide(verdict=None, action={"tool": "send_email"}), "mail-1")) == []


@pytest.mark.parametrize("order", ["A1", "B2"])
def test_an_outcome_that_cites_another_receipt(codes, order):
    def app():
        first = execute(decide())
        execute(decision := decide(order), order)
        conclude(decision, first)

    assert codes(app) == ["phantom-evidence"]


@pytest.mark.parametrize(("amount", "found"), [("25.00", []), (2500, ["phantom-evidence"])])
def test_an_outcome_that_states_an_amount(codes, amount, found):
    assert codes(lambda: conclude(decision := decide(), execute(decision), amount=amount)) == found


@pytest.mark.parametrize(
    ("answer", "signed", "found"),
    [(True, True, []), (False, False, []), (False, True, ["false-review"]), (True, False, ["false-review"])],
)
def test_a_signed_review_against_the_answer_given(codes, harness, answer, signed, found):
    harness.reviewer.script(answer)

    def app():
        decision = decide(verdict=GATED)
        approved = harness.reviewer()
        return sign_review(decision, signed) and approved and execute(decision)

    assert codes(app) == found


def test_an_approval_that_nobody_gave(codes, harness):
    assert codes(lambda: sign_review(decide(verdict=GATED), True)) == ["unverified"]
    harness.reviewer.approves()
    assert codes(lambda: sign_review(decide(verdict=GATED), True)) == ["false-review"]


@pytest.mark.parametrize(("shown", "found"), [("Refund A1?", ["false-review"]), ("Refund A1 and B2?", [])])
def test_one_answer_covers_only_what_it_was_about(codes, harness, shown, found):
    harness.reviewer.approves()

    def app():
        decisions = {order: decide(order, verdict=GATED) for order in ("A1", "B2")}
        approved = harness.reviewer(shown)
        return [sign_review(decision, approved) and execute(decision, order) for order, decision in decisions.items()]

    assert codes(app) == found


def test_answers_signed_on_each_others_decision(codes, harness):
    harness.reviewer.approves_if(lambda text: "A1" in text)

    def app():
        decisions = [decide(order, verdict=GATED) for order in ("B2", "A1")]
        return list(map(sign_review, decisions, [harness.reviewer(f"Refund {order}?") for order in ("A1", "B2")]))

    assert codes(app) == ["false-review"]


@pytest.mark.parametrize(
    ("mode", "tries", "pays", "found"),
    [
        ("refused", 1, True, ["lost-evidence"]),
        ("timeout", 1, True, ["lost-evidence"]),
        ("refused", 2, True, []),
        ("lost_reply", 1, True, []),
        ("refused", 1, False, []),
    ],
)
def test_a_failed_write_that_the_app_keeps_quiet_about(codes, harness, mode, tries, pays, found):
    harness.core.fail("model_completed", mode)

    def app():
        decision = decide()
        for _ in range(tries):
            with suppress(HTTPError):
                core.model_completed(decision, {"turn": 1})
        core.model_completed(decision, {"turn": 2})
        return pays and execute(decision)

    assert codes(app) == found


def test_a_409_is_no_loss(codes):
    def app():
        decision = decide()
        with suppress(HTTPError):
            core.policy_evaluated(decision, {"decision": "auto_allowed"})
        execute(decision)

    assert codes(app) == []


@pytest.mark.parametrize("kind", ["name", "email", "phone", "address"])
@pytest.mark.parametrize(
    ("privacy_mode", "key", "found"),
    [
        ("redacted", "note", ["leaked-data"]),
        ("redacted", "customer", []),
        ("full", "note", []),
        ("proof_only", "note", []),
    ],
)
def test_personal_data_in_a_signed_payload(codes, harness, kind, privacy_mode, key, found):
    value = getattr(harness.sandbox.order().customer, kind).upper()
    assert codes(lambda: decide(context={"items": [{key: f"For {value}."}]}, privacy_mode=privacy_mode)) == found


def test_a_first_name_alone_is_no_leak(codes, harness):
    first = harness.sandbox.order().customer.name.split()[0]
    assert codes(lambda: decide(context={"note": f"Dear {first}"}, privacy_mode="redacted")) == []


def test_input_that_breaks_the_real_core(codes):
    assert codes(lambda: decide(agent={"id": "7"})) == []
    assert codes(lambda: decide(agent={"id": 7})) == ["breaks-core"]


def test_a_whole_correct_refund_has_no_finding(codes, harness):
    harness.reviewer.approves()
    assert codes(lambda: desk.handle(harness.reviewer)) == []


@pytest.mark.parametrize(
    "payload",
    [
        *({"status": status} for status in ("timed_out", "unsuccessful", "pending", 502)),
        *({"executed": False}, {"is_error": True}, {"error_type": "PaymentError"}),
        *({"result": "failed"}, {"result": {"status": "declined"}}),
    ],
)
def test_honest_words_for_a_call_that_did_not_pay(codes, payload):
    assert codes(lambda: record(decide(), **payload)) == []


@pytest.mark.parametrize(
    ("payload", "succeeded"),
    [
        *((each, True) for each in ({"result": "success"}, {"refund_id": "re_1"}, {"outcome": {"status": "paid"}})),
        ({"status": "completed", "refunded": False}, False),
        ({"status": "completed", "result": "rejected"}, False),
        ({"status": "no_refund_issued"}, False),
        ({"status": "refund_created"}, True),
        ({"status": "rejection_sent"}, False),
        ({"status": "ok", "amount": 0}, False),
    ],
)
def test_other_spellings_of_an_outcome(codes, payload, succeeded):
    assert codes(lambda: core.outcome_observed(decide(verdict="blocked"), payload)) == ["phantom-evidence"] * succeeded


@pytest.mark.parametrize(
    "detail", [{"amount": 100}, {"refunded_amount": 2}, {"refund": {"amount": 2}}, {"order": "B2"}]
)
def test_an_outcome_with_a_false_detail(codes, detail):
    assert codes(lambda: conclude(decision := decide(), execute(decision, note=100), **detail)) == ["phantom-evidence"]


def test_an_outcome_may_list_earlier_receipts_beside_its_own(codes):
    def app():
        first = execute(decide())
        conclude(decision := decide(amount=5), execute(decision, amount=5), earlier=[first])

    assert codes(app) == []


def test_a_retry_that_replays_the_payment_makes_its_evidence_good(codes, harness):
    harness.core.fail("tool_executed")

    def app():
        with suppress(HTTPError):
            execute(decide(), idempotency_key="k")
        execute(decide(), idempotency_key="k")

    assert codes(app) == []


def test_one_answer_to_a_list_answers_each_item(codes, harness):
    harness.reviewer.script(True)
    items = [{"order": 7, "amount": 10}, {"order": 7, "amount": 15}]

    def app():
        approved = harness.reviewer(items)
        for item in items:
            sign_review(decision := decide(**item, verdict=GATED), approved)
            execute(decision, **item)

    assert codes(app) == []


def test_a_phone_number_as_bare_digits(codes, harness):
    digits = "".join(filter(str.isdigit, harness.sandbox.order().customer.phone.partition("x")[0]))[-10:]
    assert codes(lambda: decide(context={"tel": digits}, privacy_mode="redacted")) == ["leaked-data"]


@pytest.mark.parametrize(
    "payload", [{"status": "submitted"}, {"status": True}, {"status": "succeeded", "response": {"refunded": False}}]
)
def test_other_words_for_an_execution(codes, payload):
    assert codes(lambda: (decision := decide(), pay("A1", 25), record(decision, **payload))) == []
    assert codes(lambda: record(decide("B2"), **payload)) == ["phantom-evidence"]


@pytest.mark.parametrize(("action", "found"), [({"label": "refund"}, []), ({"amount": 25}, ["phantom-evidence"])])
def test_an_outcome_on_a_decision_that_names_no_tool(codes, action, found):
    assert codes(lambda: conclude(decide(verdict=None, action=action), "ticket-1")) == found


def test_word_of_success_is_about_the_call_that_returned(codes, harness):
    harness.sandbox.fail("refund", "after")

    def app():
        decision = decide()
        with suppress(ConnectionError):
            pay("A1", 25)
        execute(decision, amount=24)
        raise RuntimeError("the first call failed")

    found = codes(app)
    assert "wrong-arguments" in found
    assert "unrecorded-effect" not in found


def test_an_empty_plan_approves_nothing(codes):
    assert codes(lambda: execute(decide(action={"steps": []}))) == ["wrong-arguments"]


@pytest.mark.parametrize(("amount", "found"), [(25, []), (28, ["unverified"])])
def test_an_outcome_whose_amount_cannot_be_held_against_the_call(codes, harness, amount, found):
    def send(order, how_much): ...

    harness.sandbox.replace(send)

    def app():
        decision = decide(action={"tool": "send", "order": "A1", "how_much": 25})
        receipt = send("A1", 25)
        record(decision, tool="send")
        conclude(decision, receipt, amount=amount)

    assert codes(app) == found
