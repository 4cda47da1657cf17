"""A script's turns go out in order, so conversations that share one must not race for them."""

import asyncio
import threading
from dataclasses import dataclass

from pytest_loopgrid.standins.model.script import Script, ScriptError
from pytest_loopgrid.timeline import Log, ModelTurn
from pytest_loopgrid.timeline.conversation import TurnId


@dataclass(frozen=True, slots=True)
class _Taken:
    turn: ModelTurn
    run: int | None
    thread: threading.Thread
    task: asyncio.Task[object] | None

    def is_in_sequence_with(self, other: "_Taken") -> bool:
        if self.run != other.run:
            return True
        are_on_one_loop = self.task and other.task and self.task.get_loop() is other.task.get_loop()
        return self.thread is other.thread and (self.task is other.task or not are_on_one_loop)


class Order:
    def __init__(self) -> None:
        self._taken: dict[TurnId, _Taken] = {}

    def take(self, script: Script, turn: ModelTurn, log: Log) -> None:
        """Note who took this turn. Fail if a race may have given it to the wrong conversation."""
        assert turn.turn
        run = next(reversed(log.open_runs), None)
        now = self._taken[turn.turn] = _Taken(turn, run, threading.current_thread(), _task())
        name, position = turn.turn
        if not turn.follows or turn.follows[0] != name or not (before := self._taken.get(turn.follows)):
            return
        between = [self._taken[name, place] for place in range(turn.follows[1] + 1, position)]
        continued = {other.turn.follows for other in between}
        for place, other in enumerate(between, turn.follows[1] + 1):
            # A tool may ask another agent, and then that conversation is over before the first goes on.
            is_nested = _agent(other) != _agent(now) and (not other.turn.reply.calls or other.turn.turn in continued)
            is_in_sequence = before.is_in_sequence_with(other)
            # It matters not who gets a turn that reads the request, or one that both conversations get.
            is_for_either = (callable(script.turns[place]) and callable(script.turns[position])) or (
                other.turn.reply in (before.turn.reply, turn.reply)
            )
            if not (is_nested or is_in_sequence or is_for_either):
                raise ScriptError(
                    f"two conversations that run at once share {script.title}, so the harness cannot tell whose "
                    f"turn {place + 1} is. Give each its own script: model.script(..., when=...), with text that "
                    "only that conversation holds"
                )


def _agent(taken: _Taken) -> object:
    return taken.turn.request.agent, taken.turn.request.tools


def _task() -> asyncio.Task[object] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None
