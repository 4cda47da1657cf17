"""Where each conversation stands. A request shows which one it continues by the replies in its history."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from pytest_loopgrid.standins.model.script import Script
from pytest_loopgrid.timeline import Message, ModelRequest, ModelTurn, Reply
from pytest_loopgrid.timeline.calls import Call
from pytest_loopgrid.timeline.conversation import TurnId

_History = tuple[Message, ...]


@dataclass(frozen=True, slots=True)
class Place:
    """A conversation, just after the model has `played` a turn in it."""

    script: Script
    played: ModelTurn
    position: int
    """That of the script's turn which it has reached."""
    is_due: bool = False
    """Whether that turn is still to be played, because a fault came in its place."""
    queued: tuple[ModelTurn, ...] = ()
    """The turns that a fault has yet to play."""
    held: tuple[Call, ...] = ()
    """The parallel calls that ReAct has yet to make."""
    step: int = 0

    @property
    def id(self) -> TurnId:
        return self.script.name, self.position


@dataclass
class Places:
    latest: dict[str | None, Place] = field(default_factory=dict)
    """For each script."""
    _by_call_id: dict[str, Place] = field(default_factory=dict)
    _by_history: dict[_History, Place] = field(default_factory=dict)
    """For ReAct, which has no ids, and for text."""
    _by_reply: dict[tuple[_History, tuple[Call, ...]], Place] = field(default_factory=dict)
    """This tells apart two conversations that were the same until their last turn."""
    _failed: dict[_History, Place] = field(default_factory=dict)
    """Where the script says that the provider fails, the same request again gets the next turn."""

    def find(self, request: ModelRequest) -> Place | None:
        messages = request.messages
        if self._failed and (retried := self._failed.pop(messages, None)):
            return retried
        last = next((at for at in reversed(range(len(messages))) if messages[at].role == "assistant"), None)
        if last is None:
            return self._by_history.get(messages[:-1]) if request.tool_results else None
        known = (self._by_call_id[id] for id in reversed(messages[last].call_ids) if id in self._by_call_id)
        history = messages[:last]
        return next(known, None) or self._by_reply.get((history, messages[last].calls)) or self._by_history.get(history)

    def add(self, request: ModelRequest, reply: Reply, call_ids: Iterable[str], place: Place) -> None:
        self.latest[place.script.name] = self._by_history[request.messages] = place
        self._by_call_id.update(dict.fromkeys(call_ids, place))
        if reply.calls:
            self._by_reply[request.messages, reply.calls] = place
        if reply.failed and not place.is_due:
            self._failed[request.messages] = place

    def copy(self) -> "Places":
        return Places(*(index.copy() for index in vars(self).values()))
