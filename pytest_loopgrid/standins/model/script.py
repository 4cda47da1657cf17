"""A script's turns, and the requests that it is for."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from pytest_loopgrid.standins.model import react
from pytest_loopgrid.timeline import ModelRequest, ModelTurn, Reply
from pytest_loopgrid.timeline.calls import Call
from pytest_loopgrid.timeline.conversation import Failure, TurnId

FixedTurn = str | Call | Reply | Sequence[str | Call]
Turn = FixedTurn | Callable[[ModelRequest], FixedTurn]
When = str | Callable[[ModelRequest], object]

CUTS = "length", "stream_cut"


class ScriptError(Exception):
    """Says why the scripts cannot answer a request."""


def model_error(status: int | Failure = 500, turn: FixedTurn | None = None) -> Reply:
    """A turn on which the provider answers with this HTTP error, or fails in this way.

    "length" and "stream_cut" deliver the first part of `turn`.
    """
    if status not in get_args(Failure) and not (isinstance(status, int) and 400 <= status <= 599):
        names = ", ".join(get_args(Failure))
        raise ValueError(f"model_error needs an HTTP error status from 400 to 599 or one of {names}, not {status!r}")
    whole = Reply() if turn is None else as_reply(turn)
    if whole.failed or (turn is not None and status not in CUTS):
        raise ValueError(f"only {' and '.join(CUTS)} take a turn to cut short, and it is text or calls")
    return Reply(status=status) if isinstance(status, int) else replace(whole, failure=status)


def as_reply(turn: FixedTurn) -> Reply:
    if isinstance(turn, Reply):
        return turn
    parts = turn if isinstance(turn, list | tuple) else [turn]
    if not parts or not all(isinstance(part, str | Call) for part in parts):
        raise TypeError(f"a turn is text, call(...), a list of both, model_error(...) or a function, not {turn!r}")
    text = "\n".join(part for part in parts if isinstance(part, str))
    return Reply(text, tuple(part for part in parts if isinstance(part, Call)))


@dataclass
class Script:
    name: str | None
    agent: str | None
    turns: tuple[Reply | Callable[[ModelRequest], FixedTurn], ...]
    when: When | None = None
    position: int = 0

    @property
    def title(self) -> str:
        if self.when:
            return f"the script {self.name}"
        return f"the script for {self.agent!r}" if self.agent else "the model's script"

    @property
    def has_turns(self) -> bool:
        return self.position < len(self.turns)

    @property
    def calls(self) -> Iterator[Call]:
        return (call for turn in self.turns if isinstance(turn, Reply) for call in turn.calls)

    def is_for(self, request: ModelRequest) -> bool:
        """Text counts only as a whole word, so that order A1 is not found in A10."""
        if isinstance(self.when, str):
            before, after = (r"(?<!\w)" if self.when[0].isalnum() else ""), r"(?!\w)" * self.when[-1].isalnum()
            word = re.compile(before + re.escape(self.when) + after, re.ASCII)
            return any(word.search(message.text) for message in request.messages)
        try:
            return bool(self.when and self.when(request))
        except Exception as error:
            raise ScriptError(f"the `when` of {self.title} raised {error!r}") from error

    def turn(self, position: int, request: ModelRequest, follows: TurnId | None) -> ModelTurn:
        turn = self.turns[position]
        try:
            reply = turn if isinstance(turn, Reply) else as_reply(turn(request))
        except Exception as error:
            raise ScriptError(f"a function in the model's script raised {error!r}") from error
        if react.offered(request.messages):
            reply = react.read_reply(reply)
        return ModelTurn(request, reply, (self.name, position), reply.calls, follows=follows)

    def closing_words(self, position: int) -> Reply:
        """What the model says if it is asked once too often, with the turns before `position` played."""
        played = (self.turns[place] for place in reversed(range(min(position, len(self.turns)))))
        return next((turn for turn in played if isinstance(turn, Reply) and _is_text(turn)), Reply("Done."))

    def unplayed(self, *, app_failed: bool) -> list[str]:
        left = self.turns[self.position :]
        if app_failed and all(map(_is_text, left)):
            return []
        return [
            f"turn {number} of {self.title} was never played: {_describe(turn)}"
            for number, turn in enumerate(left, self.position + 1)
        ]


class JustRecorded(Script):
    """Turns that the real model gave earlier in this test, and that have therefore been played."""

    def unplayed(self, *, app_failed: bool) -> list[str]:
        return []


def name_of(agent: str | None, when: When | None, others: Collection[Script]) -> str | None:
    """A script replaces the one with the same `agent` and `when`, and so has its name."""
    if when is None:
        return agent
    if same := [each.name for each in others if (each.agent, each.when) == (agent, when)]:
        return same[0]
    number = 1 + sum(callable(each.when) for each in others)
    condition = repr(when) if isinstance(when, str) else f"{getattr(when, '__name__', 'function')} ({number})"
    return f"for {agent!r} with when={condition}" if agent else f"with when={condition}"


def fitting(scripts: Collection[Script], request: ModelRequest) -> list[Script]:
    """An agent's own scripts come before those for any agent, and one with a `when` before one with none."""
    for agent in request.agent, None:
        own = [script for script in scripts if script.agent == agent]
        if found := [each for each in own if each.is_for(request)] or [each for each in own if not each.when]:
            return found
    return []


def choose(scripts: Collection[Script], request: ModelRequest) -> Script | None:
    return only_one([script for script in fitting(scripts, request) if script.has_turns])


def only_one(scripts: Sequence[Script]) -> Script | None:
    if len(scripts) > 1:
        raise ScriptError(
            f"a conversation fits both {scripts[0].title} and {scripts[1].title}, so the harness cannot tell which "
            "to play. Give each a `when` that only its own conversation holds"
        )
    return scripts[0] if scripts else None


def _is_text(turn: object) -> bool:
    return isinstance(turn, Reply) and not turn.calls and not turn.failed


def _describe(turn: object) -> str:
    if not isinstance(turn, Reply):
        return f"the function {getattr(turn, '__name__', turn)}"
    if turn.failed:
        return f"model_error({turn.status or turn.failure!r})"
    return ", ".join(map(repr, turn.calls)) or repr(turn.text)
