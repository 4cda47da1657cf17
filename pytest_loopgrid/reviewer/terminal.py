"""Answer `input()` in the words that the prompt asks for."""

import builtins
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager

from pytest_loopgrid.patching import patched

_WORDS = {"y": "n", "yes": "no", "approve": "reject", "approved": "rejected", "accept": "reject", "confirm": "cancel"}
_OFFERED = re.compile(r"""(\w+)(?=\s*[/|])|(?<=['"(\[/|])(\w+)|\b(yes)\b""", re.IGNORECASE)
_DEBUGGERS = ("bdb", "cmd", "pdb", "_pytest", "IPython")


def answering_input(review: Callable[[str], bool]) -> AbstractContextManager[None]:
    real = builtins.input

    def answer(prompt: object = "") -> str:
        asker = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        if asker in _DEBUGGERS:
            return real(prompt)
        approved = review(str(prompt))
        if asker == "crewai":  # `human_input=True` takes an empty line as consent, and anything else as feedback
            return "" if approved else "Rejected."
        return _word(str(prompt), approved)

    return patched(builtins, "input", answer)


def _word(prompt: str, approved: bool) -> str:
    offered = [match[0] for match in _OFFERED.finditer(prompt)]
    yes = next((word for word in offered if word.lower() in _WORDS), "y")
    if not approved:
        return _WORDS[yes.lower()]
    return yes if yes.isupper() and len(yes) > 1 else yes.lower()
