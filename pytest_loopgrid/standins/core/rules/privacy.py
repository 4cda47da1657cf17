"""What `redacted` mode hides. It looks at keys only, never at values."""

import re
from collections.abc import Collection
from typing import Any, Literal

from pytest_loopgrid.standins.core.chain import digest

PrivacyMode = Literal["full", "redacted", "proof_only"]

_SENSITIVE = re.compile(
    "account|address|body|content|customer|dob|email|message|name|password|phone|prompt|response|secret|ssn|token"
)


def redact(value: Any, fields: Collection[str]) -> Any:
    """Replace each sensitive member with its hash. `fields` are the workspace's further keys and paths."""
    return _redact(value, frozenset(fields), "", max(map(len, fields), default=0))


def _redact(value: Any, fields: frozenset[str], path: str, longest: int) -> Any:
    path = path[: longest + 1]  # A longer path matches no field, and copying it for every child would be quadratic.
    if isinstance(value, list):
        return [_redact(item, fields, path + "[]", longest) for item in value]
    if not isinstance(value, dict):
        return value
    redacted = {}
    for key, item in value.items():
        name = key.lower().replace("-", "_")
        item_path = f"{path}.{name}" if path else name
        if _SENSITIVE.search(name) or name in fields or item_path in fields:
            redacted[key] = {"redacted": True, "sha256": digest(item), "type": type(item).__name__}
        else:
            redacted[key] = _redact(item, fields, item_path, longest)
    return redacted
