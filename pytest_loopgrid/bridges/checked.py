"""What an app passes to a bridge, checked before anything is signed."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from pytest_loopgrid.bridges.payloads import plain
from pytest_loopgrid.bridges.record import BLOCKING

_VERDICTS = ("auto_allowed", "human_approval_required", "manual_review_required", *BLOCKING)


def names(label: str, given: Collection[str]) -> list[str]:
    if isinstance(given, str) or not all(isinstance(name, str) for name in given):
        raise ValueError(f"{label} must be a list of names")
    return list(given)


def text(label: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"{label} must be text, and not empty")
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
    return copy


def decision_id(value: object) -> str:
    """An id may come from a webhook, and the SDK puts it into a URL as it is."""
    if not isinstance(value, str) or not re.fullmatch(r"\w[\w.:-]*", value):
        raise ValueError("decision_id must be the id that start_decision returned")
    return value
