"""The scripts once a fault has knocked the app off them. The model carries on as a real one would."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice

from pytest_loopgrid.faults import Injector
from pytest_loopgrid.standins.model.clean_run import CleanRun
from pytest_loopgrid.standins.model.faults import ScriptFaults
from pytest_loopgrid.standins.model.places import Place, Places
from pytest_loopgrid.standins.model.script import Script, fitting, model_error, only_one
from pytest_loopgrid.timeline import ModelRequest, ModelTurn
from pytest_loopgrid.timeline.conversation import TurnId

_MOST_COMPARED = 50


class Straying:
    """Each conversation goes through the turns that it had on the clean run, whatever the others do."""

    def __init__(
        self,
        scripts: Mapping[str | None, Script],
        clean: CleanRun,
        places: Places,
        faults: ScriptFaults,
        injector: Injector,
    ) -> None:
        self._scripts, self._clean, self._faults, self._injector = scripts, clean, faults, injector
        self._at_start = places.latest.copy()
        self._latest: dict[tuple[int, str | None], Place] = {}
        """For each delivery of the app's request, and each script."""

    def play(self, request: ModelRequest, before: Place | None) -> Place | None:
        place = (before and self._go_on(request, before)) or self._find_the_way(request)
        if place:
            self._latest[self._injector.delivery, place.script.name] = place
        return place

    def _go_on(self, request: ModelRequest, before: Place) -> Place | None:
        if before.queued:
            return self._unless_down(before, replace(before.queued[0], request=request), before.queued[1:])
        reached = before.script.name, before.position
        if due := reached if before.is_due else self._nearest(self._clean.followers.get(reached, ()), request):
            return self._play(request, due, before)
        return self._close(request, before) if request.tool_results else None

    def _find_the_way(self, request: ModelRequest) -> Place | None:
        """With no history of its calls the model knows nothing of them: go to where this conversation began."""
        scripts = fitting(self._scripts.values(), request)
        scripts = [each for each in scripts if each.name in self._clean.openings] or scripts[:1]
        names = {script.name for script in scripts}
        same = [id for id in self._clean.openings_for.get(request.messages, ()) if id[0] in names]
        if not (script := only_one([each for each in scripts if not same or any(id[0] == each.name for id in same)])):
            return None
        if request.tool_results and not same and (latest := self._last_in(script.name)):
            return self._go_on(request, latest)  # a history that the app rewrote
        if opening := self._nearest(same or self._clean.openings.get(script.name, ()), request):
            return self._play(request, opening, None)
        words = ModelTurn(request, script.closing_words(script.position))
        return self._unless_down(Place(script, words, script.position - 1), words)

    def _nearest(self, turns: Sequence[TurnId], request: ModelRequest) -> TurnId | None:
        """Of the turns that answered the most similar request, the last that this delivery has come to."""
        if len(turns) < 2:
            return turns[0] if turns else None
        reached, asked = self._reached(turns[0][0]), self._clean.requests
        last = bisect_right(turns, reached, key=lambda id: id[1])
        nearest_first = chain(reversed(range(last)), range(last, len(turns)))
        alike = None
        for id in (turns[place] for place in islice(nearest_first, _MOST_COMPARED)):
            if asked[id].messages == request.messages:
                return id
            if not alike and (asked[id].agent, asked[id].tools) == (request.agent, request.tools):
                alike = id
        return alike or turns[max(last - 1, 0)]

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
