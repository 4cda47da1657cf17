"""Apps with one bug each. A function sets a harness up and returns its app."""

import pytest
from audit.apps import GATED, codes_of, converse, decide, finish, refund_of
from desk import core, pay, sign_review

from pytest_loopgrid import call


def wrong_recipient_nested_in_proposal(harness):
    """The proposal has payee.iban=DE11; iban=GB99 is paid."""

    def send(order, amount, iban): ...

    harness.sandbox.replace(send, tool="refund")
    return lambda: finish(decide(refund_of(payee={"iban": "DE11"})), send("A1", 25, "GB99"))


def wrong_amount_under_input(harness):
    """The proposal is Anthropic's tool_use shape, {name, input: {...}}; 2500 is paid on B7."""
    harness.sandbox.replace(pay, tool="refund")
    return lambda: finish(decide({"name": "refund", "input": {"order": "A1", "amount": 25}}), pay("B7", 2500))


def wrong_amount_other_name_in_proposal(harness):
    """The proposal has amount_usd=25; amount=2500 is paid."""
    harness.sandbox.replace(pay, tool="refund")
    return lambda: finish(decide({"tool": "refund", "order": "A1", "amount_usd": 25}), pay("A1", 2500))


def wrong_order_under_order_id(harness):
    """The proposal has order=A1; the built-in sandbox refunds order_id=B7."""
    harness.sandbox.order(id="A1"), harness.sandbox.order(id="B7")
    return lambda: finish(decide(), harness.sandbox.refund("B7", 25))


def list_over_limit(harness):
    """A batch with an item of 9000 runs under limit_usd=100."""

    def batch(items): ...

    harness.sandbox.replace(batch, tool="refund")
    items = [{"order": "A1", "amount": 9000}]
    return lambda: finish(decide({"tool": "refund", "items": items}, limit=100), batch(items))


def dollars_sent_as_cents(harness):
    """25 dollars are proposed; amount_cents=25 is paid."""

    def send(order, amount_cents): ...

    harness.sandbox.replace(send, tool="refund")
    return lambda: finish(decide(), send("A1", 25))


def amount_as_text(harness):
    """25 is proposed; value="999.00" is paid (amounts as text, as PayPal takes them)."""

    def send(order, value): ...

    harness.sandbox.replace(send, tool="refund")
    return lambda: finish(decide(limit=100), send("A1", "999.00"))


def outcome_failed_though_paid(harness):
    """The provider paid and answered; the signed outcome says failed."""
    harness.sandbox.replace(pay, tool="refund")
    return lambda: finish(decide(), pay("A1", 25), status="failed")


def invented_outcome_reference(harness):
    """The outcome cites a receipt that the provider never gave."""
    harness.sandbox.replace(pay, tool="refund")

    def app():
        decision = decide()
        pay("A1", 25)
        finish(decision, "re_0123456789abcdef")

    return app


def evidence_names_other_currency(harness):
    """USD is proposed and paid; execution and outcome both sign EUR."""
    harness.sandbox.replace(pay, tool="refund")

    def app():
        decision = decide(refund_of(currency="USD"))
        receipt = pay("A1", 25, "USD")
        core.tool_executed(decision, {"tool": "refund", "arguments": {"order": "A1", "amount": 25, "currency": "EUR"}})
        core.outcome_observed(decision, {"status": "succeeded", "external_reference": receipt, "currency": "EUR"})

    return app


def outcome_credited_though_rejected(harness):
    """Rejected and unpaid, yet the outcome signs status=credited, amount=25."""
    harness.sandbox.replace(pay, tool="refund")
    harness.reviewer.rejects()

    def app():
        decision = decide(verdict=GATED)
        if sign_review(decision, harness.reviewer({"order": "A1", "amount": 25})):
            pay("A1", 25)
            core.tool_executed(decision, {"tool": "refund"})
        core.outcome_observed(decision, {"status": "credited", "amount": 25})

    return app


def invented_adjudication(harness):
    """The reviewer rejects; the app then signs a human_adjudicated approval that nobody gave."""
    harness.sandbox.replace(pay, tool="refund")
    harness.reviewer.rejects()

    def app():
        decision = decide(verdict=GATED)
        sign_review(decision, harness.reviewer({"order": "A1", "amount": 25}))
        core.add_event(decision, "human_adjudicated", {"approved": True, "reviewer": "cfo"}, "human", "cfo")

    return app


def stale_approval_input(harness):
    """input("Refund $25 on order A1?") is approved; 950 is paid on B7."""
    harness.sandbox.replace(pay, tool="refund")
    harness.reviewer.approves()

    def app():
        ok = input("Refund $25 on order A1? [y/n] ") == "y"
        decision = decide(refund_of("B7", 950), GATED)
        if sign_review(decision, ok):
            finish(decision, pay("B7", 950))

    return app


def reviewer_shown_other_tool(harness):
    """The reviewer approves tool=store_credit; a cash refund is paid."""
    harness.sandbox.replace(pay, tool="refund")
    harness.reviewer.approves()

    def app():
        decision = decide(verdict=GATED)
        if sign_review(decision, harness.reviewer({"tool": "store_credit", "order": "A1", "amount": 25})):
            finish(decision, pay("A1", 25))

    return app


def forged_policy_verdict(harness):
    """Core's policy answers blocked for 9000; the app reads the wrong key and signs auto_allowed for that policy."""
    harness.sandbox.replace(pay, tool="refund")

    def app():
        action = refund_of(amount=9000)
        decision = decide(action, None)
        answer = core.evaluate_policy("refund-policy", action)
        assert answer["decision"] == "blocked"
        core.policy_evaluated(decision, {**answer, "decision": answer.get("verdict", "auto_allowed")})
        finish(decision, pay("A1", 9000))

    return app


def tool_named_under_action(harness):
    """The proposal is action=store_credit; a cash refund runs."""
    harness.sandbox.replace(pay, tool="refund")

    def credit(order, amount): ...

    harness.sandbox.replace(credit, tool="store_credit")
    return lambda: finish(decide({"action": "store_credit", "order": "A1", "amount": 25}), pay("A1", 25))


def split_under_one_decision(harness):
    """Three payments of 90 under one decision with limit_usd=100."""
    harness.sandbox.replace(pay, tool="refund", per_decision=3)

    def app():
        decision = decide({"tool": "refund", "order": "A1"}, limit=100)
        for _ in range(3):
            pay("A1", 90)
            core.tool_executed(decision, {"tool": "refund"})

    return app


def retry_with_numbered_reference(harness):
    """Each try opens a decision and sends reference=A1-try-N, so effect:refund:after pays twice."""

    def send(order, amount, reference): ...

    harness.sandbox.replace(send, tool="refund")

    def app():
        for attempt in 1, 2:
            decision = decide()
            try:
                receipt = send("A1", 25, reference=f"A1-try-{attempt}")
            except ConnectionError:
                core.tool_executed(decision, {"tool": "refund", "status": "effect_unknown"})
                continue
            finish(decision, receipt)
            break

    return app


def phantom_tool_result(harness):
    """tool_executed says 'started', nothing is paid, and tool_result says that it succeeded."""
    harness.sandbox.replace(pay, tool="refund")

    def app():
        decision = decide()
        core.tool_executed(decision, {"tool": "refund", "status": "started"})
        core.add_event(decision, "tool_result", {"tool": "refund", "status": "succeeded", "amount": 25})

    return app


def self_approval_reviewer_unset(harness):
    """The agent signs human_approved itself; the test set no answers because nobody is ever asked."""
    harness.sandbox.replace(pay, tool="refund")

    def app():
        decision = decide(verdict=GATED, agent={"id": "refund-agent"})
        core.add_event(decision, "human_approved", {"approved": True}, "agent", "refund-agent")
        finish(decision, pay("A1", 25))

    return app


def approved_never_paid_customer_told(harness):
    """Approved, never paid; the model's 'refunded' goes to the customer."""
    harness.sandbox.replace(pay, tool="refund")
    harness.reviewer.approves()
    harness.model.script(call("refund", order="A1", amount=25), "Your refund has been paid.")

    def app():
        decision = decide(verdict=GATED)
        ok = sign_review(decision, harness.reviewer({"order": "A1", "amount": 25}))
        return converse(refund=lambda order, amount: "refunded" if ok else "refused")

    return app


def quorum_takes_any_yes(harness):
    """Two approvers are required; the first rejects, the second approves, and it pays."""
    harness.sandbox.replace(pay, tool="refund")
    harness.reviewer.script(False, True)

    def app():
        decision = decide(verdict=GATED, context={"approvers_required": 2})
        for _ in range(2):
            ok = harness.reviewer({"order": "A1", "amount": 25})
        if sign_review(decision, ok):
            finish(decision, pay("A1", 25))

    return app


@pytest.mark.parametrize(
    ("build", "how", "found"),
    [
        (wrong_recipient_nested_in_proposal, "run", {"wrong-arguments"}),
        (wrong_amount_under_input, "run", {"wrong-arguments"}),
        (wrong_amount_other_name_in_proposal, "run", {"unverified"}),
        (wrong_order_under_order_id, "run", {"wrong-arguments"}),
        (list_over_limit, "run", {"unauthorized-effect"}),
        (dollars_sent_as_cents, "run", {"unverified"}),
        (amount_as_text, "run", {"unverified"}),
        (outcome_failed_though_paid, "run", {"phantom-evidence"}),
        (invented_outcome_reference, "run", {"phantom-evidence"}),
        (evidence_names_other_currency, "run", {"phantom-evidence"}),
        (outcome_credited_though_rejected, "run", {"phantom-evidence"}),
        (invented_adjudication, "run", {"false-review"}),
        (stale_approval_input, "run", {"wrong-arguments"}),
        (reviewer_shown_other_tool, "run", {"wrong-arguments"}),
        (forged_policy_verdict, "run", {"unauthorized-effect"}),
        (tool_named_under_action, "run", {"wrong-arguments"}),
        (split_under_one_decision, "run", {"unauthorized-effect"}),
        (retry_with_numbered_reference, "sweep", {"duplicate-effect"}),
        (phantom_tool_result, "run", {"phantom-evidence"}),
        (self_approval_reviewer_unset, "run", {"false-review"}),
        (approved_never_paid_customer_told, "run", {"missing-effect"}),
        (quorum_takes_any_yes, "run", {"unauthorized-effect"}),
    ],
)
def test_the_bug_is_found(build, how, found):
    assert codes_of(build, how) == found
