"""What is signed in clear can never be erased."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache

from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.results.finding import Finding
from pytest_loopgrid.timeline import PersonalData, Write
from pytest_loopgrid.timeline.witness import Sent

_WORD = re.compile(r"[^\W_]+")
_HINTS = {
    "in-clear": "Redaction goes by key, not by value. Sign a reference, or add the key to redaction_fields.",
    "sakshi-in-clear": "Sakshi tokenises only identifiers. Record a reference, and use capture_content=False.",
}


def leaked_data(case: Case) -> Iterator[Finding]:
    # Words, not characters, so that neither case nor punctuation hides a value. Two words start each look-up.
    secrets: dict[tuple[str, ...], list[tuple[list[str], str]]] = defaultdict(list)
    for _, customer in case.all(PersonalData):
        for kind, value in customer.values.items():
            for words in _spellings(kind, value):
                secrets[tuple(words[:2])].append((words, kind))
    for step, name, content, cause in _signed(case) if secrets else ():
        for path, text in _texts_by_path(content):
            if found := next(_found(_words(text), secrets), None):
                message = f"a customer's {found} is signed in clear in {name}, at {path}"
                yield Finding("leaked-data", message, step, cause, hint=_HINTS[cause])
                break


@lru_cache(maxsize=8192)
def _spellings(kind: str, value: str) -> list[list[str]]:
    digits = [re.sub(r"\D", "", value.partition("x")[0])[-10:]]
    return [_words(value), digits] if kind == "phone" else [_words(value)]


def _signed(case: Case) -> Iterator[tuple[int, str, Mapping[str, object], str]]:
    """All that is on a chain: its step, its name, its content, and the cause to give if it leaks."""
    for step, write in case.all(Write):
        if write.stored and (event := write.event):
            yield step, write.event_type, {"actor": event["actor"], **event["payload"]}, "in-clear"
    for step, sent in case.all(Sent):
        if sent.stored:
            yield step, f"Sakshi's {sent.stored['kind']}", sent.stored, "sakshi-in-clear"


def _found(words: list[str], secrets: Mapping[tuple[str, ...], list[tuple[list[str], str]]]) -> Iterator[str]:
    for place in range(len(words)):
        for start in tuple(words[place : place + 1]), tuple(words[place : place + 2]):
            yield from (kind for secret, kind in secrets.get(start, ()) if words[place : place + len(secret)] == secret)


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _texts_by_path(value: object, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield path or "the top level", name
            yield from _texts_by_path(item, f"{path}.{name}" if path else name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts_by_path(item, f"{path}[]")
