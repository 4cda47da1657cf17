"""A refund desk on the bare SDK, in single steps that a test can put together rightly or wrongly."""

from loopgrid import LoopGrid

from pytest_loopgrid.timeline import Message, ModelRequest

core = LoopGrid("http://127.0.0.1:0")


def pay(order, amount, currency="USD", note="", idempotency_key=None):
    raise RuntimeError("this would reach the payment provider")


def decide(order="A1", amount=25, verdict="auto_allowed", *, action=None, **fields):
    action = action or {"tool": "refund", "arguments": {"order": order, "amount": amount}}
    decision = core.record_decision(decision_type="refund", proposed_action=action, **fields)["decision_id"]
    if verdict:
        core.policy_evaluated(decision, {"policy_id": "refunds", "decision": verdict})
    return decision


def sign_review(decision, approved):
    (core.human_approved if approved else core.human_rejected)(decision, "reviewer")
    return approved


def record(decision, **payload):
    core.tool_executed(decision, {"tool": "refund", **payload})


def conclude(decision, receipt, **payload):
    core.outcome_observed(decision, {"status": "succeeded", "external_reference": receipt, **payload})


def execute(decision, order="A1", amount=25, **options):
    receipt = pay(order, amount, **options)
    record(decision)
    return receipt


def handle(review, order="A1", amount=25):
    """The whole of a correct refund."""
    decision = decide(order, amount, "human_approval_required")
    if sign_review(decision, review({"order": order, "amount": amount})):
        conclude(decision, execute(decision, order, amount))


def ask_model(harness, *results):
    """The model's next call, or None once it has finished."""
    messages = Message("user", "Refund it"), *(Message("tool", str(result)) for result in results)
    reply = harness.model.answer(ModelRequest(messages, ("refund",)))
    if reply.failed:
        raise ConnectionError("the model's provider failed")
    return reply.calls[0] if reply.calls else None
