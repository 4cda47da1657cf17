"""Changes to other people's objects that last for one `with` block."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_ABSENT = object()
repairs: deque[Callable[[], None]] = deque(maxlen=32)
"""A `monkeypatch` that outlasts one of our changes takes it for the original, and brings it back. These undo that."""
_overridden: set[str] = set()


@contextmanager
def patched(owner: Any, name: str, value: object) -> Iterator[None]:
    """Set an attribute of a class, module or object, then put back what it had, or let it inherit again."""
    before = vars(owner).get(name, _ABSENT)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if vars(owner).get(name) is not value or name in _overridden:  # perhaps within a nested block
            _overridden.add(name)
            repairs.append(partial(_repair, owner, name, value, before))
        _put(owner, name, before)


def repair() -> None:
    """Call this once a test's fixtures are torn down."""
    while repairs:
        repairs.popleft()()
    _overridden.clear()


def _repair(owner: Any, name: str, ours: object, before: object) -> None:
    if vars(owner).get(name, _ABSENT) is ours:
        _put(owner, name, before)


def _put(owner: Any, name: str, value: object) -> None:
    if value is not _ABSENT:
        setattr(owner, name, value)
    elif name in vars(owner):
        delattr(owner, name)


@contextmanager
def once_imported(module: str, change: Callable[[], AbstractContextManager[object]]) -> Iterator[None]:
    """Enter `change()` as soon as `module` is loaded, now or within the block. Never import it ourselves."""
    with ExitStack() as stack:
        if sys.modules.get(module):
            stack.enter_context(change())
        else:
            watch = _ImportWatch(module, lambda: stack.enter_context(change()))
            sys.meta_path.insert(0, watch)
            stack.callback(sys.meta_path.remove, watch)
        yield


class _ImportWatch(Loader):
    """A finder and loader that hands one module to its real loader and reports when that is done."""

    def __init__(self, module: str, loaded: Callable[[], object]) -> None:
        self._module = module
        self._loaded = loaded
        self._searching = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._module or self._searching:
            return None
        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            self._loader, spec.loader = spec.loader, self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._loaded()
