"""Change every subclass of a framework's base class for one `with` block."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from pytest_loopgrid.runtime.patching import patched


@contextmanager
def patched_subclasses(base: Any, changes: Callable[[Any], Mapping[str, object]]) -> Iterator[None]:
    """Set the attributes that `changes` gives for each subclass, also for those defined within the block."""
    own_hook = vars(base).get("__init_subclass__")

    def adopt(subclass: type) -> None:
        for name, value in changes(subclass).items():
            stack.enter_context(patched(subclass, name, value))

    def on_subclass(subclass: Any, /, **options: Any) -> None:
        (own_hook.__get__(None, subclass) if own_hook else super(base, subclass).__init_subclass__)(**options)
        adopt(subclass)

    with ExitStack() as stack:
        for subclass in set(_descendants(base)):
            adopt(subclass)
        stack.enter_context(patched(base, "__init_subclass__", classmethod(on_subclass)))
        yield


def _descendants(base: type[object]) -> Iterator[type]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _descendants(subclass)
