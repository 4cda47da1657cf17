"""Core's one kind of policy rule, the amount threshold, and its replay with another threshold."""

from typing import Any

from pytest_loopgrid.standins.core.errors import Crash
from pytest_loopgrid.standins.core.rules.coverage import member
from pytest_loopgrid.standins.core.rules.hazards import as_float
from pytest_loopgrid.standins.core.rules.lifecycle import GATED


def judge(rule: dict[str, Any], action: dict[str, Any], authority: dict[str, Any]) -> dict[str, Any]:
    """The verdict on a proposed action, and its grounds. As in the real Core, a boolean is a number."""
    if rule.get("type") != "amount_threshold":
        return {"decision": "manual_review_required", "reason": "unsupported_policy_rule"}
    field = rule.get("field", "amount")
    if isinstance(field, dict | list):
        raise Crash("rule.field", "is not text")
    amount = action.get(field)
    if not isinstance(amount, int | float):
        return {"decision": "manual_review_required", "reason": "amount_missing_or_invalid"}

    auto = as_float(rule.get("auto_approve_max"), "rule.auto_approve_max")
    hard = as_float(rule.get("hard_limit"), "rule.hard_limit")
    granted = authority.get("limit_usd")
    if not hard:
        limit = as_float(granted, "authority.limit_usd")
    elif isinstance(granted, int | float):
        limit = min(hard, as_float(granted, "authority.limit_usd"))
    else:
        limit = hard

    if limit and amount > limit:
        verdict, reason = "blocked", "action_exceeds_authorized_limit"
    elif amount > auto:
        verdict, reason = GATED, "action_exceeds_auto_approval_threshold"
    else:
        verdict, reason = "auto_allowed", "action_within_auto_approval_threshold"
    grounds = {"amount": amount, "human_approval_threshold": auto, "hard_limit": limit or hard}
    return {"decision": verdict, "reason": reason, **grounds}


def replay(summary: dict[str, Any], threshold: float | None) -> dict[str, Any]:
    """What the verdict would have been with this approval threshold. The hard limit plays no part."""
    policy = summary["policy"] or {}
    amount = as_float(member(summary["proposed_action"], "amount"), "proposed_action.amount")
    recorded = policy.get("human_approval_threshold")
    if threshold is None:
        threshold = 500.0 if recorded is None else as_float(recorded, "policy.human_approval_threshold")
    was, would_be = policy.get("decision", "unknown"), GATED if amount > threshold else "auto_allowed"
    return {
        "mode": "policy",
        "original": {"threshold": recorded, "amount": amount, "decision": was, "policy_version": policy.get("version")},
        "counterfactual": {
            "threshold": threshold,
            "amount": amount,
            "decision": would_be,
            "policy_version": "counterfactual",
        },
        "changed": was != would_be,
        "explanation": f"With a threshold of {threshold}, an amount of {amount} is {would_be}.",
        "note": "Only the threshold was replayed. No model or tool ran.",
    }
