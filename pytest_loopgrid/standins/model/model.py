"""`Model`: what a test holds."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from pytest_loopgrid.isolation import real_keys
from pytest_loopgrid.runtime.adapters import on_every_adapter
from pytest_loopgrid.runtime.libraries import framework
from pytest_loopgrid.standins.model import wire
from pytest_loopgrid.standins.model.player import Player, players
from pytest_loopgrid.standins.model.script import Script, Turn, When, as_reply, name_of

_patches = ExitStack()


class Model(Player):
    """Plays a script to whichever framework asks, and logs what it was told."""

    def script(self, *turns: Turn, agent: str | None = None, when: When | None = None) -> None:
        """Replace the script. With `agent`, give that agent a script of its own.

        With `when`, give one to the conversations that hold this text, or for whose request this function is true.
        """
        if not (when is None or callable(when) or (isinstance(when, str) and when.strip())):
            raise TypeError(f"`when` is text that a conversation holds, or a function of the request, not {when!r}")
        if self._is_recorded:  # a test's own script comes before its recording
            self._scripts, self._is_recorded = {}, False
            self._stop_recording()
        agent = agent and agent.strip()
        fixed = tuple(turn if callable(turn) else as_reply(turn) for turn in turns)
        name = name_of(agent, when, self._scripts.values())
        self._scripts[name] = Script(name, agent, fixed, when)

    def is_scripted(self, agent: str | None = None) -> bool:
        """Whether the test has given this script. A recording does not count."""
        return not self._is_recorded and (agent and agent.strip()) in self._scripts

    def replay(self, path: str | PathLike[str]) -> None:
        """Play a recorded script."""
        from pytest_loopgrid.standins.model.recording import load

        self._stop_recording()
        self._scripts = {agent: Script(agent, agent, tuple(turns)) for agent, turns in load(Path(path)).items()}
        self._is_recorded = True

    @contextmanager
    def recording(self, path: str | PathLike[str]) -> Iterator[None]:
        """Let the app's real model answer, with its real key, and save its turns for `replay`."""
        from pytest_loopgrid.standins.model.recording import Recorder

        recorder = self.recorder = Recorder()
        self._scripts, self._is_recorded = {}, True
        self._real_keys.enter_context(real_keys())
        try:
            yield
        finally:
            self._stop_recording()
            recorder.save(Path(path))

    def crewai_llm(self, react: bool = False) -> Any:
        """The script as a CrewAI LLM, which calls tools natively or in ReAct text."""
        __tracebackhide__ = True
        return framework("crewai").model(self, react=react)

    def chat_client(self) -> Any:
        """The script as a Microsoft Agent Framework chat client."""
        __tracebackhide__ = True
        return framework("microsoft").model(self)

    @contextmanager
    def intercepting(self) -> Iterator[None]:
        """The patches are the same for any model, so harnesses that overlap share them."""
        players.append(self)
        try:
            if len(players) == 1:
                _patches.enter_context(wire.intercepting())
                _patches.enter_context(on_every_adapter(lambda adapter: adapter.scripted()))
            yield
        finally:
            players.remove(self)
            if not players:
                _patches.close()

    def _stop_recording(self) -> None:
        self.recorder = None
        self._real_keys.close()
