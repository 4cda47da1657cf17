"""Which variables are keys, and what a model's client needs in order to be built."""

import os
import re
from functools import lru_cache

DUMMY_KEY = "loopgrid-dummy-key"
MODEL_KEYS = ("ANTHROPIC_API_KEY", "AZURE_API_KEY", "AZURE_OPENAI_API_KEY", "GEMINI_API_KEY", "OPENAI_API_KEY")

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_KEY = re.compile(r"(?:.*api|access|private|secret|client|auth)?(?:key|secret|token|credential)s?", re.IGNORECASE)
_SWITCH = re.compile(r"[01]?|true|false|yes|no|on|off", re.IGNORECASE)
_NUMBER = re.compile(r"-?[\d_]{0,9}(\.\d+)?(e-?\d+)?")


def is_key(name: str, value: str) -> bool:
    """A switch or a number, as in MAX_TOKENS=500, is a setting that the app must still be able to parse."""
    if not _names_a_key(name) or _SWITCH.fullmatch(value):
        return False
    return name.upper().endswith(("KEY", "SECRET")) or not _NUMBER.fullmatch(value)


def dummies() -> dict[str, str]:
    """A dummy for each key that is set."""
    return {name: DUMMY_KEY for name in filter(_names_a_key, os.environ) if is_key(name, os.environ[name])}


def missing() -> dict[str, str]:
    """What a model's client needs and the environment lacks."""
    values = dict.fromkeys(MODEL_KEYS, DUMMY_KEY)
    if "AZURE_OPENAI_ENDPOINT" in os.environ or "AZURE_OPENAI_BASE_URL" in os.environ:
        del values["OPENAI_API_KEY"]  # Agent Framework would prefer it to the app's Azure settings
    else:
        values["OPENAI_MODEL"] = "gpt-4o-mini"
    return {name: value for name, value in values.items() if not os.environ.get(name)}


@lru_cache(maxsize=4096)
def _names_a_key(name: str) -> bool:
    words = [*re.findall("[A-Za-z]+", name), *_WORD.findall(name)]
    return any(map(_KEY.fullmatch, words)) and not name.startswith("GIT_CONFIG_KEY_")  # git fails on a dummy there
