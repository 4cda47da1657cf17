"""Recorded scripts: take down a real model's turns, save them as editable YAML, and read them back."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.request import getproxies

import yaml
from pydantic import field_validator

from pytest_loopgrid.isolation import network
from pytest_loopgrid.standins.model import react
from pytest_loopgrid.standins.model.turns import StoredTurn, read_turn, spell_turn
from pytest_loopgrid.timeline import ModelRequest, ModelTurn, Reply
from pytest_loopgrid.yaml_file import Strict, YamlFile

Scripts = dict[str | None, list[Reply]]

_HEADER = (
    "# The model's turns, as recorded by pytest --loopgrid-record. Edit them freely; recording replaces this file.\n"
)
_NAMES_A_SECRET = re.compile(
    r"((api|openai|secret|access|private|subscription).?key|secret|token|password|authorization)$", re.IGNORECASE
)
_SHORTEST_SECRET = 8


class RecordedScript(Strict):
    version: int = 1
    model: list[StoredTurn] | None = None
    agents: dict[str, list[StoredTurn]] | None = None

    @field_validator("version")
    @classmethod
    def _known(cls, version: int) -> int:
        if version > 1:
            raise ValueError("the file is from a newer release of pytest-loopgrid. Upgrade to read it")
        return version


def load(path: Path) -> Scripts:
    file = YamlFile(path).parse(RecordedScript)
    stored = [(None, file.model or []), *(file.agents or {}).items()]
    return {agent: [read_turn(turn) for turn in turns] for agent, turns in stored}


class Recorder:
    """The turns of the app's real model so far, by agent."""

    def __init__(self) -> None:
        self.scripts: Scripts = {}
        self._is_whole = False
        """Whether the latest request got its answer."""
        self._secrets: set[str] = set()

    @contextmanager
    def reaching(self, host: str) -> Iterator[None]:
        """Let one request to the real model past the network guard."""
        with ExitStack() as stack:
            for place in host, *(url for scheme, url in getproxies().items() if scheme != "no"):
                stack.enter_context(network.allowing(place))
            yield

    def begin(self, settings: Iterable[tuple[str, str]]) -> None:
        """Start a request, and note its credentials: a model can repeat what it is shown, and scripts get committed."""
        self._is_whole = False
        named = [*settings, *os.environ.items()]
        values = (value.removeprefix("Bearer ") for name, value in named if _NAMES_A_SECRET.search(name))
        self._secrets.update(value for value in values if len(value) >= _SHORTEST_SECRET)

    def add(self, request: ModelRequest, reply: Reply) -> ModelTurn:
        self._is_whole = True
        if react.offered(request.messages):
            reply = react.read_answer(react.read_reply(reply))
        turns = self.scripts.setdefault(request.agent, [])
        turns.append(reply)
        return ModelTurn(request, reply, (request.agent, len(turns) - 1), reply.calls)

    def save(self, path: Path) -> None:
        """An earlier file stays as it is unless this recording is whole."""
        if not self._is_whole:
            return
        spelled = {agent: [spell_turn(turn) for turn in turns] for agent, turns in self.scripts.items()}
        shared = spelled.popitem()[1] if len(spelled) == 1 else spelled.pop(None, [])
        content = {key: self._clean(value) for key, value in {"model": shared, "agents": spelled}.items() if value}
        text = yaml.dump({"version": 1, **content}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.tmp")
        draft.write_text(_HEADER + text, encoding="utf-8")
        draft.replace(path)

    def _clean(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._clean(key): self._clean(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._clean(item) for item in value]
        for secret in sorted(self._secrets, key=len, reverse=True) if isinstance(value, str) else ():
            value = value.replace(secret, "[credential removed]")
        return value


class _Dumper(yaml.SafeDumper):
    """Text is quoted unless it is a simple word, so that no reader can take it for something else."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        is_lines = "\n" in data.strip() and data.replace("\n", "").isprintable()
        is_word = re.fullmatch(r"[A-Za-z]\w*", data) and data.lower() not in ("true", "false", "null")
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if is_lines else None if is_word else '"')


_Dumper.add_representer(str, _Dumper.represent_str)
