"""The protocol behind which each framework lives. An adapter is found by its folder, so nothing else lists them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_loopgrid.timeline import Timeline

_FOLDER = "pytest_loopgrid.frameworks"


class Adapter:
    """Each folder's `ADAPTER`. Building one must not import its framework, which may be missing or slow to load."""

    title: str
    packages: tuple[str, ...]
    """Patterns for the packages that make up the framework."""

    def owns(self, package: str) -> bool:
        return any(fnmatchcase(package, pattern) for pattern in self.packages)

    def prepared(self) -> AbstractContextManager[object]:
        """Within the block it is safe to import the framework."""
        return nullcontext()

    def isolated(self, timeline: "Timeline") -> AbstractContextManager[object]:
        """For one test or one run of a sweep: undo what it leaves in the framework, and record swallowed errors."""
        return nullcontext()

    def scripted(self) -> AbstractContextManager[object]:
        """Within the block the framework's models play the open harness's script."""
        return nullcontext()

    def flush(self) -> None:
        """Wait until the framework has delivered every event so far."""


@cache
def adapters() -> tuple[Adapter, ...]:
    return tuple(adapter(folder.name) for folder in iter_modules(import_module(_FOLDER).__path__))


def adapter(name: str) -> Adapter:
    found: Adapter = import_module(f"{_FOLDER}.{name}").ADAPTER
    return found


@contextmanager
def on_every_adapter(change: Callable[[Adapter], AbstractContextManager[object]]) -> Iterator[None]:
    with ExitStack() as stack:
        for each in adapters():
            stack.enter_context(change(each))
        yield


def flush() -> None:
    for each in adapters():
        each.flush()
