"""Environment variables: telemetry off, stand-ins for API keys, and temporary folders for the home and for storage."""

import os
import re
import site
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, wraps
from inspect import unwrap
from types import FrameType
from typing import Any, NamedTuple, Self

from pytest_loopgrid.isolation import scratch
from pytest_loopgrid.runtime.patching import once_imported, repairs
from pytest_loopgrid.runtime.wrapping import replaced

DUMMY_KEY = "loopgrid-dummy-key"

_NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TESTING": "true",  # no first-run prompt about traces
    "FOUNDRY_HOSTING_ENVIRONMENT": "",  # else Agent Framework searches for Azure's SDK each time it builds a client
    "ANONYMIZED_TELEMETRY": "False",  # Chroma
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # else LiteLLM downloads a price list at import
}
_MODEL_KEYS = ("ANTHROPIC_API_KEY", "AZURE_API_KEY", "AZURE_OPENAI_API_KEY", "GEMINI_API_KEY", "OPENAI_API_KEY")
_API_KEY = re.compile(r"API_?KEY$", re.IGNORECASE)
_CREDENTIAL = re.compile(r"(API_?KEY|OPENAI_KEY|_SECRET_KEY|ACCESS_KEY(_ID)?|CLIENT_SECRET|_TOKEN)$", re.IGNORECASE)
_XDG_FOLDERS = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
_LOAD_DOTENV_UNASKED = {"crewai", "crewai_tools", "litellm"}


class _Hidden(NamedTuple):
    """None stands for a variable that is not set."""

    stand_in: str | None
    real: str | None


class _Layer:
    """The variables that one block has changed. Those whose names match `secret` are hidden in it."""

    def __init__(self, secret: re.Pattern[str] | None) -> None:
        self.secret = secret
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
        if self.pinned:
            overridden = self.given.keys() - self._in_force()
            for layer in self, *_layers:
                layer.overridden |= overridden
            repairs.append(self._repair)
        for name, value in self.before.items():
            _put(name, value)

    def _in_force(self) -> set[str]:
        return {name for name, value in self.given.items() if os.environ.get(name) == value}

    def _repair(self) -> None:
        """`monkeypatch` brings back the values that it overrode, and `mock.patch.dict` all of them."""
        back = self._in_force()
        for name in back if back == self.given.keys() else back & self.overridden:
            if not any(layer.given.get(name) == self.given[name] for layer in _layers):
                _put(name, self.before[name])

    def change(self, values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            self.before.setdefault(name, os.environ.get(name))
            self.given[name] = value
            _put(name, value)

    def hides(self, name: str, value: str | None) -> bool:
        return bool(value and self.secret and self.secret.search(name))

    def pin(self, values: Mapping[str, str]) -> None:
        """Set variables that a .env file may not override."""
        self.pinned.update(values)
        self.change(values)

    def hide(self, values: Mapping[str, str | None]) -> None:
        """Set variables whose real values `real_keys` gives back."""
        for name, value in values.items():
            if (real := os.environ.get(name)) != value:
                self.hidden[name] = _Hidden(value, real)
        self.change(values)


_layers: list[_Layer] = []


@contextmanager
def for_session(hide_keys: bool) -> Iterator[None]:
    """Only what imports need. The session's other tests keep their home, proxies, tokens and OpenTelemetry."""
    with _Layer(_API_KEY if hide_keys else None) as layer, once_imported("dotenv.main", _dotenv_filtered):
        layer.pin(_NO_TELEMETRY)
        if hide_keys:
            layer.hide(_dummy_keys(_API_KEY))
        yield


@contextmanager
def for_test(keep_proxies: bool) -> Iterator[None]:
    home = str(scratch.shared("home"))
    with _Layer(_CREDENTIAL) as layer, once_imported("dotenv.main", _dotenv_filtered):
        layer.pin({**_NO_TELEMETRY, "OTEL_SDK_DISABLED": "true", "CREWAI_STORAGE_DIR": str(scratch.fresh("crewai"))})
        layer.change({"PYTHONUSERBASE": site.getuserbase()})  # subprocesses still find `pip install --user` packages
        layer.hide(_dummy_keys(_CREDENTIAL))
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
    with _Layer(_layers[-1].secret if names and _layers else None) as layer:
        layer.change(real)
        try:
            yield
        finally:
            for name, value in real.items():
                if os.environ.get(name) != value:  # perhaps by a fixture that outlasts the block
                    del layer.before[name]


def is_made_up(name: str) -> bool:
    """Whether the variable is set only because a model client needs one."""
    hidden = _layers[0].hidden.get(name) if len(_layers) == 1 else None
    return hidden is not None and hidden.real is None and dict(os.environ).get(name) == hidden.stand_in


def _real_value(name: str) -> str | None:
    """What the variable would hold without us. If someone has replaced our stand-in, their value is the real one."""
    value = os.environ.get(name)
    for layer in reversed(_layers):
        if (hidden := layer.hidden.get(name)) and hidden.stand_in == value:
            value = hidden.real
    return value


def _dummy_keys(secret: re.Pattern[str]) -> dict[str, str]:
    """A stand-in for each key that is set, and whatever else a model client needs in order to be built."""
    names = frozenset(os.environ)
    values = dict.fromkeys(_MODEL_KEYS, DUMMY_KEY)
    if names & {"AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_BASE_URL"}:
        del values["OPENAI_API_KEY"]  # Agent Framework would prefer it to the app's Azure settings
    elif "OPENAI_MODEL" not in names:
        values["OPENAI_MODEL"] = "gpt-4o-mini"
    return values | {name: DUMMY_KEY for name in _matching(secret, names) if os.environ[name]}


@lru_cache(maxsize=8)
def _matching(secret: re.Pattern[str], names: frozenset[str]) -> list[str]:
    return [*filter(secret.search, names)]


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
        return _load(read(file), file.override, caller=sys._getframe(1).f_back)

    @wraps(read)
    def read_without_keys(file: Any) -> dict[str, str | None]:
        """For `dotenv_values`, which pydantic-settings and Agent Framework's `env_file_path` use."""
        return {name: DUMMY_KEY if _layers[-1].hides(name, value) else value for name, value in read(file).items()}

    with replaced(dotenv, "set_as_environment_variables", load), replaced(dotenv, "dict", read_without_keys):
        yield


def _load(values: Mapping[str, str | None], override: bool, caller: FrameType | None) -> bool:
    """Load a .env file without its keys. If only a framework asked for it, keep all of it for `real_keys`."""
    pinned = {name for layer in _layers for name in layer.pinned}
    unasked = caller is not None and caller.f_globals.get("__name__", "").partition(".")[0] in _LOAD_DOTENV_UNASKED
    for name, value in values.items():
        if value is None or name in pinned or (_real_value(name) is not None and not override):
            continue
        if unasked and _layers[-1].secret:
            _layers[-1].hidden[name] = _Hidden(os.environ.get(name), value)
        else:
            _set_for_good(name, value)
    return bool(values)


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
