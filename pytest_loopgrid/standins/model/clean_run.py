"""The model's part in a sweep's clean run, indexed once for all the faulty runs."""

from collections.abc import Sequence
from operator import is_

from pytest_loopgrid.standins.model.mistakes import Mistake
from pytest_loopgrid.timeline import Message, ModelRequest, ModelTurn, Record
from pytest_loopgrid.timeline.conversation import TurnId


class CleanRun:
    def __init__(self, records: Sequence[Record] = ()) -> None:
        self.records, self.turns = records, [record for record in records if isinstance(record, ModelTurn)]
        self.requests: dict[TurnId, ModelRequest] = {}
        self.followers: dict[TurnId, list[TurnId]] = {}
        self.openings: dict[str | None, list[TurnId]] = {}
        """For each script, the turns that answered a model which had no history of its calls."""
        self.openings_for: dict[tuple[Message, ...], list[TurnId]] = {}
        self.mistakes: dict[tuple[TurnId, str], list[Mistake]] = {}
        """Those of each call, which every run would otherwise work out again."""
        for played in self.turns:
            if not (id := played.turn):
                continue
            self.requests[id] = played.request
            if played.follows:
                self.followers.setdefault(played.follows, []).append(id)
            if not (played.follows and played.request.tool_results):
                self.openings.setdefault(id[0], []).append(id)
                self.openings_for.setdefault(played.request.messages, []).append(id)

    def is_of(self, records: Sequence[Record]) -> bool:
        return len(records) == len(self.records) and all(map(is_, records, self.records))
