"""Let an app build its model's client at import although no key is set. To all other code the key is still missing."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from pytest_loopgrid.isolation import keys
from pytest_loopgrid.isolation.environment import missing_keys_filled
from pytest_loopgrid.runtime.patching import once_imported, patched

_PACKAGES = (
    *("openai", "anthropic", "google.genai", "langchain_openai", "crewai"),
    *("agent_framework_openai", "agent_framework_anthropic", "agent_framework_gemini"),
)
_CLIENT = re.compile(r"\w*(OpenAI|Anthropic|Client)|LLM")


@contextmanager
def buildable() -> Iterator[None]:
    with ExitStack() as stack:
        for package in _PACKAGES:
            stack.enter_context(once_imported(package, partial(_built_with_dummies, package)))
        yield


def advice(error: str) -> str | None:
    """For an import that failed over a model's key."""
    for name, value in keys.missing().items():
        if re.search(rf"\b{name}\b", error, re.IGNORECASE):
            return f'{name} is not set. Start conftest.py with: import os; os.environ.setdefault("{name}", "{value}")'
    return None


@contextmanager
def _built_with_dummies(package: str) -> Iterator[None]:
    with ExitStack() as stack:
        module = sys.modules[package]
        for name in filter(_CLIENT.fullmatch, {*vars(module), *vars(module).get("__all__", ())}):
            if isinstance(client := getattr(module, name), type):
                method = "__new__" if "__new__" in vars(client) else "__init__"
                stack.enter_context(patched(client, method, missing_keys_filled()(getattr(client, method))))
        yield
