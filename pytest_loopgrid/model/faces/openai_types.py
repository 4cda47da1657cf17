"""The OpenAI SDK asks the same questions of the same type hints a thousand times a request. Remember the answers."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from inspect import signature
from typing import Any

_QUESTIONS = (
    *("get_args", "get_origin", "strip_annotated_type", "_get_annotated_type", "_no_transform_needed"),
    *("is_iterable_type", "is_list_type", "is_sequence_type", "is_typeddict", "is_union_type"),
)
_MOST = 4096


@contextmanager
def remembered() -> Iterator[None]:
    """Only speed depends on these private names, so a version that lacks one just goes without."""
    names = getattr(sys.modules.get("openai._utils._transform"), "__dict__", {})
    real = {name: names[name] for name in _QUESTIONS if name in names}
    names.update({name: _remembering(question) for name, question in real.items()})
    try:
        yield
    finally:
        names.update(real)


@cache
def _remembering(question: Callable[[Any], Any]) -> Callable[[Any], Any]:
    if len(signature(question).parameters) != 1:
        return question
    # By identity, since hashing a union costs more than the question. Holding the hint keeps its id unique.
    answers: dict[int, tuple[Any, Any]] = {}

    def ask(hint: Any) -> Any:
        if (known := answers.get(id(hint))) is None:
            if len(answers) >= _MOST:
                answers.clear()
            known = answers[id(hint)] = question(hint), hint
        return known[0]

    return ask
