"""What Core's policies told the app."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class PolicyVerdict:
    """The app asked one of Core's policies about an action, and got this answer."""

    policy_id: str
    action: Mapping[str, Any]
    verdict: str
