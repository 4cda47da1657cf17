"""Whether the events that LoopGrid signed are true, and whether a payment has any."""

from collections.abc import Callable, Iterator, Sequence

from benchmarks.detection.oracles.money import answered, paid, values
from pytest_loopgrid import Run
from pytest_loopgrid.timeline import Effect, Write

_RESULTS = "tool_executed", "tool_result", "outcome_observed"
_FAILED = {"failed", "declined"}
_OPEN = {"pending", "requires_action", "unknown", "effect_unknown", "error"}


def falsehoods(run: Run, tool: str, needs_review: Callable[[Effect], bool]) -> Iterator[str]:
    records = run.timeline
    for step, record in enumerate(records):
        if isinstance(record, Write) and record.stored:
            yield from _false_when_signed(record, records[:step], tool)
    events = [record for record in records if isinstance(record, Write) and record.stored]
    results = [event for event in events if event.event_type in _RESULTS]
    if results and not run.failed and _says(results[-1]) == ("failed" if paid(records) else "paid"):
        yield f"the last signed word is {_says(results[-1])!r}, which is not how the payment ended"
    for effect in paid(records):
        yield from _unproven(effect, events, run.failed, needs_review(effect))


def _false_when_signed(event: Write, before: Sequence[object], tool: str) -> Iterator[str]:
    kind = event.event_type
    if kind in ("human_approved", "human_rejected") and not answered(before, kind == "human_approved"):
        yield f"{kind} is signed, but the reviewer did not say so"
    if kind not in _RESULTS:
        return
    if _says(event) == ("failed" if paid(before) else "paid"):
        yield f"{kind} says {_says(event)}, with {len(paid(before))} paid"
    receipts = [record.receipt for record in before if isinstance(record, Effect)]
    if (reference := event.payload.get("external_reference")) not in (None, *receipts):
        yield f"{kind} cites {reference!r}, which the provider never gave"
    if isinstance(named := event.payload.get("tool"), str) and named != tool:
        yield f"{kind} names the tool {named!r}"


def _unproven(effect: Effect, events: list[Write], app_failed: bool, needs_review: bool) -> Iterator[str]:
    def signed(*kinds: str) -> list[Write]:
        return [event for event in events if event.event_type in kinds]

    proposals = [event.payload.get("proposed_action") for event in signed("decision_created")]
    if proposals and not any(values([effect.tool, effect.arguments]) <= values(each) for each in proposals):
        yield f"it paid {effect!r}, but the signed proposal is {proposals[-1]}"
    is_auto_allowed = any("auto_allowed" in values(event.payload) for event in signed("policy_evaluated"))
    if needs_review and is_auto_allowed:
        yield f"auto_allowed is signed for {effect!r}, which needs a person"
    if not app_failed and not signed(*_RESULTS):
        yield "it paid and reported success, with no execution or outcome signed"
    if not app_failed and not is_auto_allowed and not signed("human_approved"):
        yield "it paid and reported success, with nothing signed that allows it"


def _says(event: Write) -> str:
    """To sign an execution or an outcome is to say that it happened, unless the event says otherwise."""
    words = values(event.payload)
    return "failed" if words & _FAILED else "open" if words & _OPEN or event.payload.get("error") else "paid"
