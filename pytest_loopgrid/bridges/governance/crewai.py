"""Follow a governed kickoff through CrewAI's hooks: give the model its inheritance, and notice a crash."""

import asyncio
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from crewai import Crew
from crewai.hooks.dispatch import InterceptionPoint, get_hooks, register

from pytest_loopgrid.bridges.governance import files, reports, runs


@dataclass(eq=False)
class _Kickoff:
    run: runs.CrewRun | None
    inputs: dict[str, Any]
    inherited: str
    frame: FrameType | None
    """The frame of `Crew.kickoff` or `akickoff`. None while the hook was called by hand, ahead of the kickoff."""
    thread: threading.Thread | None = None
    crew: Any = None
    is_taken: bool = False
    earlier_outputs: list[Any] = field(default_factory=list)


_announced: ContextVar[_Kickoff | None] = ContextVar("governed_kickoff", default=None)
_running: dict[int, _Kickoff] = {}
"""By the id of the crew."""
_registering = threading.Lock()


def follow(run: runs.CrewRun | None, inputs: dict[str, Any], inherited: str) -> None:
    """Announce that the next kickoff in this context is a governed one."""
    with _registering:
        for point, hook in _HOOKS.items():
            if hook not in get_hooks(point):
                register(point, hook)
    _announced.set(_Kickoff(run, dict(inputs), inherited, _kickoff_frame()))


def report_interrupted_runs() -> None:
    """CrewAI tells nobody when a KeyboardInterrupt or SystemExit ends a kickoff.

    It is over if its thread is, or if its thread is this one and has left it.
    """
    for kickoff in list(_running.values()):
        if kickoff.thread is threading.current_thread():
            is_over = all(frame is not kickoff.frame for frame, _ in traceback.walk_stack(sys._getframe()))
        else:
            is_over = kickoff.thread is not None and not kickoff.thread.is_alive()
        if is_over:
            _end(kickoff, "it was interrupted")


def _on_input(context: Any) -> None:
    kickoff, crew = _take_announced(context), context.crew
    if kickoff is None:
        return
    kickoff.crew, kickoff.frame = crew, _kickoff_frame()
    kickoff.earlier_outputs = [task.output for task in crew.tasks]
    if kickoff.run:
        kickoff.run.is_followed = True
    if kickoff.frame and kickoff.frame.f_code.co_name == "kickoff":
        kickoff.thread = threading.current_thread()
    elif kickoff.frame and (task := asyncio.current_task()):
        task.add_done_callback(lambda _: _end(kickoff, "it was cancelled"))
    _running[id(crew)] = kickoff

    _supply_placeholder(crew, context.payload, kickoff.inherited)
    # An agent that has run before keeps the model hooks of that time.
    for agent in [*crew.agents, crew.manager_agent, *(task.agent for task in crew.tasks)]:
        hooks = getattr(getattr(agent, "agent_executor", None), "before_llm_call_hooks", None)
        if hooks is not None and _before_model not in hooks:
            hooks.append(_before_model)


def _take_announced(context: Any) -> _Kickoff | None:
    kickoff = _announced.get()
    if kickoff is None or context.crew is None or kickoff.is_taken or (kickoff.run and not kickoff.run.is_open):
        return None
    inside = kickoff.frame is not None and kickoff.frame.f_locals.get("self") is context.crew
    if not inside and context.payload != kickoff.inputs:  # a hook called by hand governs the crew that gets its inputs
        return None
    kickoff.is_taken = True  # also for copies of this context
    _announced.set(None)
    return kickoff


def _supply_placeholder(crew: Any, inputs: dict[str, Any] | None, inherited: str) -> None:
    if inputs is None:
        return
    templates = [getattr(part, name, None) for part in (*crew.tasks, *crew.agents) for name in _ORIGINAL_TEMPLATES]
    placeholder = f"{{{reports.INPUT}}}"
    if reports.INPUT in crew.fetch_inputs() or any(placeholder in template for template in templates if template):
        inputs.setdefault(reports.INPUT, "")
    elif inputs == {reports.INPUT: inherited}:
        inputs.clear()  # any input at all makes CrewAI read the braces in a task as placeholders


def _before_model(context: Any) -> None:
    kickoff = _running.get(id(context.crew))
    if kickoff is None or not kickoff.inherited:
        return
    messages = context.messages
    if not any(reports.HEADING in str(message.get("content")) for message in messages):
        # Earlier runs' output is not the app's own word, so it goes in the user's turn and not the system's.
        first = next((at for at, message in enumerate(messages) if message["role"] != "system"), len(messages))
        messages.insert(first, {"role": "user", "content": kickoff.inherited})


def _on_end(context: Any) -> None:
    kickoff = _running.get(id(context.crew)) or _take_announced(context)  # the latter if a later hook raised
    if kickoff is None:
        return
    if context.status == "failed":
        _end(kickoff, _cause(context.error))
        return
    if kickoff.run and kickoff.run.is_open and context.crew.after_kickoff_callbacks:
        _watch_after_hooks(context.crew, kickoff.run, context.output.tasks_output)
    _end(kickoff, None)


def _watch_after_hooks(crew: Any, run: runs.CrewRun, finished: list[Any]) -> None:
    """CrewAI calls them next, and no hook hears if one raises before ours has written the report."""
    hooks = crew.after_kickoff_callbacks

    def call_each(result: Any) -> Any:
        crew.after_kickoff_callbacks = hooks
        try:
            for hook in hooks:
                result = hook(result)
        except BaseException as error:
            if not run.is_reported:
                reports.add(run.store, run.crew, reports.of_crash(_cause(error), finished))
            raise
        return result

    crew.after_kickoff_callbacks = _CalledAs(call_each, hooks)


class _CalledAs(list[Any]):
    """Hooks that a loop sees as one function. A checkpoint that is saved meanwhile still sees each of them."""

    def __init__(self, function: Callable[[Any], Any], hooks: list[Any]) -> None:
        super().__init__(hooks)
        self._function = function

    def __iter__(self) -> Iterator[Any]:
        yield self._function


def _cause(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _end(kickoff: _Kickoff, crash: str | None) -> None:
    crew, kickoff.crew, kickoff.frame = kickoff.crew, None, None
    if _running.get(id(crew)) is kickoff:
        _running.pop(id(crew), None)
    if kickoff.run is None or not kickoff.run.is_open:
        return
    outputs = zip((task.output for task in crew.tasks), kickoff.earlier_outputs, strict=False) if crew else ()
    finished = [output for output, earlier in outputs if output is not None and output is not earlier]
    with files.advisory("unregister", kickoff.run.crew):
        kickoff.run.release(reports.of_crash(crash, finished) if crash else None)


def _kickoff_frame() -> FrameType | None:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name in ("kickoff", "akickoff") and isinstance(frame.f_locals.get("self"), Crew):
            return frame
    return None


# Once a crew has run, its texts are filled in and CrewAI keeps their templates under these names.
_ORIGINAL_TEMPLATES = tuple(
    f"_original_{name}" for name in ("description", "expected_output", "role", "goal", "backstory")
)
_HOOKS = {
    InterceptionPoint.INPUT: _on_input,
    InterceptionPoint.PRE_MODEL_CALL: _before_model,
    InterceptionPoint.EXECUTION_END: _on_end,
}
