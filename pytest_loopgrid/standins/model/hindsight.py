"""What a run has shown so far. Each record is read once, however many points ask."""

from bisect import bisect_left
from threading import Lock

from pytest_loopgrid.runtime.adapters import adapters
from pytest_loopgrid.runtime.errors import catcher
from pytest_loopgrid.standins.model.known import ends
from pytest_loopgrid.timeline import Binding, Effect, Log, ModelTurn, Raised
from pytest_loopgrid.timeline.calls import tool_key
from pytest_loopgrid.timeline.conversation import TurnId
from pytest_loopgrid.timeline.effects import Ordered

_MOST_ORDERS = 20


class Hindsight:
    def __init__(self, log: Log) -> None:
        self.bindings: dict[str, Binding] = {}
        self.followers: dict[TurnId, ModelTurn] = {}
        self._orders: list[tuple[int, str]] = []
        self._asked_for: set[str] = set()
        self._next_effect: dict[TurnId | None, Effect] = {}
        self._last_turn: TurnId | None = None
        self.log, self._read, self._lock = log, 0, Lock()

    def catch_up(self) -> None:
        with self._lock:
            for step in range(self._read, end := len(self.log.records)):
                record = self.log.records[step]
                if isinstance(record, Binding):
                    self.bindings |= dict.fromkeys([tool_key(record.tool), *record.aliases], record)
                elif isinstance(record, Ordered):
                    self._orders.append((step, record.id))
                elif isinstance(record, Effect):
                    self._next_effect.setdefault(self._last_turn, record)
                elif isinstance(record, ModelTurn):
                    self._last_turn = record.turn
                    self._asked_for.update(tool_key(call.tool) for call in record.reply.calls)
                    if record.follows and record.follows != record.turn:
                        self.followers.setdefault(record.follows, record)
            self._read = end

    def orders(self, step: int) -> list[str]:
        """Those that the sandbox held by this step."""
        held = bisect_left(self._orders, (step, ""))
        return [self._orders[place][1] for place in ends(range(held), _MOST_ORDERS)]

    def led_to(self, turn: TurnId) -> Binding | None:
        """The tool that had an effect before the model's next turn, if no call under its own name accounts for that."""
        effect = self._next_effect.get(turn)
        binding = self.bindings.get(tool_key(effect.tool)) if effect else None
        return binding if binding and self._asked_for.isdisjoint([tool_key(binding.tool), *binding.aliases]) else None

    def tool_failed(self, start: int, end: int, results: tuple[str, ...]) -> bool:
        """Whether between these steps a payment failed, or an exception reached the framework or the model."""
        for record in self.log.records[start:end]:
            if isinstance(record, Effect) and (record.raised or record.status not in ("paid", "replayed")):
                return True
            if isinstance(record, ModelTurn) and record.reply.failed:
                break  # what is raised from here on is the model's own failure
            if isinstance(record, Raised):
                said, frameworks = str(record.error), {adapter.title for adapter in adapters()}
                if catcher(record.error) in frameworks or (said and any(said in result for result in results)):
                    return True
        return False
