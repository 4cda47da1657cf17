"""Which state a decision is in, and which events it refuses there."""

from collections.abc import Container
from typing import Any, Literal, NamedTuple, get_args

from pytest_loopgrid.standins.core.errors import Conflict

EventType = Literal[
    "model_completed",
    "policy_evaluated",
    "human_approved",
    "human_rejected",
    "human_adjudicated",
    "tool_requested",
    "tool_executed",
    "tool_result",
    "mcp_tool_requested",
    "mcp_tool_result",
    "outcome_observed",
    "incident_flagged",
    "replay_executed",
    "checkpoint_created",
    "telemetry_ingested",
    "payload_erased",
]
EVENT_TYPES: tuple[str, ...] = ("decision_created", *get_args(EventType))

APPROVED, REJECTED, ADJUDICATED = "human_approved", "human_rejected", "human_adjudicated"
REVIEW_OF_ACTION = {"approve": APPROVED, "reject": REJECTED}
GATED = "human_approval_required"
BLOCKED = ("blocked", "block")

EXECUTIONS = ("tool_executed", "tool_result", "mcp_tool_result")
_TOOL_EVENTS = (*EXECUTIONS, "tool_requested", "mcp_tool_requested")

_ACT = ("tool_requested", "tool_executed", "outcome_observed")
_ACT_AUTHORIZED = ("tool_requested", "tool_executed", "mcp_tool_requested", "mcp_tool_result", "outcome_observed")
_AFTER_REFUSAL = ("outcome_observed", "replay_executed", ADJUDICATED)
_TERMINAL = ("evidence_complete", "blocked", "rejected")
STATES = {
    "evidence_complete": ("Evidence complete", ("replay_executed", "incident_flagged", ADJUDICATED)),
    "blocked": ("Blocked by policy", _AFTER_REFUSAL),
    "rejected": ("Rejected by human reviewer", _AFTER_REFUSAL),
    "awaiting_outcome": ("In progress · awaiting observed outcome", ("outcome_observed",)),
    "approved_awaiting_execution": ("In progress · approved, awaiting execution", _ACT_AUTHORIZED),
    "awaiting_human_review": ("In progress · awaiting human review", (APPROVED, REJECTED)),
    "authorized_awaiting_execution": ("In progress · authorized, awaiting execution", _ACT_AUTHORIZED),
    "policy_evaluated": ("Policy evaluated", (APPROVED, REJECTED, *_ACT)),
    "model_captured": ("Model evidence captured", ("policy_evaluated", *_ACT)),
    "captured": ("Decision captured", ("model_completed", "policy_evaluated", *_ACT)),
}


class Progress(NamedTuple):
    """All that the lifecycle reads of a decision."""

    types: Container[str]
    """The event types that have occurred."""
    verdict: Any
    """`decision` in the visible payload of the last policy event."""
    review: str | None
    """The type of the last review event."""

    @property
    def executed(self) -> bool:
        return any(kind in self.types for kind in EXECUTIONS)


def describe(progress: Progress) -> dict[str, Any]:
    state = _state(progress)
    label, expected_next = STATES[state]
    return {"state": state, "label": label, "terminal": state in _TERMINAL, "expected_next": list(expected_next)}


def _state(progress: Progress) -> str:
    types, verdict, review = progress
    if "outcome_observed" in types:
        return "evidence_complete"
    if verdict in BLOCKED:
        return "blocked"
    if review == REJECTED:
        return "rejected"
    if progress.executed:
        return "awaiting_outcome"
    if review:
        return "approved_awaiting_execution"
    if verdict == GATED:
        return "awaiting_human_review"
    if verdict == "auto_allowed":
        return "authorized_awaiting_execution"
    if "policy_evaluated" in types:
        return "policy_evaluated"
    return "model_captured" if "model_completed" in types else "captured"


def admit(event_type: str, progress: Progress) -> None:
    """Raise `Conflict` if the decision cannot take this event now. Its payload and actor play no part."""
    types, verdict, review = progress
    has_policy = "policy_evaluated" in types
    if event_type == "policy_evaluated":
        if has_policy:
            raise Conflict("policy_already_evaluated", "This decision already has a policy verdict.")
    elif event_type in (APPROVED, REJECTED):
        if not has_policy:
            raise Conflict("review_without_policy", "A review needs a policy verdict before it.")
        if verdict != GATED:
            raise Conflict("review_not_required", f"The verdict is {verdict or 'unknown'}, which asks for no review.")
        if review in (APPROVED, REJECTED):
            raise Conflict("review_already_recorded", "This decision has already been reviewed.")
    elif event_type in _TOOL_EVENTS:
        if verdict in BLOCKED:
            raise Conflict("action_blocked", "The policy blocked this action.")
        if verdict == GATED and review != APPROVED:
            raise Conflict("approval_required", "This action needs a person's approval first.")
        if review == REJECTED:
            raise Conflict("action_rejected", "The reviewer rejected this action.")
    elif event_type == "outcome_observed":
        if verdict == GATED and not review:
            raise Conflict("approval_required", "No outcome can be recorded while the review is open.")
        if has_policy and verdict not in BLOCKED and review != REJECTED and not progress.executed:
            raise Conflict("execution_missing", "An outcome needs evidence of execution before it.")
