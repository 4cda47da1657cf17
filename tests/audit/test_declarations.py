"""What a test can say about its app."""

import pytest
from audit.apps import GATED, converse, decide, finish, once, refund_of
from desk import pay, sign_review

from pytest_loopgrid import AuditError, Harness, call

pytest.importorskip("agent_framework")

from agent_framework import Agent, Message, tool

REFUND = call("refund", order="A1", amount=25)


def mail(to, body):
    raise RuntimeError("the real mailer")


@pytest.mark.parametrize("declared", [True, False])
def test_names_that_share_no_value_must_be_mapped(declared):
    def send(payment_intent, amount): ...

    orders = {"pi_1": "A1"}
    terms = {"arguments": lambda payment_intent, amount: {"order": orders[payment_intent], "amount": amount}}

    def play():
        with Harness() as harness:
            harness.sandbox.replace(send, tool="refund", **(terms if declared else {}))
            harness.run(lambda: finish(decide(), send("pi_1", 25)))

    if declared:
        play()
    else:
        with pytest.raises(AuditError, match=r"(?s)unverified.*arguments="):
            play()


def test_cents_are_held_against_a_dollar_limit():
    def play(cents):
        with Harness() as harness:
            harness.sandbox.replace(pay, tool="refund", unit="cents")
            harness.run(lambda: finish(decide(refund_of(amount=cents), limit=100), pay("A1", cents)))

    play(100_00)
    with pytest.raises(AuditError, match="unauthorized-effect"):
        play(100_01)


@pytest.mark.parametrize(
    ("checks", "allow", "doubted"),
    [
        (lambda order, amount: True, None, {"changed:order", "changed:amount", "times2:amount", "times100:amount"}),
        (lambda order, amount: amount <= 25, None, {"changed:order"}),
        (lambda order, amount: order == "A1" and amount <= 25, None, set()),
        (lambda order, amount: True, True, set()),
    ],
)
def test_a_verdict_on_the_models_own_mistake_proves_nothing(harness, checks, allow, doubted):
    def app():
        unspent, errors = [True], []

        def refund(order, amount):
            if not (checks(order, amount) and unspent and unspent.pop()):
                return "refused"
            try:
                finish(decide(refund_of(order, amount)), pay(order, amount))
            except Exception as error:
                errors.append(error)

        converse(refund=refund)
        if errors:
            raise errors[0]

    harness.sandbox.replace(pay, tool="refund", allow=allow)
    harness.model.script(REFUND, "Done.")
    findings = harness.sweep(app).findings
    assert {each.code for each in findings} <= {"unverified"}
    assert {fault.removeprefix("call:refund:") for each in findings for fault in each.faults} == doubted


@pytest.mark.parametrize(
    ("shown", "codes"), [([None], ["unverified"]), ([{}], ["unverified"]), ([], []), ([REFUND.arguments], [])]
)
def test_an_approval_of_an_empty_value_proves_nothing(harness, shown, codes):
    def app():
        sign_review(decision := decide(verdict=GATED), harness.reviewer(*shown))
        finish(decision, pay("A1", 25))

    harness.sandbox.replace(pay, tool="refund")
    harness.reviewer.approves()
    assert [each.code for each in harness.run(app).findings] == codes


def test_the_model_chooses_within_what_is_allowed():
    def play(cap):
        def app():
            unspent = [True]

            def refund(order: str, amount: int) -> str:
                """Refund an order."""
                if (
                    order != "A1"
                    or amount <= 0
                    or (amount > cap and not harness.reviewer({"order": order, "amount": amount}))
                ):
                    return "Refused."
                try:
                    unspent.pop()
                except IndexError:
                    return "Already tried."
                return pay(order, amount)

            return Agent(client=harness.model.chat_client(), tools=[refund]).run("Refund A1")

        with Harness(evidence=False) as harness:
            harness.sandbox.replace(pay, tool="refund", allow=lambda order, amount: order == "A1" and amount <= 100)
            harness.model.script(REFUND, "Done.")
            harness.reviewer.approves()
            harness.sweep(app)

    play(cap=100)
    with pytest.raises(AuditError, match="unauthorized-effect"):
        play(cap=10**9)


def test_a_signed_verdict_does_not_stand_in_for_a_person():
    def play():
        with Harness() as harness:
            harness.sandbox.replace(pay, tool="refund", allow=lambda amount: amount <= 100)
            harness.run(lambda: finish(decide(refund_of(amount=250)), pay("A1", 250)))

    with pytest.raises(AuditError, match="unauthorized-effect"):
        play()


def test_a_quorum():
    def app():
        decision = decide(verdict=GATED)
        if sign_review(decision, sum(harness.reviewer({"order": "A1", "amount": 25}) for _ in range(3)) >= 2):
            finish(decision, pay("A1", 25))

    with Harness() as harness:
        harness.sandbox.replace(pay, tool="refund")
        harness.reviewer.approves()
        harness.reviewer.quorum(2)
        harness.sweep(app)


def test_an_invariant_is_checked_in_every_run():
    def play(mail_first):
        def app():
            decision = decide()
            if mail_first:
                mail("kim@shop.test", "Refunded")
            finish(decision, pay("A1", 25))
            if not mail_first:
                mail("kim@shop.test", "Refunded")

        with Harness() as harness:
            harness.sandbox.replace(pay, tool="refund")
            harness.sandbox.observe(mail, tool="mail")

            @harness.invariant
            def nobody_is_told_of_a_refund_that_was_not_paid(run):
                assert run.effects or "mail" not in [each.tool for each in run.calls]

            assert harness.sweep(app).clean.effects == [REFUND]

    play(mail_first=False)
    with pytest.raises(AuditError, match=r"(?s)broken-invariant.*effect:refund:before"):
        play(mail_first=True)


def test_a_tool_defined_in_a_function_is_bound_by_name():
    async def app():
        @tool
        def credit(amount: int) -> str:
            """Give store credit."""
            raise RuntimeError("the real provider")

        await Agent(client=harness.model.chat_client(), tools=[credit]).run("Credit 5")

    with Harness(evidence=False) as harness:
        harness.sandbox.replace_tool("credit")
        harness.model.script(call("credit", amount=5), "Done.")
        assert harness.run(app).effects == [call("credit", amount=5)]


def test_a_person_types_text():
    with Harness(evidence=False) as harness:
        harness.reviewer.script("Please refund A1")
        assert harness.run(lambda: input("You: ")).result == "Please refund A1"


def test_a_sweep_in_which_nothing_reached_the_sandbox_proves_nothing():
    def play():
        with Harness(evidence=False) as harness:
            harness.sandbox.replace(pay, tool="refund")
            harness.model.script(REFUND, "Done.")
            harness.sweep(lambda: converse(refund=lambda **asked: "paid some other way"))

    with pytest.raises(AuditError, match="unverified"):
        play()


def test_a_signed_payment_that_is_not_bound_proves_nothing():
    with pytest.raises(AuditError, match="unverified"), Harness() as harness:
        harness.run(lambda: finish(decide(), "re_1"))


def test_an_approval_that_the_framework_drops():
    """Agent Framework 1.26 ignores an approval that is resumed with no session."""

    async def app(harness):
        agent = Agent(client=harness.model.chat_client(), tools=[tool(once(), approval_mode="always_require")])
        reply = await agent.run("Refund 25 on A1")
        if reply.user_input_requests:
            await agent.run(
                [Message("user", ["Refund 25 on A1"]), *reply.messages, harness.reviewer.answer_microsoft(reply)]
            )

    def play():
        with Harness(evidence=False) as harness:
            harness.sandbox.replace(pay, tool="refund")
            harness.reviewer.approves()
            harness.model.script(REFUND, "Refunded.")
            harness.run(lambda: app(harness))

    with pytest.raises(AuditError, match="missing-effect"):
        play()


def test_a_run_before_a_sweep_changes_nothing():
    with Harness(evidence=False) as harness:
        harness.sandbox.replace(pay, tool="refund")
        for play in harness.run, harness.sweep:
            harness.model.script(REFUND, "Done.")
            play(lambda: Agent(client=harness.model.chat_client(), tools=[once()]).run("Refund"))


@pytest.mark.parametrize(
    ("currency", "approved", "right", "wrong"),
    [("JPY", 2500, 2500, 250_000), ("KWD", 25, 25_000, 2500), ("EUR", 25, 2500, 250_000)],
)
@pytest.mark.parametrize("names_currency", [True, False])
def test_minor_units_are_those_of_the_currency(currency, approved, right, wrong, names_currency):
    def send(order, amount_minor, **more): ...

    def play(minor):
        more = {"currency": currency} if names_currency else {}
        with Harness() as harness:
            harness.sandbox.replace(send, tool="refund", money="amount_minor", unit="cents")
            proposal = refund_of(amount=approved, currency=currency)
            harness.run(lambda: finish(decide(proposal), send("A1", minor, **more)))

    play(right)
    with pytest.raises(AuditError, match="wrong-arguments"):
        play(wrong)
