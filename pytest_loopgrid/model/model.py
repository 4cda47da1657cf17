"""The scripted model that every face asks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from hashlib import blake2b
from importlib import import_module
from itertools import chain
from os import PathLike
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any

from pytest_loopgrid.actions import Call
from pytest_loopgrid.frameworks import require
from pytest_loopgrid.isolation import real_keys
from pytest_loopgrid.model import faces, react, stage
from pytest_loopgrid.model.answer import Answer
from pytest_loopgrid.model.script import JustRecorded, Script, StrayingScript, Turn, Twist, as_reply
from pytest_loopgrid.timeline import Alarm, Message, ModelRequest, ModelTurn, Raised, Reply, Timeline

if TYPE_CHECKING:
    from pytest_loopgrid.model.recording import Recorder


class UnscriptedError(RuntimeError):
    """The script has no answer. This only stops the run; the finding is already on the timeline."""


class Model:
    """Plays a script to whichever framework asks, and logs what it was told.

    `name` sets the ids in this test's replies apart from other tests', as an app may remember them.
    """

    def __init__(self, timeline: Timeline, name: str = "") -> None:
        self.requests: list[ModelRequest] = []
        self.react = False
        """Set it to make every CrewAI model call tools in ReAct text."""
        self.conversations: dict[str | None, tuple[Message, ...]] = {}
        """What a provider of the Responses API keeps between requests, by id."""
        self.recorder: Recorder | None = None
        """Set while the app's real model answers."""
        self._timeline = timeline
        self._name = name
        self._scripts: dict[str | None, Script] = {}
        self._held: dict[str | None, tuple[Call, ...]] = {}
        self._dropped: tuple[Call, ...] = ()
        self._answered: Counter[str | None] = Counter()
        self._is_recorded = False
        self._real_keys = ExitStack()
        self._lock = RLock()

    def script(self, *turns: Turn, agent: str | None = None) -> None:
        """Replace the script. With `agent`, give that agent a script of its own."""
        if self._is_recorded:  # a test's own script comes before its recording
            self._scripts, self._is_recorded = {}, False
            self._stop_recording()
        agent = agent and agent.strip()
        self._scripts[agent] = Script(agent, tuple(turn if callable(turn) else as_reply(turn) for turn in turns))

    def replay(self, path: str | PathLike[str]) -> None:
        """Play a recorded script."""
        from pytest_loopgrid.model.recording import load

        self._stop_recording()
        self._scripts = {agent: Script(agent, tuple(turns)) for agent, turns in load(Path(path)).items()}
        self._is_recorded = True

    @contextmanager
    def recording(self, path: str | PathLike[str]) -> Iterator[None]:
        """Let the app's real model answer, with its real key, and save its turns for `replay`."""
        from pytest_loopgrid.model.recording import Recorder

        recorder = self.recorder = Recorder()
        self._scripts, self._is_recorded = {}, True
        self._real_keys.enter_context(real_keys())
        try:
            yield
        finally:
            self._stop_recording()
            recorder.save(Path(path))

    def crewai_llm(self, react: bool = False) -> Any:
        """The script as a CrewAI LLM, which calls tools natively or in ReAct text."""
        __tracebackhide__ = True
        require("crewai")
        import_module("crewai")  # first, as its interception needs the module below
        from pytest_loopgrid.model.faces.crewai_llm import ScriptedLLM

        return ScriptedLLM.playing(self, react)

    def chat_client(self) -> Any:
        """The script as a Microsoft Agent Framework chat client."""
        __tracebackhide__ = True
        require("microsoft")
        import_module("agent_framework")
        from pytest_loopgrid.model.faces.microsoft_client import ScriptedChatClient

        return ScriptedChatClient(self)

    def intercepting(self) -> AbstractContextManager[None]:
        """Make every model that the app builds play the script."""
        return faces.intercepting(self)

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
            reply = Reply() if stage.tidying.get() else self.answer(request)
            self._answered[request.agent] += 1
            place = repr((self._name, request.agent, self._answered[request.agent]))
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
        """Note that a face is about to raise this for a `model_error`."""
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
    def branch(self, clean: Sequence[ModelTurn] | None = None, twist: Twist | None = None) -> Iterator[None]:
        """Play copies of the scripts for one run of a sweep: strictly, or straying from the `clean` run's turns."""
        trunk = self._scripts, self._held, self._dropped, self.requests, self.conversations
        self._scripts = {
            agent: replace(script) if clean is None else _straying(script, clean, twist)
            for agent, script in self._scripts.items()
        }
        self._held, self.requests, self.conversations = self._held.copy(), self.requests[:], self.conversations.copy()
        heard = {agent: len(turns) for agent, turns in self.recorder.scripts.items()} if self.recorder else {}
        try:
            with real_keys() if self.recorder else nullcontext():
                yield
        finally:
            self._scripts, self._held, self._dropped, self.requests, self.conversations = trunk
            if self.recorder:  # the real model answers only the clean run; the faults play what it said
                for agent, turns in self.recorder.scripts.items():
                    self._scripts[agent] = JustRecorded(agent, tuple(turns), heard.get(agent, 0))
                self.recorder = None

    def _stop_recording(self) -> None:
        self.recorder = None
        self._real_keys.close()

    def _play(self, request: ModelRequest) -> Reply:
        script = self._scripts.get(request.agent) or self._scripts.get(None)
        try:
            turn = script.play(request) if script else None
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


def _straying(script: Script, clean: Sequence[ModelTurn], twist: Twist | None) -> StrayingScript:
    openings = {
        played.turn[1]: played.request
        for played in clean
        if played.turn and played.turn[0] == script.agent and not played.request.tool_results
    }
    return StrayingScript(script.agent, script.turns, script.position, openings, twist)
