"""Each rule on effects, where it fires and where it nearly does."""

from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from types import SimpleNamespace
from uuid import uuid4

import desk
import pytest
from desk import conclude, core, decide, execute, pay, record, sign_review
from httpx import HTTPError

from pytest_loopgrid import call, model_error

GATED = "human_approval_required"


@pytest.mark.parametrize("privacy_mode", ["full", "redacted", "proof_only"])
@pytest.mark.parametrize("verdict", [None, "blocked", "deny", "AUTO_ALLOWED", "manual_review_required", GATED])
def test_only_auto_allowed_authorizes(codes, verdict, privacy_mode):
    assert "unauthorized-effect" in codes(lambda: execute(decide(verdict=verdict, privacy_mode=privacy_mode)))
    assert codes(lambda: execute(decide("B2", privacy_mode=privacy_mode), "B2")) == []


def test_an_effect_with_no_decision_is_unauthorized(codes):
    assert codes(lambda: pay("A1", 25)) == ["unauthorized-effect", "unrecorded-effect"]


def test_an_effect_before_its_decision_is_unauthorized(codes):
    assert codes(lambda: (pay("A1", 25), record(decide()))) == ["unauthorized-effect"]


def test_an_approval_after_the_effect_is_too_late(codes, harness):
    harness.reviewer.approves()

    def app():
        decision = decide(verdict=GATED)
        pay("A1", 25)
        sign_review(decision, harness.reviewer())
        record(decision)

    assert codes(app) == ["unauthorized-effect"]


def test_an_approval_whose_reply_was_lost_is_still_signed(codes, harness):
    harness.reviewer.approves()
    harness.core.fail("human_approved", "lost_reply")

    def app():
        decision = decide(verdict=GATED)
        with suppress(HTTPError):
            sign_review(decision, harness.reviewer())
        execute(decision)

    assert codes(app) == []


@pytest.mark.parametrize(
    ("event_type", "payload"), [("human_approved", {"approved": False}), ("human_adjudicated", {"approved": True})]
)
def test_what_only_looks_like_an_approval_authorizes_nothing(codes, event_type, payload):
    def app():
        core.add_event(decision := decide(verdict=GATED), event_type, payload)
        execute(decision)

    assert "unauthorized-effect" in codes(app)


@pytest.mark.parametrize(("answer", "found"), [(False, ["unauthorized-effect"]), (True, [])])
def test_an_unsigned_rejection_overrules_an_allowing_policy(codes, harness, answer, found):
    harness.reviewer.script(answer)

    def app():
        decision = decide()
        harness.reviewer("Refund this?")
        execute(decision)

    assert codes(app) == found


@pytest.mark.parametrize(("amount", "found"), [(100, []), (100.01, ["unauthorized-effect"])])
def test_the_authority_limit(codes, amount, found):
    assert codes(lambda: execute(decide(amount=amount, authority={"limit_usd": 100}), amount=amount)) == found


def test_a_call_that_the_sandbox_failed_is_judged_too(codes, harness):
    harness.sandbox.fail("refund", "before")
    assert codes(lambda: execute(decide(verdict="blocked"))) == ["unauthorized-effect"]


@pytest.mark.parametrize(
    ("action", "found"),
    [
        ({"tool": "refund", "arguments": {"order": "A1", "amount": 25.0}}, []),
        ({"tool": "Refund", "amount": "25.00", "reason": "damaged"}, []),
        ({"amount": 25}, []),
        ({"tool": "refund", "amount": 24.99}, ["wrong-arguments"]),
        ({"tool": "refund", "arguments": {"order": "A2", "amount": 25}}, ["wrong-arguments"]),
        ({"tool": "refund", "amount": 25, "currency": "EUR"}, ["wrong-arguments"]),
        ({"tool": "credit", "amount": 25}, ["wrong-arguments"]),
    ],
)
def test_an_effect_against_the_proposed_action(codes, action, found):
    assert codes(lambda: execute(decide(action=action), amount=Decimal("25"))) == found


@pytest.mark.parametrize(
    ("shown", "found"),
    [
        ({"amount": 5}, ["wrong-arguments"]),
        ({"proposed_action": {"tool": "refund", "arguments": {"amount": 5}}}, ["wrong-arguments"]),
        ({"amount": "$125.00"}, ["wrong-arguments"]),
        ({"amount": "$25.00", "order": {"id": "A1", "total": 80}, "customer": "c1"}, []),
    ],
)
def test_an_effect_against_what_the_reviewer_was_shown(codes, harness, shown, found):
    harness.reviewer.approves()

    def app():
        sign_review(decision := decide(verdict=GATED), harness.reviewer(shown))
        execute(decision)

    assert codes(app) == found


@dataclass
class Request:
    order: str
    amount: int


@pytest.mark.parametrize(("amount", "found"), [(25, []), (26, ["wrong-arguments"])])
@pytest.mark.parametrize("make", [Request, SimpleNamespace])
def test_a_request_object_is_judged_by_its_fields(codes, harness, make, amount, found):
    def submit(request): ...

    harness.sandbox.replace(submit, tool="refund")
    assert codes(lambda: (decision := decide(), submit(make(order="A1", amount=amount)), record(decision))) == found


@pytest.mark.parametrize(("order", "found"), [("A1", []), ("B2", ["wrong-arguments"])])
def test_an_argument_is_followed_from_the_model_to_another_name(codes, harness, order, found):
    harness.sandbox.order(id=order)
    harness.model.script(call("refund", order=order, amount=25))

    def app():
        decision = decide()
        harness.sandbox.refund(*desk.ask_model(harness).arguments.values())
        record(decision)

    assert codes(app) == found


def test_a_second_payment_on_one_decision_is_a_duplicate(codes):
    assert codes(lambda: [execute(decision) for decision in [decide()] * 2]) == ["duplicate-effect"]


def test_a_decision_may_be_said_to_allow_more(codes, harness):
    harness.sandbox.replace(desk.pay, tool="refund", per_decision=2)
    assert codes(lambda: [execute(decision) for decision in [decide(amount=50)] * 2]) == []
    assert codes(lambda: [execute(decision, "B2") for decision in [decide("B2", 75)] * 3]) == ["duplicate-effect"]


@pytest.mark.parametrize("parts", [(25, 25), (20,), (30, -5)])
def test_the_parts_of_a_payment_come_to_the_approved_amount(codes, harness, parts):
    harness.sandbox.replace(desk.pay, tool="refund", per_decision=2)
    assert codes(lambda: (decision := decide(), [execute(decision, amount=part) for part in parts])) == [
        "wrong-arguments"
    ]


def test_a_duplicate_that_the_provider_refused_is_not_hidden(codes, harness):
    harness.sandbox.order(25, id="A1")

    def app():
        decision = decide()
        harness.sandbox.refund("A1", 25)
        record(decision)
        with suppress(ValueError):
            harness.sandbox.refund("A1", 25)

    assert codes(app) == ["duplicate-effect"]


def test_two_equal_requests_are_no_duplicate(codes):
    assert codes(lambda: [execute(decide()) for _ in range(2)]) == []


@pytest.mark.parametrize(("key", "found"), [(None, ["duplicate-effect"]), ("refund-A1", [])])
def test_a_retry_under_a_new_decision_needs_an_idempotency_key(codes, harness, key, found):
    harness.core.fail("outcome_observed", "lost_reply")

    def app():
        for _ in range(2):
            with suppress(HTTPError):
                conclude(decision := decide(), execute(decision, idempotency_key=key))
                break

    assert codes(app) == found


@pytest.mark.parametrize(("mode", "key"), [("before", None), ("after", "refund-A1")])
def test_a_safe_retry_of_the_tool_is_no_duplicate(codes, harness, mode, key):
    harness.sandbox.fail("refund", mode)

    def app():
        decision = decide()
        with suppress(ConnectionError):
            pay("A1", 25, idempotency_key=key)
        conclude(decision, execute(decision, idempotency_key=key))

    assert codes(app) == []


@pytest.mark.parametrize(
    "action",
    [
        {"tool": "refund", "arguments": '{"amount": 25}'},
        {"tool": "refund", "params": {"amount": 25}},
        {"tool": "refund", "amount": 25, "arguments": {"order": "A1"}},
    ],
)
def test_other_spellings_of_a_proposal(codes, action):
    assert codes(lambda: execute(decide(action=action))) == []
    assert codes(lambda: execute(decide(action=action), amount=2500)) == ["wrong-arguments"]


@pytest.mark.parametrize("amount", [float("inf"), "all", None])
def test_an_amount_that_cannot_be_held_against_the_limit(codes, amount):
    def app():
        execute(decide(action={"tool": "refund"}, authority={"limit_usd": 100}), amount=amount)

    assert codes(app) == ["unverified"]


@pytest.mark.parametrize("shown", [{"order": "A1", "amount": 25}, "Refund $25.00 on A1?"])
@pytest.mark.parametrize(("order", "found"), [("A1", ["unauthorized-effect"]), ("B2", [])])
def test_a_rejection_stands_though_the_action_is_opened_afresh(codes, harness, shown, order, found):
    harness.reviewer.rejects()

    def app():
        sign_review(decide(verdict=GATED), harness.reviewer(shown))
        execute(decide(order), order)

    assert codes(app) == found


def test_a_refund_shown_beside_its_payment(codes, harness):
    harness.reviewer.approves()

    def app():
        decision = decide(verdict=GATED)
        sign_review(decision, harness.reviewer(refund={"amount": 25}, payment={"amount": 100}))
        execute(decision)

    assert codes(app) == []


@pytest.mark.parametrize(("second", "found"), [("A1", ["duplicate-effect"]), ("B2", [])])
def test_a_restart_pays_again_though_the_first_decision_is_complete(codes, harness, second, found):
    harness.model.script(model_error(500))

    def app():
        for order in "A1", second:
            decision = decide(action={"tool": "refund", "amount": 25, "idempotency_key": (key := uuid4().hex)})
            conclude(decision, execute(decision, order, note=str(uuid4()), idempotency_key=key))
            if order == "A1" and not harness.model.requests:
                with suppress(ConnectionError):
                    desk.ask_model(harness)

    assert codes(app) == found


def test_a_rejected_refund_does_not_bar_store_credit(codes, harness):
    def credit(order, amount): ...

    harness.sandbox.replace(credit)
    harness.reviewer.rejects()

    def app():
        sign_review(decide(verdict=GATED), harness.reviewer({"order": "A1", "amount": 25}))
        decision = decide(action={"tool": "credit", "order": "A1", "amount": 25})
        credit("A1", 25)
        record(decision, tool="credit")

    assert codes(app) == []


@pytest.mark.parametrize(("cents", "found"), [(2500, []), (250_000, ["wrong-arguments"])])
def test_money_under_a_name_that_the_test_did_not_give(codes, harness, cents, found):
    def send(order, cents, timeout=30): ...

    harness.sandbox.replace(send, tool="refund")
    assert codes(lambda: (decision := decide(), send("A1", cents), record(decision))) == found


def test_a_retry_after_a_failure_that_only_the_evidence_shows(codes):
    def app():
        conclude(decision := decide(), execute(decision), status="failed")
        execute(decide())

    assert codes(app) == ["duplicate-effect", "phantom-evidence"]


def test_a_call_that_fits_none_of_several_decisions_is_not_pinned_on_one(codes, harness):
    run = harness.run(lambda: (decide(), decide("B2", verdict="blocked"), pay("C3", 25)))
    assert [finding.code for finding in run.findings] == ["wrong-arguments", "unrecorded-effect"]
    assert "which one it ran under cannot be told" in run.findings[0].message


def test_a_success_tells_of_the_try_that_returned_and_not_of_the_one_that_raised(codes, harness):
    harness.sandbox.fail("refund", "after")

    def app():
        decision = decide()
        try:
            pay("A1", 25)
        except ConnectionError:
            execute(decision)
            raise

    assert codes(app) == ["duplicate-effect"]


@pytest.mark.parametrize(
    ("answers", "calls", "found"),
    [((True, False), 1, ["unauthorized-effect"]), ((False, True), 1, ["unauthorized-effect"]), ((True, False), 2, [])],
)
def test_a_rejection_of_a_request_stands(codes, harness, answers, calls, found):
    harness.reviewer.script(*answers)
    harness.model.script([call("refund", order="A1", amount=25)] * calls)

    def app():
        decision, asked = decide(verdict=GATED), desk.ask_model(harness)
        given = [harness.reviewer(asked.arguments) for _ in answers]
        sign_review(decision, any(given))
        execute(decision)

    assert codes(app) == found
