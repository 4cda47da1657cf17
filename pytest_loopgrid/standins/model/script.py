"""A script's turns and the place reached in it, on a clean run and under a sweep's fault."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from pytest_loopgrid.standins.model import react
from pytest_loopgrid.timeline import ModelRequest, ModelTurn, Reply
from pytest_loopgrid.timeline.calls import Call

FixedTurn = str | Call | Reply | Sequence[str | Call]
Turn = FixedTurn | Callable[[ModelRequest], FixedTurn]
Vary = Callable[[ModelTurn], list[ModelTurn]]
"""Gives the turns that a sweep plays in place of one."""


def model_error(status: int = 500) -> Reply:
    """A turn on which the provider answers with this HTTP error."""
    if not isinstance(status, int) or not 400 <= status <= 599:
        raise ValueError(f"model_error needs an HTTP error status from 400 to 599, not {status!r}")
    return Reply(status=status)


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
    """Plays its turns strictly in order."""

    agent: str | None
    turns: tuple[Reply | Callable[[ModelRequest], FixedTurn], ...]
    position: int = 0

    def play(self, request: ModelRequest, vary: Vary) -> ModelTurn | None:
        """The next turn, or None past the end."""
        turn = self._next(request)
        return turn and vary(turn)[0]

    def _next(self, request: ModelRequest) -> ModelTurn | None:
        if self.position == len(self.turns):
            return None
        turn, place = self.turns[self.position], (self.agent, self.position)
        self.position += 1
        reply = turn if isinstance(turn, Reply) else as_reply(turn(request))
        if react.offered(request.messages):
            reply = react.read_reply(reply)
        return ModelTurn(request, reply, place, reply.calls)

    def unplayed(self, *, app_failed: bool) -> list[str]:
        left = self.turns[self.position :]
        if app_failed and all(map(_is_text, left)):
            return []
        whose = f"the script for {self.agent!r}" if self.agent else "the model's script"
        return [
            f"turn {number} of {whose} was never played: {_describe(turn)}"
            for number, turn in enumerate(left, self.position + 1)
        ]


class JustRecorded(Script):
    """Turns that the real model gave earlier in this test, and that have therefore been played."""

    def unplayed(self, *, app_failed: bool) -> list[str]:
        return []


@dataclass
class StrayingScript(Script):
    """The same script once a fault has knocked the app off it. It carries on as a real model would."""

    openings: dict[int, ModelRequest] = field(default_factory=dict)
    """The turns that began a conversation on the clean run, and what they answered."""
    _queued: list[ModelTurn] = field(default_factory=list)

    def play(self, request: ModelRequest, vary: Vary) -> ModelTurn:
        if not request.tool_results:
            self._start_over(request)
        while not self._queued:
            overrun = request.tool_results and self.position in self.openings
            if overrun or (turn := self._next(request)) is None:
                return ModelTurn(request, self._closing_text())
            self._queued = vary(turn)
            if not self._queued and self.position in self.openings:
                return ModelTurn(request, self._closing_text())
        return replace(self._queued.pop(0), request=request)

    def _start_over(self, request: ModelRequest) -> None:
        """With no tool history the model knows nothing of earlier calls: go to where this conversation began."""
        reached = self.position - bool(self._queued)
        same = [place for place, first in self.openings.items() if first.messages == request.messages]
        places = same or list(self.openings)
        self.position = max((place for place in places if place <= reached), default=min(places, default=reached))
        self._queued = []

    def _closing_text(self) -> Reply:
        played = reversed(self.turns[: self.position])
        return next((turn for turn in played if isinstance(turn, Reply) and _is_text(turn)), Reply("Done."))


def _is_text(turn: object) -> bool:
    return isinstance(turn, Reply) and not turn.calls and turn.status is None


def _describe(turn: object) -> str:
    if not isinstance(turn, Reply):
        return f"the function {getattr(turn, '__name__', turn)}"
    if turn.status:
        return f"model_error({turn.status})"
    return ", ".join(map(repr, turn.calls)) or repr(turn.text)
