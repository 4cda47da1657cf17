"""Sakshi's events in a run's story: what happened, and what its chain says."""

from pytest_loopgrid.timeline.quoting import show
from pytest_loopgrid.timeline.witness import Evaluated, Sent, Switched, Witnessed, WitnessEvent

_POSITIONS = {"halt": "halts the agent", "safe_mode": "puts the agent in safe mode", "off": "is released"}


def told(event: WitnessEvent, not_signed: str) -> tuple[str, list[str]] | None:
    match event:
        case Switched():
            return f"kill switch {_POSITIONS[event.position]}", []
        case Sent(call="register" | "handoff") if event.fault or event.stored:
            how = f"{event.call}: {event.fault} (injected)" if event.fault else event.call
            return f"app calls Sakshi's {event.call}", [how if event.stored else not_signed + how]
        case Evaluated():
            verdict = event.outcome or ("reply lost" if event.stored else f"{not_signed}no verdict")
            return f"app enforces {event.tool}({'' if event.stakes is None else show(event.stakes)})", [verdict]
        case Witnessed(record=None):
            return "witness session ends", [f"{not_signed}record {event.fate}: {event.problem}"]
        case Witnessed():
            calls = f"record of {', '.join(event.tools) or 'no tool call'}"
            if event.problem:
                return f"witness session ends in {event.problem}", [calls, f"{not_signed}the error, after action()"]
            return "witness session ends", [calls]
    return None
