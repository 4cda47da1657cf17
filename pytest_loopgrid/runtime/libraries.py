"""The optional frameworks: whether one is installed, and checked access to names that it does not promise to keep."""

import re
import sys
from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Literal

from pytest_loopgrid.runtime.adapters import Adapter, by_name

Extra = Literal["crewai", "microsoft", "sakshi"]


class UnsupportedVersion(RuntimeError):
    """The installed version of a framework lacks something that the harness relies on."""


def installed(extra: str, module: str | None = None) -> bool:
    """Whether the extra's module, by default its adapter's, can be imported. It is not imported to find out."""
    module = module or _module_of(extra)
    if module in sys.modules:
        return sys.modules[module] is not None
    spec = find_spec(module)
    # A bare folder of that name, such as the user's tests/crewai/, has no origin.
    return spec is not None and spec.origin is not None


def require(extra: str, module: str | None = None) -> None:
    __tracebackhide__ = True
    if not installed(extra, module):
        message = f'This needs the "{extra}" extra: pip install "pytest-loopgrid[{extra}]"'
        raise ModuleNotFoundError(message, name=module or _module_of(extra))


def framework(extra: str) -> Adapter:
    """The adapter of a framework that must be installed."""
    __tracebackhide__ = True
    require(extra)
    return by_name()[extra]


def is_at_least(distribution: str, oldest: str) -> bool:
    """A copy that was never installed has no version to hold against it."""
    return _numbers(_version(distribution) or oldest) >= _numbers(oldest)


def require_at_least(distribution: str, oldest: str) -> None:
    __tracebackhide__ = True
    if not is_at_least(distribution, oldest):
        raise UnsupportedVersion(
            f"pytest-loopgrid needs {distribution} {oldest} or later, but {_version(distribution)} is installed: "
            f'pip install "{distribution}>={oldest}"'
        )


@cache
def _version(distribution: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


@cache
def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def _module_of(extra: str) -> str:
    return by_name()[extra].module if extra in by_name() else extra


def private(owner: object, name: str) -> Any:
    """Fetch a private attribute of a framework's module, class or object.

    Call it while setting up, not from a tool, hook or listener, where the framework would swallow the error.
    """
    __tracebackhide__ = True
    try:
        return getattr(owner, name)
    except AttributeError:
        raise UnsupportedVersion(_lacks(owner, name)) from None


def _lacks(owner: object, name: str) -> str:
    if isinstance(owner, ModuleType):
        path = owner.__name__
    else:
        kind = owner if isinstance(owner, type) else type(owner)
        path = f"{kind.__module__}.{kind.__qualname__}"
    package = path.partition(".")[0]
    version = getattr(sys.modules.get(package), "__version__", "as installed")
    return (
        f"pytest-loopgrid relies on {path}.{name}, which {package} {version} does not have. "
        f"Upgrade pytest-loopgrid, or install a version of {package} that it supports."
    )
