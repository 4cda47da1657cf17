"""Plays the scripts, for the wire and for each framework's adapter."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from hashlib import blake2b
from itertools import chain
from threading import RLock
from typing import TYPE_CHECKING

from pytest_loopgrid.isolation import real_keys
from pytest_loopgrid.standins import Branch, Context, StandIn
from pytest_loopgrid.standins.model import asking, react
from pytest_loopgrid.standins.model.answer import Answer
from pytest_loopgrid.standins.model.faults import ScriptFaults
from pytest_loopgrid.standins.model.script import JustRecorded, Script, StrayingScript
from pytest_loopgrid.timeline import Alarm, Message, ModelRequest, ModelTurn, Raised, Record, Reply
from pytest_loopgrid.timeline.calls import Call

if TYPE_CHECKING:
    from pytest_loopgrid.standins.model.recording import Recorder


class UnscriptedError(RuntimeError):
    """The script has no answer. This only stops the run; the finding is already on the timeline."""


class Player(StandIn):
    def __init__(self, context: Context) -> None:
        self.requests: list[ModelRequest] = []
        self.react = False
        """Set it to make every CrewAI model call tools in ReAct text."""
        self.conversations: dict[str | None, tuple[Message, ...]] = {}
        """What a provider of the Responses API keeps between requests, by id."""
        self.recorder: Recorder | None = None
        """Set while the app's real model answers."""
        self._context, self._timeline = context, context.timeline
        self._faults: ScriptFaults | None = None
        self._scripts: dict[str | None, Script] = {}
        self._held: dict[str | None, tuple[Call, ...]] = {}
        self._dropped: tuple[Call, ...] = ()
        self._answered: Counter[str | None] = Counter()
        self._is_recorded = False
        self._real_keys = ExitStack()
        self._lock = RLock()

    def answer(self, request: ModelRequest) -> Reply:
        with self._lock:
            self.requests.append(request)
            held = self._held.pop(request.agent, ())
            if not request.tool_results:  # the conversation that they belonged to is over
                self._dropped, held = self._dropped + held, ()
            reply = Reply(calls=held) if held else self._play(request)
            if len(reply.calls) > 1 and react.offered(request.messages):
                # ReAct has no parallel calls, so they take one step each.
                self._held[request.agent] = reply.calls[1:]
                return replace(reply, calls=reply.calls[:1])
            return reply

    def respond(self, request: ModelRequest) -> Answer:
        """`answer`, as a provider sends it. Ids are counted for each agent, so that no race can change them."""
        with self._lock:
            reply = Reply() if asking.tidying.get() else self.answer(request)
            self._answered[request.agent] += 1
            place = repr((self._context.name, request.agent, self._answered[request.agent]))
        return Answer.to(request, reply, blake2b(place.encode(), digest_size=10).hexdigest())

    def heard(self, request: ModelRequest, reply: Reply) -> None:
        """Log and record a turn of the real model."""
        with self._lock:
            self.requests.append(request)
            if self.recorder:
                self._timeline.add(self.recorder.add(request, reply))

    def who_began(self, request: ModelRequest) -> str | None:
        """The agent whose conversation this request continues, for a framework that leaves the agent out."""
        opening = request.messages[:2]
        earlier = reversed(self.requests) if len(request.messages) > 2 else ()
        return next((each.agent for each in earlier if each.messages[:2] == opening), None)

    def injected(self, error: Exception) -> Exception:
        """Note that an adapter is about to raise this for a `model_error`."""
        self._timeline.add(Raised(error, injected=True))
        return error

    def unscripted(self, message: str) -> UnscriptedError:
        self._timeline.add(Alarm("unscripted", message))
        # Scripted words stay out of the exception: CrewAI sleeps and retries on some of them.
        return UnscriptedError("the scripted model has no answer")

    def unplayed(self, *, app_failed: bool) -> list[str]:
        lines = [line for script in self._scripts.values() for line in script.unplayed(app_failed=app_failed)]
        calls = chain(self._dropped, *self._held.values())
        return lines + [f"{call!r} of a ReAct turn was never played" for call in calls]

    @contextmanager
    def branch(self, branch: Branch) -> Iterator[None]:
        """Play copies of the scripts for one run of a sweep: strictly, or straying from the clean run's turns."""
        trunk = self._scripts, self._held, self._dropped, self.requests, self.conversations
        self._scripts = {
            agent: replace(script) if branch.clean is None else _straying(script, branch.clean)
            for agent, script in self._scripts.items()
        }
        self._faults = ScriptFaults(self._context, self._scripts)
        self._held, self.requests, self.conversations = self._held.copy(), self.requests[:], self.conversations.copy()
        heard = {agent: len(turns) for agent, turns in self.recorder.scripts.items()} if self.recorder else {}
        try:
            with real_keys() if self.recorder else nullcontext():
                yield
        finally:
            self._scripts, self._held, self._dropped, self.requests, self.conversations = trunk
            self._faults = None
            if self.recorder:  # the real model answers only the clean run; the faults play what it said
                for agent, turns in self.recorder.scripts.items():
                    self._scripts[agent] = JustRecorded(agent, tuple(turns), heard.get(agent, 0))
                self.recorder = None

    def _vary(self, turn: ModelTurn) -> list[ModelTurn]:
        return self._faults.vary(turn) if self._faults else [turn]

    def _play(self, request: ModelRequest) -> Reply:
        script = self._scripts.get(request.agent) or self._scripts.get(None)
        try:
            turn = script.play(request, self._vary) if script else None
        except Exception as error:
            raise self.unscripted(f"a function in the model's script raised {error!r}") from error
        if turn is None:
            asker = f" by {request.agent!r}" if request.agent else ""
            advice = (
                "" if self._scripts else ". Give it one with model.script(...), or record one with --loopgrid-record"
            )
            raise self.unscripted(
                f"the model was asked{asker} beyond its script (request {len(self.requests)}){advice}"
            )
        self._timeline.add(turn)
        return turn.reply


def _straying(script: Script, clean: Sequence[Record]) -> StrayingScript:
    openings = {
        played.turn[1]: played.request
        for played in clean
        if isinstance(played, ModelTurn)
        and played.turn
        and played.turn[0] == script.agent
        and not played.request.tool_results
    }
    return StrayingScript(script.agent, script.turns, script.position, openings=openings)


players: list[Player] = []
"""Those of the open harnesses, the innermost last. Look here at each request, since apps keep clients between tests."""


def current(own: Player | None = None) -> Player:
    """The model to ask. A client that was made from one keeps to it until a later harness takes over."""
    if own and (own in players or not players):
        return own
    if not players:
        raise RuntimeError("this model plays a script, but no harness is open: use the loopgrid fixture")
    return players[-1]
