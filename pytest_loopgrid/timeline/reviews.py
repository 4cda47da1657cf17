"""What a person was asked, and what they answered."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Review:
    """The reviewer was asked. `answer` is None if none came; `arguments` are the named values among what was shown."""

    shown: object
    arguments: Mapping[str, Any]
    answer: bool | None
    quorum: int | None = None
    """How many approvals of one request suffice, if the test has said so."""
