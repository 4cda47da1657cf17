"""A script's turns go out in order, so conversations that share one must not race for them."""

import asyncio
import threading
from dataclasses import dataclass

from pytest_loopgrid.runtime import strands
from pytest_loopgrid.standins.model.script import Script, ScriptError
from pytest_loopgrid.timeline import Log, ModelTurn
from pytest_loopgrid.timeline.conversation import TurnId


@dataclass(frozen=True, slots=True)
class _Taken:
    turn: ModelTurn
    run: int | None
    thread: threading.Thread
    task: asyncio.Task[object] | None
    ancestry: strands.Path


class TurnOrder:
    def __init__(self) -> None:
        self._taken: dict[TurnId, _Taken] = {}

    def take(self, script: Script, turn: ModelTurn, log: Log) -> None:
        """Note who took this turn. Fail if a race may have given it to the wrong conversation."""
        assert turn.turn
        run = next(reversed(log.open_runs), None)
        now = self._taken[turn.turn] = _Taken(turn, run, threading.current_thread(), _task(), strands.current().path)
        name, position = turn.turn
        if not turn.follows or turn.follows[0] != name or not (before := self._taken.get(turn.follows)):
            return
        between = {
            at: self._taken[name, at] for at in range(turn.follows[1] + 1, position) if (name, at) in self._taken
        }
        continued = {other.turn.follows for other in between.values()}
        for place, other in between.items():
            # A tool may ask another agent, and then that conversation is over before the first goes on.
            is_nested = _agent(other) != _agent(now) and (not other.turn.reply.calls or other.turn.turn in continued)
            is_in_sequence = _is_in_sequence(before, other, now)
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


def _is_in_sequence(before: _Taken, other: _Taken, now: _Taken) -> bool:
    """Whether the app itself put the other request between these two of one conversation."""
    if before.run != other.run or before.thread is not other.thread:
        return before.run != other.run
    if before.task is other.task or not (
        before.task and other.task and before.task.get_loop() is other.task.get_loop()
    ):
        return True
    # Some frameworks start a task for a request. Then one task must have led both conversations, in this order.
    first, second = before.ancestry, other.ancestry
    leader = first[: len(strands.side(first, now.ancestry)) - 1] if now.run == before.run else first[:1]
    return (
        first != now.ancestry[: len(first)] and second[: len(leader)] == leader and (second > first or second == leader)
    )


def _agent(taken: _Taken) -> object:
    return taken.turn.request.agent, taken.turn.request.tools


def _task() -> asyncio.Task[object] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None
