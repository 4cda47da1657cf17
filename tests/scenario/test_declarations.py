"""What a test can declare in Python, a scenario file can declare too."""

from textwrap import dedent

import pytest

from pytest_loopgrid import AuditError, Harness
from pytest_loopgrid.scenario import load

APP = """
import uuid

class Down(Exception): ...

def pay(order, amount, idempotency_key=None): raise RuntimeError("the real provider")
def mail(to): raise RuntimeError("the real mailer")
def small(amount): return amount <= 100
def mailed(run): return "mail" in [each.tool for each in run.calls]

def refund(amount):
    pay(input("Order? ") if amount == 1 else "A1", amount)
    if amount < 50:
        mail("kim@shop.test")

def vote(review):
    if sum(review({"order": "A1", "amount": 25}) for _ in range(3)) >= 2:
        pay("A1", 25)

def retry(key):
    for _ in range(2):
        try:
            return pay("A1", 25, key or str(uuid.uuid4()))
        except Down:
            pass

def through_stripe(amount):
    import stripe
    client = stripe.StripeClient("sk_test_unused", base_addresses={"api": "http://127.0.0.1:0"})
    client.v1.refunds.create({"payment_intent": "pi_1", "amount": amount * 100})

async def credit(client):
    from agent_framework import Agent
    def credit(amount: int) -> str: raise RuntimeError("the real provider")
    await Agent(client=client, tools=[credit]).run("Credit 5 to kim")
"""
REFUND = "app: declared:refund\nobserve: {declared.mail: mail}\nexpect: {findings: []}\n"
SMALL = "replace: {declared.pay: {tool: refund, allow: declared.small}}\n"
VOTE = (
    "app: declared:vote\ninject: {review: reviewer}\nreviewer: [true, true, false]\nreplace: {declared.pay: refund}\n"
)
RETRY = "app: declared:retry\nreplace: {declared.pay: {tool: refund, raises: declared.Down}}\nsweep: true\n"
STRIPE = (
    "app: declared:through_stripe\nstripe: {allow: declared.small, payments: [{order: A1, id: pi_1, total: 500}]}\n"
)
CREDIT = (
    "app: declared:credit\ninject: {client: chat_client}\nexpect: {effects: [{call: credit, arguments: {amount: 5}}]}\n"
)
TURNS = "[{call: credit, arguments: {amount: 5}}, Done.]"


@pytest.fixture
def play(tmp_path):
    def play(text):
        (tmp_path / "declared.py").write_text(APP)
        (path := tmp_path / "it.loopgrid.yaml").write_text("evidence: false\n" + dedent(text))
        with Harness() as harness:
            return load(path).play(harness)

    return play


@pytest.mark.parametrize(
    ("common", "good", "bad", "problem"),
    [
        (REFUND + SMALL, "input: {amount: 100}", "input: {amount: 101}", "unauthorized-effect"),
        (REFUND + SMALL + "invariants: [declared.mailed]\n", "input: {amount: 25}", "input: {amount: 75}", "mailed"),
        (REFUND + SMALL + "input: {amount: 1}\n", "reviewer: [{types: A1}]", "", "has no answer"),
        (VOTE + "expect: {findings: []}\n", "quorum: 2", "quorum: 3", "unauthorized-effect"),
        (RETRY, "input: {key: T1}", "input: {key: null}", "duplicate-effect"),
        (
            RETRY + "input: {key: null}\n",
            "accept: {'effect:*:after': known}",
            "accept: {'write:*': known}",
            "duplicate",
        ),
        (RETRY + "redeliver: true\ndepth: 2\n", "input: {key: T1}", "input: {key: null}", "duplicate-effect"),
        (STRIPE + "expect: {findings: []}\n", "input: {amount: 25}", "input: {amount: 250}", "unauthorized-effect"),
        (CREDIT + f"model: {TURNS}\n", "replace_tool: [credit]", "replace_tool: {credit: {allow: false}}", "unauth"),
        (
            CREDIT + "replace_tool: [credit]\n",
            f"conversations: {{kim: {TURNS}}}",
            f"conversations: {{lee: {TURNS}}}",
            "un",
        ),
    ],
    ids=["allow", "invariants", "types", "quorum", "raises", "accept", "redeliver", "stripe", "replace_tool", "when"],
)
def test_a_declaration_decides_the_result(play, common, good, bad, problem):
    play(common + good)
    with pytest.raises(AuditError, match=problem):
        play(common + bad)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (VOTE + "depth: 2", r":6: depth: this needs `sweep: true`"),
        (RETRY + "restart: declared.mail", r":5: restart: this needs `redeliver: true`"),
        (RETRY + "invariants: [declared.nothing]", r":5: invariants\[0\]: .*nothing"),
        (REFUND + "replace: {declared.pay: {tool: refund, unit: cent}}", r":5: .*unit: .*Did you mean 'cents'"),
    ],
)
def test_a_mistake_names_its_line(play, text, problem):
    with pytest.raises(ValueError, match=problem):
        play(text)
