"""The scripts once a fault has knocked the app off them. The model carries on as a real one would."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_loopgrid.faults import Injector
from pytest_loopgrid.standins.model.faults import ScriptFaults
from pytest_loopgrid.standins.model.places import Place, Places
from pytest_loopgrid.standins.model.script import Script, fitting, model_error, only_one
from pytest_loopgrid.timeline import ModelRequest, ModelTurn
from pytest_loopgrid.timeline.conversation import TurnId

_Asked = dict[TurnId, ModelRequest]


class Straying:
    """Each conversation goes through the turns that it had on the clean run, whatever the others do."""

    def __init__(
        self,
        scripts: Mapping[str | None, Script],
        clean: Sequence[ModelTurn],
        places: Places,
        faults: ScriptFaults,
        injector: Injector,
    ) -> None:
        self._scripts, self._faults, self._injector = scripts, faults, injector
        self._openings: dict[str | None, _Asked] = {}
        self._followers: dict[TurnId, _Asked] = {}
        self._at_start = places.latest.copy()
        self._latest: dict[tuple[int, str | None], Place] = {}
        """For each delivery of the app's request, and each script."""
        for played in clean:
            if played.turn and played.follows:
                self._followers.setdefault(played.follows, {})[played.turn] = played.request
            if played.turn and not (played.follows and played.request.tool_results):
                self._openings.setdefault(played.turn[0], {})[played.turn] = played.request

    def play(self, request: ModelRequest, before: Place | None) -> Place | None:
        place = (before and self._go_on(request, before)) or self._find_the_way(request)
        if place:
            self._latest[self._injector.delivery, place.script.name] = place
        return place

    def _go_on(self, request: ModelRequest, before: Place) -> Place | None:
        if before.queued:
            return self._unless_down(before, replace(before.queued[0], request=request), before.queued[1:])
        reached = before.script.name, before.position
        if due := reached if before.is_due else self._nearest(self._followers.get(reached, {}), request):
            return self._play(request, due, before)
        return self._close(request, before) if request.tool_results else None

    def _find_the_way(self, request: ModelRequest) -> Place | None:
        """With no history of its calls the model knows nothing of them: go to where this conversation began."""
        scripts = fitting(self._scripts.values(), request)
        openings = {id: asked for script in scripts for id, asked in self._openings.get(script.name, {}).items()}
        same = {id: asked for id, asked in openings.items() if asked.messages == request.messages}
        if not (script := only_one([each for each in scripts if not same or any(id[0] == each.name for id in same)])):
            return None
        if request.tool_results and not same and (latest := self._last_in(script.name)):
            return self._go_on(request, latest)  # a history that the app rewrote
        if opening := self._nearest(openings, request):
            return self._play(request, opening, None)
        words = ModelTurn(request, script.closing_words(script.position))
        return self._unless_down(Place(script, words, script.position - 1), words)

    def _nearest(self, turns: _Asked, request: ModelRequest) -> TurnId | None:
        """Of the turns that answered the most similar request, the last that this delivery has come to."""
        if len(turns) > 1:
            same = [id for id, asked in turns.items() if asked.messages == request.messages]
            alike = [id for id, asked in turns.items() if (asked.agent, asked.tools) == (request.agent, request.tools)]
            ids = same or alike or list(turns)
            return next((id for id in reversed(ids) if id[1] <= self._reached(id[0])), ids[0])
        return next(iter(turns), None)

    def _reached(self, name: str | None) -> int:
        if latest := self._latest.get((self._injector.delivery, name)):
            return latest.position + (not latest.is_due and not latest.queued)
        return self._scripts[name].position

    def _last_in(self, name: str | None) -> Place | None:
        return self._latest.get((self._injector.delivery, name)) or self._at_start.get(name)

    def _play(self, request: ModelRequest, id: TurnId, before: Place | None) -> Place:
        script, position = self._scripts[id[0]], id[1]
        turn = script.turn(position, request, before.id if before else None)
        turns, is_due = self._faults.vary(turn, before)
        if turns:
            return Place(script, turns[0], position, is_due, tuple(turns[1:]))
        skipped = Place(script, turn, position, step=before.step if before else 0)
        return self._go_on(request, skipped) or self._close(request, skipped)

    def _close(self, request: ModelRequest, before: Place) -> Place:
        words = before.script.closing_words(before.position + 1)
        return self._unless_down(before, ModelTurn(request, words, follows=before.id))

    def _unless_down(self, before: Place, turn: ModelTurn, queued: tuple[ModelTurn, ...] = ()) -> Place:
        """A turn that is no point of the search still meets an outage that has begun."""
        if self._injector.outage("model"):
            turn = ModelTurn(turn.request, model_error("outage"))
        return replace(before, played=turn, queued=queued)
