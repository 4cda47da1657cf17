"""What the tests of Core share."""

import json
from pathlib import Path

import httpx
import pytest

RECORDED = Path(__file__).parent / "recorded"

# The recordings pin the hash of the real bundle's README.txt. Ours says that it is test evidence, so it must differ.
REAL_README_HASH = b"e25e9004aed2d1c2450c4568b0883b062c8fa17aadcc1e002f4bb2c0ecc91ce4"

ACTION = {"tool": "refund", "amount": 720}


def recordings(folder):
    paths = sorted((RECORDED / folder).glob("*.json"))
    return [json.loads(path.read_bytes().replace(REAL_README_HASH, b"<sha256>")) for path in paths]


def http(core):
    return httpx.Client(transport=core.transport, base_url="http://core.test")


def decide(client, **fields):
    return client.record_decision(decision_type="refund", proposed_action=ACTION, **fields)["decision_id"]


def gate(client, **fields):
    """A decision that waits for its review."""
    decision = decide(client, **fields)
    client.policy_evaluated(decision, client.evaluate_policy("refund-policy", ACTION))
    return decision


def pay(client, **fields):
    """A decision that is approved, executed and observed: five events."""
    decision = gate(client, **fields)
    client.human_approved(decision, "reviewer")
    client.tool_executed(decision, ACTION)
    client.outcome_observed(decision, {"status": "succeeded"})
    return decision


def event_types(client, decision):
    return [event["event_type"] for event in client.get_decision(decision)["events"]]


def status_of(call, *arguments, **options):
    """The status with which Core refuses an SDK call."""
    with pytest.raises(httpx.HTTPStatusError) as refused:
        call(*arguments, **options)
    return refused.value.response.status_code


class Watched:
    def __init__(self, core):
        self.writes, self.errors, self.breaks = [], [], []
        core.watch(
            on_write=self.writes.append,
            on_error=lambda error, injected: self.errors.append((error, injected)),
            on_breaks=self.breaks.append,
        )
