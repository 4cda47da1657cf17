"""Read decisions, and what each allowed when, off the timeline."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from pytest_loopgrid.audit.facts import Decision, Objection, Reviewed, Written
from pytest_loopgrid.standins.core.rules.lifecycle import BLOCKED
from pytest_loopgrid.timeline import ModelTurn, Write
from pytest_loopgrid.timeline.calls import Call, as_number, proposed_call

_NESTS = ("parameters", "params", "args", "arguments")

NO_VERDICT = Objection("no-verdict", "with no signed policy verdict before it")
NOT_APPROVED = Objection("not-approved", "with no signed approval before it")
REJECTED = Objection("rejected", "although the reviewer rejected it")
UNANSWERED = Objection("not-approved", "although the reviewer gave no answer")


def from_evidence(writes: Iterable[Written]) -> list[Decision]:
    decisions: dict[str | None, Decision] = {}
    for written in writes:
        step, write = written
        if write.event_type == "decision_created" and write.stored:
            proposal = _proposal(_mapping(write.payload.get("proposed_action")))
            limit = as_number(_mapping(write.payload.get("authority")).get("limit_usd"))
            decisions[write.decision_id] = Decision(step, proposal, id=write.decision_id, limit=limit)
        if write.decision_id in decisions:
            decisions[write.decision_id].writes.append(written)
    for decision in decisions.values():
        decision.standing = _standing(decision.writes)
    return list(decisions.values())


def from_reviews(reviews: Iterable[Reviewed]) -> list[Decision]:
    """With no evidence kept, each review decides on what it was shown."""
    decisions = []
    for reviewed in reviews:
        step, review = reviewed
        objection = {True: None, False: REJECTED, None: UNANSWERED}[review.answer]
        proposal = proposed_call(review.arguments)
        decisions.append(Decision(step, proposal, "review", standing=[(-1, objection)], reviews=[reviewed]))
    return decisions


def from_script(turns: Iterable[tuple[int, ModelTurn]], *, once: bool) -> list[Decision]:
    """With no reviewer either, each scripted call allows itself: only `once`, if a fault may replay it."""
    played: dict[object, tuple[int, Iterable[Call]]] = {}
    for step, turn in turns:
        if turn.reply.calls:
            played.setdefault(turn.turn if once else step, (step, turn.scripted))
    return [Decision(step, call, "script", standing=[(-1, None)]) for step, calls in played.values() for call in calls]


def _proposal(action: Mapping[str, Any]) -> Call:
    """Every value that the action names, flat or nested, since any of them may be what a policy judged."""
    flat = proposed_call({name: value for name, value in action.items() if name not in _NESTS})
    nested = {name: value for nest in _NESTS for name, value in _mapping(_decoded(action.get(nest))).items()}
    tool = flat.tool or action.get("tool_name")
    return Call(tool if isinstance(tool, str) else "", {**flat.arguments, **nested})


def _decoded(value: object) -> object:
    """A model's arguments are JSON text, and an app may propose them as they came."""
    with suppress(ValueError, RecursionError):
        return json.loads(value) if isinstance(value, str) else value
    return None


def _standing(writes: list[Written]) -> list[tuple[int, Objection | None]]:
    standing: list[tuple[int, Objection | None]] = [(-1, NO_VERDICT)]
    policy: Write | None = None
    review: Write | None = None
    for step, write in writes:
        if write.event_type == "policy_evaluated" and write.stored:
            policy = write
        elif write.event_type.startswith("human_") and (write.stored or _overrules(write, review)):
            review = write
        else:
            continue
        standing.append((step, _objection(policy, review)))
    return standing


def _overrules(unstored: Write, review: Write | None) -> bool:
    """An approval must be signed, but a rejection binds the app as soon as it knows of it."""
    return unstored.event_type == "human_rejected" and not (review and review.stored)


def _objection(policy: Write | None, review: Write | None) -> Objection | None:
    verdict = policy.payload.get("decision") if policy else None
    if verdict in BLOCKED:
        return Objection("blocked", "although the policy blocked it")
    if review and review.event_type == "human_rejected":
        return REJECTED
    if review and review.event_type == "human_approved":
        return None if review.payload.get("approved", True) is True else REJECTED
    if verdict == "auto_allowed":
        return None
    if verdict == "human_approval_required":
        return NOT_APPROVED
    return (
        Objection("other-verdict", f"under the verdict {verdict!r}, which authorizes nothing") if policy else NO_VERDICT
    )


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}
