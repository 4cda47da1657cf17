"""Points are numbered in the order of the scripts, which concurrent conversations cannot disturb."""

from collections import Counter
from collections.abc import Collection, Sequence
from threading import Lock

from pytest_loopgrid.standins.model.script import Script
from pytest_loopgrid.timeline import ModelTurn, Reply
from pytest_loopgrid.timeline.calls import Call, tool_key
from pytest_loopgrid.timeline.conversation import TurnId


class Numbering:
    """A call has the number that it had on the clean run. One that is made again has a number after all those."""

    def __init__(self, scripts: Collection[Script], clean: Sequence[ModelTurn]) -> None:
        self._first_turn: dict[str | None, int] = {}
        self._earlier: dict[str | None, Counter[str]] = {}
        self._written: dict[str | None, Counter[str]] = {}
        self._made: Counter[tuple[str | None, str]] = Counter()
        self._total: Counter[str] = Counter()
        self._lock = Lock()
        turns = 0
        for script in sorted(scripts, key=lambda script: script.agent or ""):
            coming = script.turns[script.position :]
            calls = Counter(tool_key(call.tool) for turn in coming if isinstance(turn, Reply) for call in turn.calls)
            self._first_turn[script.name] = turns + 1 - script.position
            self._earlier[script.name], self._written[script.name] = self._total.copy(), calls
            turns += len(coming)
            self._total.update(calls)
        by_functions = sorted(scripts, key=lambda script: not any(map(callable, script.turns)))
        self._lanes = {script.name: lane for lane, script in enumerate(by_functions)}
        self._reserved: dict[tuple[TurnId, int, str], int] = {}
        played = {turn.turn: turn.scripted for turn in clean if turn.turn and turn.turn[0] in self._lanes}
        for id in sorted(played, key=lambda id: id[1]):
            for place, call in enumerate(played[id]):
                self._reserved[id, place, tool_key(call.tool)] = self.call(id, place, call)

    def turn(self, id: TurnId) -> str:
        return str(self._first_turn.get(id[0], 1) + id[1])

    def call(self, id: TurnId, place: int, call: Call) -> int:
        name, tool = id[0], tool_key(call.tool)
        with self._lock:
            if number := self._reserved.pop((id, place, tool), None):
                return number
            self._made[name, tool] += 1
            beyond = self._made[name, tool] - self._written.get(name, Counter())[tool]
            if beyond <= 0:
                return self._earlier[name][tool] + self._made[name, tool]
        # The scripts take the further numbers in rotation, so that no two calls get the same one.
        return self._total[tool] + (beyond - 1) * len(self._lanes) + self._lanes.get(name, 0) + 1
