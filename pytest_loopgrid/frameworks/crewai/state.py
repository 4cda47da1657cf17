"""CrewAI's process-wide state, for the length of one test."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from importlib import import_module
from threading import Barrier, BrokenBarrierError
from types import ModuleType
from typing import Any

from crewai import Agent
from crewai.events import CrewKickoffStartedEvent, ToolUsageErrorEvent
from crewai.events import crewai_event_bus as bus
from crewai.events.listeners.tracing import utils as tracing
from crewai.hooks.dispatch import HookAborted
from crewai.utilities.rpm_controller import RPMController
from crewai_core.telemetry import SafeOTLPSpanExporter
from opentelemetry.sdk.trace.export import SpanExportResult

from pytest_loopgrid.frameworks.crewai import callbacks, files, storage
from pytest_loopgrid.runtime import swallowed
from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.patching import patched
from pytest_loopgrid.runtime.wrapping import replaced, wrapped
from pytest_loopgrid.timeline import Timeline
from pytest_loopgrid.timeline.values import snapshot

_PATIENCE = 30.0
_dispatch, _event_bus = import_module("crewai.hooks.dispatch"), import_module("crewai.events.event_bus")
_event_context = import_module("crewai.events.event_context")
_SCOPES = (
    (_event_context, "_event_id_stack"),
    (_event_context, "_event_context_config"),
    (_event_context, "_last_event_id"),
    (_event_context, "_triggering_event_id"),
    (_event_bus, "_runtime_state_var"),
    (_event_bus, "_registered_entity_ids_var"),
    (_event_bus, "_runtime_scope_depth"),
    (_dispatch, "_scoped_hooks_var"),
    (tracing, "_tracing_enabled"),
)
_depth = 0
_state_class: list[type] = []


@contextmanager
def isolated(timeline: Timeline) -> Iterator[None]:
    global _depth
    with ExitStack() as stack:
        stack.enter_context(_scopes_restored())
        stack.enter_context(storage.task_outputs_in_memory())
        stack.enter_context(callbacks.scoped(timeline))
        stack.enter_context(_executors_dropped())
        if not _depth:
            stack.enter_context(files.restored())
            _stop_tracing(stack)
            _lift_rate_limits(stack)
            _skip_mcp_back_off(stack)
            _record_swallowed_errors(stack)
            _reuse_state_class(stack)
        _depth += 1
        try:
            yield
        finally:
            _depth -= 1
            flush()


def flush() -> None:
    while True:
        if private(bus, "_async_handlers") and private(bus, "_executor_initialized"):
            _drain(private(bus, "_sync_executor"))
        if not bus.flush(_PATIENCE):
            raise TimeoutError(f"A CrewAI event listener is still running after {_PATIENCE:.0f} seconds.")
        if all(future.done() for future in private(bus, "_pending_futures").copy()):  # listeners may emit events
            return


def _drain(pool: Any) -> None:
    """CrewAI's own flush loses track of an event's plain listeners if the event also has an async one."""
    workers = private(pool, "_max_workers")
    all_idle = Barrier(workers, timeout=_PATIENCE)
    for future in [pool.submit(all_idle.wait) for _ in range(workers)]:
        with suppress(BrokenBarrierError):
            future.result()


@contextmanager
def _scopes_restored() -> Iterator[None]:
    """A run that ends in a BaseException, such as a failed `pytest.fail`, leaves its event scopes open."""
    variables = [private(module, name) for module, name in _SCOPES]
    before = [(variable, variable.get()) for variable in variables]
    try:
        yield
    finally:
        for variable, value in before:
            if variable.get() is not value:
                variable.set(value)


@contextmanager
def _executors_dropped() -> Iterator[None]:
    """On its first run an agent copies the model hooks into its executor. An agent built at import would keep them."""
    create, agents = private(Agent, "create_agent_executor"), []

    @wraps(create)
    def create_and_note(agent: Agent, *args: Any, **kwargs: Any) -> Any:
        if agent.agent_executor is None:
            agents.append(agent)
        return create(agent, *args, **kwargs)

    try:
        with replaced(Agent, "create_agent_executor", create_and_note):
            yield
    finally:
        for agent in agents:
            agent.agent_executor = None


def _stop_tracing(stack: ExitStack) -> None:
    """`tracing=True` on a crew beats the environment, and spans from before the test may still be queued."""
    for module in _modules_that_ask_about_tracing():
        stack.enter_context(replaced(module, "should_enable_tracing", lambda *, override=None: False))
    tracing.set_tracing_enabled(False)
    stack.enter_context(replaced(SafeOTLPSpanExporter, "export", lambda self, spans: SpanExportResult.SUCCESS))


@cache
def _modules_that_ask_about_tracing() -> list[ModuleType]:
    function = private(tracing, "should_enable_tracing")
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("crewai.") and module]
    return [module for module in modules if vars(module).get("should_enable_tracing") is function]


def _lift_rate_limits(stack: ExitStack) -> None:
    """`max_rpm` spares a provider that a script does not use. It would sleep for a minute, and leave a timer behind."""
    for name in "_wait_for_next_minute", "_reset_request_count":
        stack.enter_context(replaced(RPMController, name, lambda self: None))


class _SleeplessAsyncio:
    def __getattr__(self, name: str) -> Any:
        return getattr(asyncio, name)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(0)


def _skip_mcp_back_off(stack: ExitStack) -> None:
    """The MCP client sleeps between tries on an open connection, and the clock skips no time while one is open."""
    stack.enter_context(patched(import_module("crewai.mcp.client"), "asyncio", _SleeplessAsyncio()))


def _reuse_state_class(stack: ExitStack) -> None:
    """Each new executor builds the same pydantic class for its first state, at a fifth of the cost of a whole run."""
    executor_class = Agent.model_fields["executor_class"].default
    create = getattr(executor_class, "_create_initial_state", None)
    if create is None:  # only speed depends on this name
        return

    def create_quickly(executor: Any) -> Any:
        if type(executor) is not executor_class or executor.initial_state is not None:
            return create(executor)
        if not _state_class:
            _state_class.append(type(create(executor)))
        return _state_class[0]()

    stack.enter_context(replaced(executor_class, "_create_initial_state", create_quickly))


def _record_swallowed_errors(stack: ExitStack) -> None:
    stack.enter_context(wrapped(bus, "emit", _emit))
    stack.enter_context(wrapped(_dispatch, "_invoke_hook", _invoke_hook))
    stack.enter_context(wrapped(_event_bus, "is_call_handler_safe", _call_listener))
    stack.enter_context(wrapped(bus, "_acall_handlers", _call_async_listeners))


def _emit(real: Callable[..., Any], source: Any, event: Any) -> Any:
    if isinstance(event, ToolUsageErrorEvent):
        # Some of these events carry only text, but all are sent while the exception is being handled.
        error = event.error if isinstance(event.error, BaseException) else sys.exception()
        if error:
            swallowed.record(error)
    elif isinstance(event, CrewKickoffStartedEvent) and hasattr(source, "agents"):
        callbacks.kicking_off(source)
    return real(source, event)


def _invoke_hook(real: Callable[..., Any], point: Any, hook: Callable[[Any], Any], *args: Any, **kwargs: Any) -> Any:
    def watched(context: Any) -> Any:
        try:
            return _call_hook(hook, context)
        except HookAborted as aborted:
            if aborted.source is None:
                aborted.source = hook  # CrewAI would name this wrapper
            raise
        except Exception as error:
            swallowed.record(error)
            raise

    return real(point, watched, *args, **kwargs)


def _call_hook(hook: Callable[[Any], Any], context: Any) -> Any:
    with callbacks.calling(hook) as deeds:
        if deeds is None:
            return hook(context)
        before = snapshot(getattr(context, "tool_input", None))
        deeds.append("blocked or changed the call")
        result = hook(context)
        if (result is None or result is True) and before == snapshot(getattr(context, "tool_input", None)):
            deeds.remove("blocked or changed the call")
        return result


def _call_listener(real: Callable[..., Exception | None], listener: Callable[..., Any], *args: Any) -> Exception | None:
    with callbacks.calling(listener):
        error = real(listener, *args)
        if error is not None:
            swallowed.record(error)
    return error


def _call_async_listeners(real: Callable[..., Any], source: Any, event: Any, listeners: Any, *args: Any) -> Any:
    def watched(listener: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(listener)
        async def call(*arguments: Any) -> Any:
            try:
                with callbacks.calling(listener):
                    return await listener(*arguments)
            except Exception as error:
                swallowed.record(error)
                raise

        return call

    return real(source, event, [watched(listener) for listener in listeners], *args)
