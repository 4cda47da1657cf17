"""Code is the user's unless it belongs to Python, to this plugin, or to an installed library that the harness knows.

A library that is taken for the user's can only turn a test red, while an installed app taken for a library would not.
"""

import os
import re
import sysconfig
from functools import cache
from pathlib import Path

from pytest_loopgrid.runtime.adapters import adapters

_NOT_INSTALLED_AS_A_PACKAGE = (
    sysconfig.get_path("stdlib") + os.sep,
    str(Path(__file__).parents[1]) + os.sep,
    *("<frozen", "<loopgrid", "<string"),
)
_INSTALLED = re.compile(r".*[/\\](?:site|dist)-packages[/\\](\w+)")
_LIBRARIES = (
    *("_pytest", "pluggy", "pytest", "pytest_loopgrid", "pytest_asyncio", "xdist", "execnet", "hypothesis"),
    *("IPython", "ipykernel", "tornado", "traitlets", "zmq", "ipywidgets", "typing_extensions"),
    *("anyio", "httpcore", "httpcore2", "httpx", "httpx2", "requests", "urllib3", "uvicorn", "uvloop"),
    *("anthropic", "mcp", "openai", "opentelemetry", "pydantic", "pydantic_core", "stripe", "loopgrid", "sakshi"),
)


@cache
def is_users(filename: str) -> bool:
    if package := installed_package(filename):
        return package not in _LIBRARIES and not any(adapter.owns(package) for adapter in adapters())
    return not filename.startswith(_NOT_INSTALLED_AS_A_PACKAGE)


def installed_package(filename: str) -> str | None:
    return found[1] if (found := _INSTALLED.match(filename)) else None
