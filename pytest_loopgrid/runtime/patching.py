"""Changes to other people's objects that last for one `with` block. A test makes hundreds, so these are classes."""

import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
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


class patched:
    """Set an attribute of a class, module or object, then put back what it had, or let it inherit again."""

    def __init__(self, owner: Any, name: str, value: object) -> None:
        self._owner, self._name, self._value = owner, name, value

    def __enter__(self) -> None:
        self._before = vars(self._owner).get(self._name, _ABSENT)
        setattr(self._owner, self._name, self._value)

    def __exit__(self, *error: object) -> None:
        owner, name = self._owner, self._name
        if vars(owner).get(name) is not self._value or name in _overridden:  # perhaps within a nested block
            _overridden.add(name)
            repairs.append(partial(_repair, owner, name, self._value, self._before))
        _put(owner, name, self._before)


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


class once_imported:
    """Enter `change()` as soon as `module` is loaded, now or within the block. Never import it ourselves."""

    def __init__(self, module: str, change: Callable[[], AbstractContextManager[object]]) -> None:
        self._module, self._change = module, change
        self._entered: list[AbstractContextManager[object]] = []
        self._watch: _ImportWatch | None = None

    def __enter__(self) -> None:
        if sys.modules.get(self._module):
            self._enter_change()
        else:
            self._watch = _ImportWatch(self._module, self._enter_change)
            sys.meta_path.insert(0, self._watch)

    def __exit__(self, *error: Any) -> None:
        try:
            self._exit_changes(error)
        finally:
            if (watch := self._watch) and sys.meta_path:  # which is gone when a child that we guard for life shuts down
                self._watch = None
                sys.meta_path.remove(watch)

    def _enter_change(self) -> None:
        (change := self._change()).__enter__()
        self._entered.append(change)

    def _exit_changes(self, error: tuple[Any, ...]) -> None:
        """There is one for each time that the module was loaded."""
        if self._entered:
            try:
                self._entered.pop().__exit__(*error)
            finally:
                self._exit_changes(error)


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
