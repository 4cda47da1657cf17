"""Values as Core can sign them, and commitments to those that it should not see."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from pytest_loopgrid.timeline.calls import tool_key

MAX_CAPTURED_BYTES = 500_000
"""Core refuses a request above 2 MB, so larger content is only committed to."""

_SUCCESS = {"succeeded", "success", "successful", "paid", "refunded", "credited", "settled", "executed"}
_DONE = {"ok", "completed", "complete", "done", "processed", "confirmed"}
_MAX_FIELD_BYTES = 1000
_MASK = b'"**********"'


def plain(value: object) -> Any:
    """A deep copy made of JSON's types, the same on every run. It never fails, and consumes no iterator."""
    try:
        return _plain(value)
    except Exception:  # circular, or a serializer raised
        return _opaque(value)


def _plain(value: object) -> Any:
    if value is None or type(value) in (bool, int):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else str(value)
    if type(value) is str:
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, Mapping):
        return {str(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Set):
        return sorted(map(_plain, value), key=_canonical)
    if isinstance(value, BaseModel):
        return _plain(value.model_dump())
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Iterator):
        return _opaque(value)
    return _plain(to_jsonable_python(value, bytes_mode="hex", fallback=_describe))


def _describe(value: Any) -> Any:
    if callable(to_dict := getattr(value, "to_dict", None)):
        return to_dict()
    text = str(value)
    return _opaque(value) if " at 0x" in text else text


def _opaque(value: object) -> str:
    return f"<{type(value).__name__}>"


def is_masked(value: object) -> bool:
    """Whether a plain value holds a pydantic secret. All secrets have one plain form, so it tells none from another."""
    return _MASK in _canonical(value)


def _canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, ensure_ascii=False, separators=(",", ":")).encode()


def digest(value: object) -> str:
    """SHA-256 of the canonical JSON, as Core commits to a payload."""
    return hashlib.sha256(_canonical(plain(value))).hexdigest()


def committed(field: str, content: object, *, capture: bool) -> dict[str, Any]:
    """The payload fields that stand for some content: its commitment, and with `capture` the content too."""
    content = plain(content)
    encoded = _canonical(content)
    commitment = {"algorithm": "sha256", "sha256": hashlib.sha256(encoded).hexdigest(), "bytes": len(encoded)}
    if capture and len(encoded) <= MAX_CAPTURED_BYTES:
        return {f"{field}_commitment": commitment, field: content}
    return {f"{field}_commitment": commitment}


def without_content(payload: Mapping[str, Any]) -> dict[str, Any]:
    """For a payload that Core finds too large: captured content and long fields give way to their commitments."""
    smaller: dict[str, Any] = {}
    for field, value in payload.items():
        if f"{field}_commitment" not in payload:
            is_long = len(_canonical(value)) > _MAX_FIELD_BYTES
            smaller |= committed(field, value, capture=False) if is_long else {field: value}
    return smaller


def claims_success(outcome: Mapping[str, Any]) -> bool:
    """Whether an outcome says that the action took effect. "Done" does only by itself: a rejection too can be done."""
    for said in (tool_key(str(outcome.get(name))) for name in ("status", "state", "result", "outcome")):
        words = set(said.split("_"))
        if said in _DONE or (words & _SUCCESS and not words & {"no", "not", "never", "nothing"}):
            return True
    return any(outcome.get(flag) is True for flag in _SUCCESS)


def token_usage(reported: Mapping[str, Any] | None) -> dict[str, int] | None:
    """Token counts under one spelling for all providers. It avoids "token", since Core redacts such keys."""
    spellings = {
        "input": ("input_token_count", "prompt_tokens", "input_tokens", "prompt_token_count", "inputTokens"),
        "output": (
            "output_token_count",
            "completion_tokens",
            "output_tokens",
            "candidates_token_count",
            "outputTokens",
        ),
        "total": ("total_token_count", "total_tokens", "totalTokens"),
    }
    counts = {name: count for name, count in (reported or {}).items() if isinstance(count, int)}
    return {kind: counts[name] for kind, names in spellings.items() for name in names if name in counts} or None
