"""The scripted model that every face asks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from threading import RLock

from pytest_loopgrid.model.script import Script, StrayingScript, Turn, Twist, as_reply
from pytest_loopgrid.timeline import Alarm, ModelRequest, ModelTurn, Reply, Timeline


class UnscriptedError(RuntimeError):
    """The script has no answer. This only stops the run; the finding is already on the timeline."""


class Model:
    """Plays a script to whichever framework asks, and logs what it was told."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._scripts: dict[str | None, Script] = {}
        self._lock = RLock()
        self.requests: list[ModelRequest] = []

    def script(self, *turns: Turn, agent: str | None = None) -> None:
        """Replace the script. With `agent`, give that agent a script of its own."""
        self._scripts[agent] = Script(agent, tuple(turn if callable(turn) else as_reply(turn) for turn in turns))

    def answer(self, request: ModelRequest) -> Reply:
        with self._lock:
            self.requests.append(request)
            script = self._scripts.get(request.agent) or self._scripts.get(None)
            try:
                turn = script.play(request) if script else None
            except Exception as error:
                raise self._unscripted(f"a function in the model's script raised {error!r}") from error
            if turn is None:
                asker = f" by {request.agent!r}" if request.agent else ""
                raise self._unscripted(f"the model was asked{asker} beyond its script (request {len(self.requests)})")
            self._timeline.add(turn)
            return turn.reply

    def _unscripted(self, message: str) -> UnscriptedError:
        self._timeline.add(Alarm("unscripted", message))
        # Scripted words stay out of the exception: CrewAI sleeps and retries on some of them.
        return UnscriptedError("the scripted model has no answer")

    def unplayed(self, *, app_failed: bool) -> list[str]:
        return [line for script in self._scripts.values() for line in script.unplayed(app_failed=app_failed)]

    @contextmanager
    def branch(self, clean: Sequence[ModelTurn] | None = None, twist: Twist | None = None) -> Iterator[None]:
        """Play copies of the scripts for one run of a sweep: strictly, or straying from the `clean` run's turns."""
        trunk = self._scripts, self.requests
        self._scripts = {
            agent: replace(script) if clean is None else _straying(script, clean, twist)
            for agent, script in self._scripts.items()
        }
        self.requests = self.requests.copy()
        try:
            yield
        finally:
            self._scripts, self.requests = trunk

    @contextmanager
    def intercepting(self) -> Iterator[None]:
        """Make every model that the app builds play the script."""
        yield


def _straying(script: Script, clean: Sequence[ModelTurn], twist: Twist | None) -> StrayingScript:
    openings = {
        played.turn[1]: played.request
        for played in clean
        if played.turn and played.turn[0] == script.agent and not played.request.tool_results
    }
    return StrayingScript(script.agent, script.turns, script.position, openings, twist)
