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
from pytest_loopgrid.runtime import tools
from pytest_loopgrid.standins import Branch, Context, StandIn
from pytest_loopgrid.standins.model import asking, possible, react
from pytest_loopgrid.standins.model.answer import Answer
from pytest_loopgrid.standins.model.clean_run import CleanRun
from pytest_loopgrid.standins.model.faults import UNKNOWN_CALL, ScriptFaults
from pytest_loopgrid.standins.model.order import TurnOrder
from pytest_loopgrid.standins.model.places import Place, Places
from pytest_loopgrid.standins.model.script import JustRecorded, Script, ScriptError, choose
from pytest_loopgrid.standins.model.straying import Straying
from pytest_loopgrid.timeline import Alarm, Binding, Message, ModelRequest, ModelTurn, Raised, Record, Reply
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
        self.clean: Sequence[Record] | None = None
        """On a faulty run of a sweep, the records of the clean one."""
        self._context, self._timeline = context, context.timeline
        self._faults: ScriptFaults | None = None
        self._scripts: dict[str | None, Script] = {}
        self._straying: Straying | None = None
        self._places, self._order, self._clean_run = Places(), TurnOrder(), CleanRun()
        self._held: dict[int, tuple[Call, ...]] = {}
        self._answered: Counter[tuple[str | None, ...]] = Counter()
        self._is_recorded = False
        self._real_keys = ExitStack()
        self._lock = RLock()

    def answer(self, request: ModelRequest) -> Reply:
        return self._answer(request)[0]

    def respond(self, request: ModelRequest) -> Answer:
        """`answer`, as a provider sends it."""
        return self._sent(request, Reply(), None) if asking.tidying.get() else self._answer(request)[1]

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

    def refused(self, message: str) -> None:
        """Note a request that the real provider would refuse, unless a sweep's unknown call has derailed the run.

        Agent Framework leaves such a call unanswered when it pauses for approval, which no app can help.
        """
        turns = (record for record in self._timeline.records if isinstance(record, ModelTurn))
        if not any(call is UNKNOWN_CALL for turn in turns for call in turn.reply.calls):
            self._timeline.add(Alarm("breaks-model", message))

    def unplayed(self, *, app_failed: bool) -> list[str]:
        lines = [line for script in self._scripts.values() for line in script.unplayed(app_failed=app_failed)]
        calls = chain(*self._held.values())
        return lines + [f"{call!r} of a ReAct turn was never played" for call in calls]

    @contextmanager
    def branch(self, branch: Branch) -> Iterator[None]:
        """Play copies of the scripts for one run of a sweep: strictly, or straying from the clean run's turns."""
        trunk = self._scripts, self._places, self._held, self.requests, self.conversations
        self._scripts = {name: replace(script) for name, script in self._scripts.items()}
        self._places, self._held = self._places.copy(), self._held.copy()
        self.requests, self.conversations = self.requests[:], self.conversations.copy()
        self.clean = branch.clean
        played = branch.clean or ()
        clean = self._clean_run = self._clean_run if played and self._clean_run.is_of(played) else CleanRun(played)
        self._faults = ScriptFaults(self._context, self._scripts.values(), clean)
        if branch.clean is not None:
            self._straying = Straying(self._scripts, clean, self._places, self._faults, self._context.injector)
        heard = {agent: len(turns) for agent, turns in self.recorder.scripts.items()} if self.recorder else {}
        try:
            with real_keys() if self.recorder else nullcontext():
                yield
        finally:
            self._scripts, self._places, self._held, self.requests, self.conversations = trunk
            self._faults = self._straying = self.clean = None
            if self.recorder:  # the real model answers only the clean run; the faults play what it said
                for agent, turns in self.recorder.scripts.items():
                    self._scripts[agent] = JustRecorded(agent, agent, tuple(turns), position=heard.get(agent, 0))
                self.recorder = None

    def _answer(self, request: ModelRequest) -> tuple[Reply, Answer]:
        with self._lock:
            self.requests.append(request)
            before = self._places.find(request)
        if before and before.held and request.tool_results:
            place, reply = before, Reply(calls=before.held)
        else:
            place = self._play(request, before)
            reply = place.played.reply
        # ReAct has no parallel calls, so they take one step each.
        held = reply.calls[1:] if react.offered(request.messages) and not reply.failed else ()
        reply = replace(reply, calls=reply.calls[:1]) if held else reply
        answer = self._sent(request, reply, place.script)
        with self._lock:
            if held or place.step in self._held:
                self._held[place.step] = held
            self._places.add(request, reply, [call.id for call in answer.calls], replace(place, held=held))
        return reply, answer

    def _sent(self, request: ModelRequest, reply: Reply, script: Script | None) -> Answer:
        """Ids are counted for each agent and each `when`, so that no race can change them."""
        asker = (request.agent, script.name) if script and script.when else (request.agent,)
        with self._lock:
            self._answered[asker] += 1
            place = repr((self._context.name, *asker, self._answered[asker]))
        return Answer.to(request, reply, blake2b(place.encode(), digest_size=10).hexdigest())

    def _play(self, request: ModelRequest, before: Place | None) -> Place:
        """No lock is held around a fault's point, where the search may keep this caller waiting."""
        try:
            place = self._straying.play(request, before) if self._straying else self._in_order(request, before)
        except ScriptError as error:
            raise self.unscripted(str(error)) from error.__cause__
        if place is None:
            asker = f" by {request.agent!r}" if request.agent else ""
            advice = (
                "" if self._scripts else ". Give it one with model.script(...), or record one with --loopgrid-record"
            )
            raise self.unscripted(
                f"the model was asked{asker} beyond its script (request {len(self.requests)}){advice}"
            )
        self._hold_back_real_tools(request, place.played.reply)
        if obstacle := possible.obstacle(request, place.played.reply):
            place = self._instead_of_the_impossible(place, obstacle)
        return replace(place, step=self._timeline.add(place.played))

    def _instead_of_the_impossible(self, place: Place, obstacle: str) -> Place:
        """A test that binds no tool pays nothing, and may script what it likes."""
        turn = place.played
        if not self._straying and any(isinstance(record, Binding) for record in self._timeline.records):
            raise self.unscripted(
                f"no real model could give turn {place.position + 1} of {place.script.title} to the app's request, "
                f"since {obstacle}"
            )
        if self._straying and turn.request.tool_choice == "none":  # such as a fallback that has no tools
            return replace(place, played=ModelTurn(turn.request, place.script.closing_words(len(place.script.turns))))
        return place

    def _hold_back_real_tools(self, request: ModelRequest, reply: Reply) -> None:
        """If a replaced name is mistyped, the tool that was meant would run for real."""
        if real := [call.tool for call in reply.calls if not tools.is_replaced(call.tool)]:
            scripted = (call.tool for script in self._scripts.values() for call in script.calls)
            if name := tools.mistyped([*request.tools, *scripted]):
                raise self.unscripted(
                    f"replace_tool({name!r}) matched no tool and no scripted call, so the model's call of {real[0]!r} "
                    "was held back: check the name, or remove it if this test builds no such tool"
                )

    def _in_order(self, request: ModelRequest, before: Place | None) -> Place | None:
        with self._lock:
            own = before and self._scripts.get(before.script.name)
            script = own if own and own.when and own.has_turns else choose(self._scripts.values(), request)
            if not (script and script.has_turns):
                return None
            if not before and request.tool_results:  # a history that the app rewrote
                before = self._places.latest.get(script.name)
            position = script.position
            script.position += 1
            turn = script.turn(position, request, before.id if before else None)
            self._order.take(script, turn, self._timeline.log)
        if self._faults:  # on a sweep's clean run, the search notes the points
            self._faults.vary(turn, before)
        return Place(script, turn, position)


players: list[Player] = []
"""Those of the open harnesses, the innermost last. Look here at each request, since apps keep clients between tests."""


def current(own: Player | None = None) -> Player:
    """The model to ask. A client that was made from one keeps to it until a later harness takes over."""
    if own and (own in players or not players):
        return own
    if not players:
        raise RuntimeError("this model plays a script, but no harness is open: use the loopgrid fixture")
    return players[-1]
