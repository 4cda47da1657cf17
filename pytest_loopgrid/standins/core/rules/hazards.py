"""Inputs on which the real Core crashes or corrupts its chain."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

from pytest_loopgrid.standins.core.chain import canonical
from pytest_loopgrid.standins.core.errors import Crash


def require_encodable(value: Any, field: str = "") -> None:
    """Raise `Crash` for the first NaN, infinity or lone surrogate: JSON parsers take them, hashing does not."""
    try:
        canonical(value)
    except ValueError:
        _blame(value, field)


def _blame(value: Any, field: str) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise Crash(field, f"is {value}")
    if isinstance(value, str) and any("\ud800" <= character <= "\udfff" for character in value):
        raise Crash(field, "holds a lone surrogate")
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _blame(key, f"{field}.<key>")
            _blame(item, f"{field}.{key}" if field else str(key))


def as_float(value: Any, field: str) -> float:
    """Convert as the real Core does: anything empty is 0, and anything else that is no number crashes it."""
    try:
        number = float(value or 0)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise Crash(field, f"is {reprlib.repr(value)}, not a number")
    return number


def agent_id(agent: Mapping[str, Any]) -> str:
    """The actor of a new decision, as the real Core's database would hold it."""
    given = agent.get("id", "unknown-agent")
    if isinstance(given, dict | list):
        raise Crash("agent.id", f"is {reprlib.repr(given)}, not text")
    return "loopgrid" if given is None else str(given)


def damage(event_type: str, submitted: Mapping[str, Any], visible: Mapping[str, Any]) -> str | None:
    """The lasting harm that this event does to a real Core, which accepts it without complaint."""
    if event_type == "decision_created":
        given = submitted.get("agent", {}).get("id", "")
        if not isinstance(given, str):
            return (
                f"agent.id is {reprlib.repr(given)}, not text: the real Core would accept it, "
                "and the workspace's chain would never verify again"
            )
    elif event_type == "policy_evaluated" and isinstance(visible.get("decision"), dict | list):
        cause = "is not text" if isinstance(submitted.get("decision"), dict | list) else "is in redaction_fields"
        return (
            f"payload.decision of policy_evaluated {cause}: the real Core would store it, then answer 500 to "
            "reading or exporting this decision, to its tool events, and to the workspace's list and review queue"
        )
    return None


LIST_AFTER_ERASURE = (
    "decision_type of {decision_id} was erased: the real Core would answer 500 to any list that includes this decision"
)
