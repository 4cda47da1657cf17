"""The OpenAI SDK walks every message against every type that it might have, at a fifth of the cost of a test.

That changes nothing in plain JSON, so plain JSON goes through the SDK's own `extra_body`. The same bytes are sent.
"""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial, wraps
from types import FunctionType
from typing import Any

from pytest_loopgrid.runtime.patching import once_imported, patched

_RESOURCES = {
    "openai.resources.chat.completions": ("Completions", "AsyncCompletions"),
    "openai.resources.responses": ("Responses", "AsyncResponses"),
}
_LONG = "messages", "input", "tools"


@contextmanager
def used() -> Iterator[None]:
    with ExitStack() as stack:
        for module in _RESOURCES:
            stack.enter_context(once_imported(module, partial(_used_by, module)))
        yield


@contextmanager
def _used_by(module: str) -> Iterator[None]:
    with ExitStack() as stack:
        for name in _RESOURCES[module]:
            create = (resource := getattr(sys.modules[module], name)).create
            # Somebody else's wrapper, such as a tracer or a mock, must see the arguments as the app gave them.
            if type(create) is FunctionType and create.__globals__["__name__"].startswith("openai."):
                stack.enter_context(patched(resource, "create", _quick(create)))
        yield


@cache
def _quick(create: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(create)
    def create_quickly(*args: Any, **options: Any) -> Any:
        plain = {name: options[name] for name in _LONG if _is_plain_list(options.get(name))}
        if plain and options.get("extra_body") is None:
            options |= {name: [] for name in plain} | {"extra_body": plain}
        return create(*args, **options)

    return create_quickly


def _is_plain_list(value: object) -> bool:
    try:
        return type(value) is list and bool(json.dumps(value))
    except (TypeError, ValueError):
        return False
