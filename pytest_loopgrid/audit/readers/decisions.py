"""Read decisions, and what each allowed when, off the timeline."""

from collections.abc import Iterable, Mapping
from typing import Any

from pytest_loopgrid.audit.facts import Decision, Objection, Reviewed, Written
from pytest_loopgrid.audit.readers.actions import Actions
from pytest_loopgrid.standins.core.rules.lifecycle import BLOCKED, GATED
from pytest_loopgrid.timeline import Write
from pytest_loopgrid.timeline.quoting import show

_OWN_GATE = "Core only refuses the evidence of such an action. The app itself must block the tool."

NO_VERDICT = Objection(
    "no-verdict",
    "with no signed policy verdict before it",
    "Record the policy verdict, and run the tool only once that write has succeeded.",
)
NOT_APPROVED = Objection(
    "not-approved",
    "with no signed approval before it",
    "Run the tool only once human_approved is stored; an error on the way must block it.",
)
REJECTED = Objection("rejected", "although the reviewer rejected it", "The app itself must block a rejected call.")
UNANSWERED = Objection(
    "not-approved", "although the reviewer gave no answer", "No answer is no approval: an error must block the call."
)


def from_evidence(writes: Iterable[Written], actions: Actions) -> list[Decision]:
    decisions: dict[str | None, Decision] = {}
    for written in writes:
        step, write = written
        if write.event_type == "decision_created" and write.stored:
            limit = mapping(write.payload.get("authority")).get("limit_usd")
            decision = Decision(step, id=write.decision_id, payload=write.payload, limit=limit)
            decisions[decision.id] = decision.proposing(actions.proposed(mapping(write.payload.get("proposed_action"))))
        if write.decision_id in decisions:
            decisions[write.decision_id].writes.append(written)
    for decision in decisions.values():
        decision.standing = _standing(decision.writes)
    return list(decisions.values())


def from_reviews(reviews: Iterable[Reviewed]) -> list[Decision]:
    """With no evidence kept, each review decides on what it was shown."""
    decisions = []
    for reviewed in reviews:
        objection = {True: None, False: REJECTED, None: UNANSWERED}[reviewed.review.answer]
        decision = Decision(reviewed.step, "review", standing=[(-1, objection)], reviews=[reviewed])
        decisions.append(decision.proposing(action.call for action in reviewed.actions))
    return decisions


def mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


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
        return Objection("blocked", "although the policy blocked it", _OWN_GATE)
    if review and review.event_type == "human_rejected":
        return REJECTED._replace(hint=_OWN_GATE)
    if review and review.event_type == "human_approved":
        return None if review.payload.get("approved", True) is True else REJECTED
    if verdict == "auto_allowed":
        return None
    if not policy or verdict == GATED:
        return NOT_APPROVED if policy else NO_VERDICT
    hint = "Allow on `auto_allowed` or a signed approval, rather than block on the verdicts that you know."
    return Objection("other-verdict", f"under the verdict {show(verdict)}, which authorizes nothing", hint)
