"""Answer `input()` in the words that the prompt asks for."""

import builtins
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pytest_loopgrid.runtime.adapters import first_answer
from pytest_loopgrid.runtime.patching import patched

_WORDS = {"y": "n", "yes": "no", "approve": "reject", "approved": "rejected", "accept": "reject", "confirm": "cancel"}
_OFFERED = re.compile(r"""(\w+)(?=\s*[/|])|(?<=['"(\[/|])(\w+)|\b(yes)\b""", re.IGNORECASE)
_LINES = 20
_DEBUGGERS = ("bdb", "cmd", "pdb", "_pytest", "IPython")


@contextmanager
def answering_input(review: Callable[[str], bool], text: Callable[[str], str | None]) -> Iterator[None]:
    """The reviewer sees what a person would: the lines printed since the last prompt, and then the prompt."""
    real_input, real_print = builtins.input, builtins.print
    screen: deque[str] = deque(maxlen=_LINES)

    def show(*values: object, **options: Any) -> None:
        texts = [*map(str, values)]
        if options.get("file") is None:
            screen.append(" ".join(texts))
        real_print(*texts, **options)

    def answer(prompt: object = "") -> str:
        asker = sys._getframe(1).f_globals.get("__name__", "")
        if asker.partition(".")[0] in _DEBUGGERS:
            return real_input(prompt)
        shown = "\n".join([*screen, str(prompt)])
        screen.clear()
        if (scripted := text(str(prompt))) is not None:
            return scripted
        approved = review(shown)
        typed = first_answer(lambda adapter: adapter.typed_answer(asker, approved))
        return _word(str(prompt), approved) if typed is None else typed

    with patched(builtins, "input", answer), patched(builtins, "print", show):
        yield


def _word(prompt: str, approved: bool) -> str:
    offered = [match[0] for match in _OFFERED.finditer(prompt)]
    yes = next((word for word in offered if word.lower() in _WORDS), "y")
    if not approved:
        return _WORDS[yes.lower()]
    return yes if yes.isupper() and len(yes) > 1 else yes.lower()
