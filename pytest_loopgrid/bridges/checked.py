"""What an app passes to a bridge, checked before anything is signed."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from pytest_loopgrid.bridges.payloads import plain
from pytest_loopgrid.bridges.record import BLOCKING

MAX_ACTOR_ID = 128
"""The width of Core's column. PostgreSQL fails on a longer id, each time that it is sent."""
_VERDICTS = ("auto_allowed", "human_approval_required", "manual_review_required", *BLOCKING)


def names(label: str, given: Collection[str]) -> list[str]:
    if isinstance(given, str) or not all(isinstance(name, str) for name in given):
        raise ValueError(f"{label} must be a list of names")
    return list(given)


def text(label: str, value: object, longest: float = math.inf) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"{label} must be text, and not empty")
    if len(value) > longest or "\0" in value or plain(value) != value:
        limit = f"at most {longest} characters, and " if len(value) > longest else ""
        raise ValueError(f"{label} must have {limit}only characters that a database can store")
    return value


def actor(label: str, value: object) -> str:
    return text(label, value, MAX_ACTOR_ID)


def seconds(label: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise ValueError(f"{label} must be a number of seconds, above 0")
    return value


def filled(label: str, value: object) -> dict[str, Any]:
    copy = plain(value)
    if not isinstance(copy, dict) or not copy:
        raise ValueError(f"{label} must be a mapping, and not empty")
    return copy


def policy(given: Mapping[str, Any]) -> dict[str, Any]:
    copy = filled("policy", given)
    if copy.get("decision") not in _VERDICTS:
        raise ValueError(f"policy.decision must be one of {', '.join(_VERDICTS)}")
    if not (copy.get("policy_id") or copy.get("version")):
        raise ValueError("policy needs a policy_id or a version")
    actor("policy.policy_id", str(copy.get("policy_id") or "policy"))
    return copy


def decision_id(value: object) -> str:
    """An id may come from a webhook, and the SDK puts it into a URL as it is."""
    if not isinstance(value, str) or not re.fullmatch(r"\w[\w.:-]*", value):
        raise ValueError("decision_id must be the id that start_decision returned")
    return value
