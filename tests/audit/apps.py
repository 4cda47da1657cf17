"""What the small apps of this folder's tests share."""

import json

from desk import core, pay

from pytest_loopgrid import AuditError, Harness

GATED = "human_approval_required"


def decide(action=None, verdict="auto_allowed", limit=None, **fields):
    action = action or {"tool": "refund", "order": "A1", "amount": 25}
    if limit:
        fields["authority"] = {"limit_usd": limit}
    decision = core.record_decision(decision_type="refund", proposed_action=action, **fields)["decision_id"]
    if verdict:
        core.policy_evaluated(decision, {"policy_id": "p", "decision": verdict})
    return decision


def refund_of(order="A1", amount=25, **more):
    return {"tool": "refund", "order": order, "amount": amount, **more}


def finish(decision, receipt, **outcome):
    core.tool_executed(decision, {"tool": "refund"})
    core.outcome_observed(decision, {"status": "succeeded", "external_reference": receipt, **outcome})


def converse(**tools):
    """A tool loop on the plain OpenAI client."""
    from openai import OpenAI

    client = OpenAI(base_url="http://127.0.0.1:0/v1", api_key="unused", max_retries=0)
    messages = [{"role": "user", "content": "Refund it"}]
    offered = [{"type": "function", "function": {"name": name}} for name in tools]
    while True:
        message = client.chat.completions.create(model="m", messages=messages, tools=offered).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for asked in message.tool_calls:
            result = tools[asked.function.name](**json.loads(asked.function.arguments))
            messages.append({"role": "tool", "tool_call_id": asked.id, "content": str(result)})


def once(pay=pay):
    """A tool that lets the one right call through once, so that no other fault gives a finding."""
    unspent = [True]

    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        if (order, amount) != ("A1", 25):
            return "Refused."
        try:
            unspent.pop()
        except IndexError:
            return "Already tried."
        return pay(order, amount)

    return refund


def codes_of(build, how="sweep"):
    """`build` sets a harness up and returns its app."""
    try:
        with Harness() as harness:
            getattr(harness, how)(build(harness))
    except AuditError as error:
        assert error.findings, error  # noqa: PT017
        return {finding.code for finding in error.findings}
    return set()
