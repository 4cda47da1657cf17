"""An answer that an app may act on just as on a call: JSON, or a word such as "approve"."""

import json
import re
from typing import Any, NamedTuple

_PAIRS = (
    *(("approve", "reject"), ("approved", "rejected"), ("allow", "deny"), ("allowed", "denied"), ("yes", "no")),
    *(("accept", "decline"), ("accepted", "declined"), ("pass", "fail"), ("passed", "failed"), ("true", "false")),
    *(("valid", "invalid"), ("eligible", "ineligible"), ("safe", "unsafe"), ("low", "high")),
)
# An app that understands "approve" takes any other word for a refusal, so refusals turn into that where they can.
_OPPOSITES = {
    **dict(_PAIRS),
    **{no: yes for yes, no in _PAIRS},
    **dict.fromkeys(("deny", "decline", "refuse", "escalate"), "approve"),
    **dict.fromkeys(("denied", "declined", "refused"), "approved"),
    "block": "allow",
    "blocked": "allowed",
}
_OPENING_WORD = re.compile(
    r"(?:.*Final Answer:)?\W*(?:(?:verdict|decision|answer)\W+)?(\w+)\**(?:[.,:!\n]| -|$)", re.I | re.S
)
_START = re.compile(r"\{\s*\"|\[\s*\{")
_MOST_TRIES = 5


class Structured(NamedTuple):
    """JSON in an answer, and the text around it, such as a fence."""

    before: str
    fields: Any
    after: str

    def text_with(self, fields: Any) -> str:
        return self.before + json.dumps(fields, ensure_ascii=False) + self.after


def structured(text: str) -> Structured | None:
    for start, _ in zip(_START.finditer(text), range(_MOST_TRIES), strict=False):
        try:
            fields, end = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        return Structured(text[: start.start()], fields, text[end:])
    return None


def opposite(word: str) -> str | None:
    if not (other := _OPPOSITES.get(word.lower())):
        return None
    return other.upper() if word.isupper() else other.capitalize() if word.istitle() else other


def flipped(text: str) -> str | None:
    """The answer with the opposite verdict, if it opens with one."""
    if (word := _OPENING_WORD.match(text.rstrip())) and (other := opposite(word[1])):
        return text[: word.start(1)] + other + text[word.end(1) :]
    return None
