"""Environment variables: telemetry off, stand-ins for API keys, and temporary folders for the home and for storage."""

import os
import site
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from inspect import unwrap
from typing import Any, NamedTuple, Self

from pytest_loopgrid.isolation import keys, scratch
from pytest_loopgrid.isolation.keys import DUMMY_KEY as DUMMY_KEY
from pytest_loopgrid.runtime.adapters import adapters
from pytest_loopgrid.runtime.patching import once_imported, repairs
from pytest_loopgrid.runtime.wrapping import replaced

_XDG_FOLDERS = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


class _Hidden(NamedTuple):
    """None stands for a variable that is not set."""

    stand_in: str | None
    real: str | None


class _Layer:
    """The variables that one block has changed."""

    def __init__(self, hides_keys: bool) -> None:
        self.hides_keys = hides_keys
        self.before: dict[str, str | None] = {}
        self.given: dict[str, str | None] = {}
        self.overridden: set[str] = set()
        self.hidden: dict[str, _Hidden] = {}
        self.pinned: set[str] = set()

    def __enter__(self) -> Self:
        _layers.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        _layers.remove(self)
        now = {name: os.environ.get(name) for name in self.before}
        if self.pinned:
            overridden = {name for name, value in self.given.items() if now[name] != value}
            for layer in self, *_layers:
                layer.overridden |= overridden
            repairs.append(self._repair)
        for name, value in self.before.items():
            if now[name] != value:
                _put(name, value)

    def _repair(self) -> None:
        """`monkeypatch` brings back the values that it overrode, and `mock.patch.dict` all of them."""

        def is_back(name: str) -> bool:
            return name in self.given and os.environ.get(name) == self.given[name]

        for name in [*self.given] if all(map(is_back, self.given)) else [*filter(is_back, self.overridden)]:
            if not any(layer.given.get(name) == self.given[name] for layer in _layers):
                _put(name, self.before[name])

    def change(self, values: Mapping[str, str | None], *, hiding: bool = False) -> None:
        for name, value in values.items():
            self.before.setdefault(name, real := os.environ.get(name))
            self.given[name] = value
            if real != value:
                _put(name, value)
                if hiding:
                    self.hidden[name] = _Hidden(value, real)

    def hides(self, name: str, value: str | None) -> bool:
        return bool(value and self.hides_keys and keys.is_key(name, value))

    def pin(self, values: Mapping[str, str]) -> None:
        """Set variables that a .env file may not override."""
        self.pinned.update(values)
        self.change(values)

    def hide(self, values: Mapping[str, str | None]) -> None:
        """Set variables whose real values `real_keys` gives back."""
        self.change(values, hiding=True)


_layers: list[_Layer] = []


@contextmanager
def for_session(hide_keys: bool) -> Iterator[None]:
    """Only what imports need. The session's other tests keep their home, proxies and OpenTelemetry."""
    with _Layer(hide_keys) as layer, once_imported("dotenv.main", _dotenv_filtered):
        layer.pin(_no_telemetry())
        if hide_keys:
            layer.hide(keys.dummies())
        yield


@contextmanager
def missing_keys_filled() -> Iterator[None]:
    with _Layer(hides_keys=True) as layer:
        layer.hide(keys.missing())
        yield


@contextmanager
def for_test(keep_proxies: bool) -> Iterator[None]:
    home = str(scratch.shared("home"))
    with _Layer(hides_keys=True) as layer, once_imported("dotenv.main", _dotenv_filtered):
        layer.pin({**_no_telemetry(), "OTEL_SDK_DISABLED": "true"})
        layer.pin({name: str(scratch.fresh("storage")) for each in adapters() for name in each.folder_variables})
        layer.change({"PYTHONUSERBASE": site.getuserbase()})  # subprocesses still find `pip install --user` packages
        layer.hide(keys.missing() | keys.dummies())
        layer.hide(dict.fromkeys(["HOME", "USERPROFILE", *filter(os.environ.get, _XDG_FOLDERS)], home))
        if not keep_proxies:
            layer.hide({"NO_PROXY": "*", "no_proxy": "*"})
        yield


@contextmanager
def real_keys(*names: str) -> Iterator[None]:
    """Give these variables their real values for one block. Without names: every key, the home and the proxies."""
    real = {name: _real_value(name) for name in names or {name for layer in _layers for name in layer.hidden}}
    if missing := [name for name in names if real[name] is None]:
        raise LookupError(f"No real value is set for {', '.join(missing)}.")
    with _Layer(bool(names and _layers and _layers[-1].hides_keys)) as layer:
        layer.change(real)
        try:
            yield
        finally:
            for name, value in real.items():
                if os.environ.get(name) != value:  # perhaps by a fixture that outlasts the block
                    del layer.before[name]


def _no_telemetry() -> dict[str, str]:
    return {name: value for each in adapters() for name, value in each.environment.items()}


def _real_value(name: str) -> str | None:
    """What the variable would hold without us. If someone has replaced our stand-in, their value is the real one."""
    value = os.environ.get(name)
    for layer in reversed(_layers):
        if (hidden := layer.hidden.get(name)) and hidden.stand_in == value:
            value = hidden.real
    return value


def _put(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


@contextmanager
def _dotenv_filtered() -> Iterator[None]:
    dotenv = sys.modules["dotenv.main"].DotEnv
    read = unwrap(dotenv.dict)

    def load(file: Any) -> bool:
        values, pinned = read(file), {name for layer in _layers for name in layer.pinned}
        for name, value in values.items():
            if value is not None and name not in pinned and (file.override or _real_value(name) is None):
                _set_for_good(name, value)
        return bool(values)

    @wraps(read)
    def read_without_keys(file: Any) -> dict[str, str | None]:
        """For `dotenv_values`, which pydantic-settings and Agent Framework's `env_file_path` use."""
        return {name: DUMMY_KEY if _layers[-1].hides(name, value) else value for name, value in read(file).items()}

    with replaced(dotenv, "set_as_environment_variables", load), replaced(dotenv, "dict", read_without_keys):
        yield


def _set_for_good(name: str, value: str) -> None:
    """An app loads its settings once, so they outlast the open blocks. Each block still hides what it would have."""
    visible = value
    for layer in _layers:
        is_hidden = layer.hides(name, value)
        if name in layer.before or is_hidden or visible != value:
            layer.before[name] = visible
        layer.hidden.pop(name, None)
        layer.given.pop(name, None)
        if is_hidden:
            layer.hidden[name] = _Hidden(DUMMY_KEY, value)
            layer.given[name] = DUMMY_KEY
        visible = DUMMY_KEY if is_hidden else value
    os.environ[name] = visible
