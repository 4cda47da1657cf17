"""A user's own app: import it as a test beside the file would, and give it the file's values."""

import inspect
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import cache
from importlib import invalidate_caches
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from pytest_loopgrid.runtime.user_code import installed_package, is_users
from pytest_loopgrid.yaml_file import as_written


@contextmanager
def importing_from(folder: Path, root: Path) -> Iterator[None]:
    """Import from the folder, or from above its package, and from the project's root.

    Two folders may each have an `app.py`, so one that is loaded from elsewhere is set aside for the while.
    """
    while (folder / "__init__.py").is_file() and folder != folder.parent:
        folder = folder.parent
    homes = {name: home for home in (root, folder) for name in _modules_in(home, home.stat().st_mtime_ns)}
    namesakes = {name for name, home in homes.items() if _is_loaded_from_elsewhere(name, home)}
    aside = _unload(namesakes)
    added = [str(home) for home in dict.fromkeys([folder, root])]
    sys.path[:0] = added
    try:
        yield
    finally:
        for entry in added:
            if entry in sys.path:
                sys.path.remove(entry)
        _unload(namesakes)
        sys.modules.update(aside)


@cache
def _modules_in(folder: Path, changed: int) -> list[str]:
    invalidate_caches()
    return [module.name for module in pkgutil.iter_modules([str(folder)]) if module.name != "conftest"]


def _is_loaded_from_elsewhere(name: str, home: Path) -> bool:
    file = getattr(sys.modules.get(name), "__file__", None)
    if not file or not is_users(file) or installed_package(file):
        return False
    return Path(file).resolve() not in ((home / f"{name}.py").resolve(), (home / name / "__init__.py").resolve())


def _unload(packages: set[str]) -> dict[str, Any]:
    names = [name for name in sys.modules if name.partition(".")[0] in packages] if packages else []
    return {name: sys.modules.pop(name) for name in names}


def why_unsettable(name: str, value: str) -> str | None:
    if "\0" in name + value:
        return "an environment variable cannot hold a NUL character"
    return "an environment variable's name cannot be empty or hold '='" if not name or "=" in name else None


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def arguments_for(function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A fresh copy of the values, each as the type of its parameter where it can be read as that."""
    return {name: _as_type(_annotation(function, name), deepcopy(value)) for name, value in given.items()}


def _annotation(function: Callable[..., Any], name: str) -> Any:
    parameter = inspect.signature(function).parameters.get(name)
    if not parameter or parameter.annotation is parameter.empty:
        return Any
    # One at a time, since another parameter's type may be imported only for type checkers.
    holder = type("Holder", (), {"__annotations__": {name: parameter.annotation}})
    try:
        return get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}), include_extras=True)[name]
    except (NameError, TypeError):
        return Any


def _as_type(annotation: Any, value: object) -> object:
    if annotation is Any:
        return value
    try:
        adapter = TypeAdapter(annotation)
    except PydanticUserError:
        return value
    for spelling in value, as_written(value):
        with suppress(ValidationError):
            return adapter.validate_python(spelling)
    return value
