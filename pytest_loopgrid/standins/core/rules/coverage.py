"""How complete a decision's evidence looks, judged from its summary."""

from typing import Any

from pytest_loopgrid.standins.core.rules.lifecycle import APPROVED, BLOCKED, GATED, REJECTED

_LABELS = {
    "integrity_alert": "Integrity alert",
    "awaiting_human_review": "In progress · awaiting human review",
    "awaiting_execution_outcome": "In progress · awaiting execution/outcome",
    "incomplete": "Incomplete evidence",
    "complete": "Evidence complete",
}


def member(value: Any, key: str) -> Any:
    """`value[key]`, or None if there is no such thing."""
    return value.get(key) if isinstance(value, dict) else None


def awaits_review(summary: dict[str, Any]) -> bool:
    return member(summary["policy"], "decision") == GATED and not summary["approval"]


def coverage(summary: dict[str, Any], *, chain_valid: bool) -> dict[str, Any]:
    policy = summary["policy"]
    verdict = member(policy, "decision")
    waiting = awaits_review(summary)
    approved, rejected = summary["approval_event"] == APPROVED, summary["approval_event"] == REJECTED
    hidden = summary["privacy_mode"] == "proof_only"  # What Core cannot see, it takes to be there.
    under_way = waiting or approved

    checks = [
        _check("agent_identity", "Agent identity", hidden or member(summary["agent"], "id")),
        _check("authority", "Delegated authority", hidden or summary["authority"]),
        _check("model", "Model provenance", hidden or member(summary["model"], "name")),
        _check("context", "Prompt / context version", hidden or summary["context"]),
        _check("policy", "Policy provenance", hidden or member(policy, "version") or member(policy, "policy_id")),
        _check("human_oversight", "Human oversight", summary["approval"], waiting, moot=verdict != GATED),
        _check("action", "Action evidence", hidden or summary["tool"], under_way, moot=verdict in BLOCKED or rejected),
        _check("outcome", "Observed outcome", hidden or summary["outcome"], under_way, moot=rejected),
        _check("cryptographic_proof", "Cryptographic proof", chain_valid),
    ]
    statuses = [check["status"] for check in checks]
    passed, pending, missing = statuses.count("present"), statuses.count("pending"), statuses.count("missing")
    total = passed + pending + missing

    if not chain_valid:
        state = "integrity_alert"
    elif waiting:
        state = "awaiting_human_review"
    elif approved and not summary["outcome"]:
        state = "awaiting_execution_outcome"
    else:
        state = "incomplete" if missing else "complete"
    return {
        "score": round(passed / total * 100),
        "passed": passed,
        "total": total,
        "pending": pending,
        "missing": missing,
        "complete": state == "complete",
        "state": state,
        "label": _LABELS[state],
        "checks": checks,
    }


def _check(name: str, label: str, evidence: Any, pending: bool = False, moot: bool = False) -> dict[str, Any]:
    status = "not_applicable" if moot else "present" if evidence else "pending" if pending else "missing"
    return {"id": name, "label": label, "present": status == "present", "status": status}
