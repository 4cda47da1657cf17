"""The CrewAI bridge."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NoReturn
from weakref import WeakKeyDictionary

from crewai.events import LLMCallCompletedEvent, ToolUsageStartedEvent
from crewai.events.stream_context import add_stream_sink, reset_stream_sinks

from pytest_loopgrid.bridges import checked, crewai_tools
from pytest_loopgrid.bridges.bridge import Bridge, async_form
from pytest_loopgrid.bridges.errors import outside_any_decision
from pytest_loopgrid.bridges.mandate import Mandate
from pytest_loopgrid.bridges.payloads import plain
from pytest_loopgrid.bridges.scope import DecisionScope, running
from pytest_loopgrid.timeline.calls import tool_key

__all__ = ["LoopGridCrewAI"]

GUARDED: WeakKeyDictionary["LoopGridCrewAI", frozenset[str]] = WeakKeyDictionary()
"""For each live bridge, the tools that it refuses outside any decision. It is process-wide, as CrewAI's hooks are."""
ON_INSTALL: list[Callable[["LoopGridCrewAI"], object]] = []
"""Each is told when a bridge puts its guards in place."""

_log = logging.getLogger("pytest_loopgrid.bridges")


class LoopGridCrewAI(Bridge):
    """Gates and records the crews that run within `decision_context`, and refuses their actions outside it."""

    _framework = "crewai"
    _default_agent_id = "crewai-agent"
    _scopes = crewai_tools.scopes
    guarded_tools: frozenset[str] = frozenset()
    """The tools that `install` was asked to guard."""
    _stray: tuple[str, set[str]] | None = None
    """The tool last refused outside any decision, and the decisions for which that call may have been meant."""
    _shut_down = False

    def install(self, *, guarded_tools: Collection[str] = ()) -> None:
        """Put the gate in place, and refuse `guarded_tools` outside any decision from now on.

        Opening a decision does the same for its tool, so an app that forgets this call is still guarded.
        """
        self._guard(declared=checked.names("guarded_tools", guarded_tools))

    def guard_only(self, tools: frozenset[str]) -> None:
        """Refuse only these tools outside decisions, until the bridge is next used."""
        self._stray = None
        if tools:
            GUARDED[self] = tools
        else:
            GUARDED.pop(self, None)

    def _guard(self, declared: Collection[str] = (), proposed: Collection[str] = ()) -> None:
        if self._shut_down:
            raise RuntimeError("this bridge has been shut down")
        with self._lock:
            _tools.install()
            self.guarded_tools |= set(map(tool_key, declared))
            if self.require_scope:
                GUARDED[self] = self.guarded_tools.union(GUARDED.get(self, ()), map(tool_key, proposed))
        for observer in ON_INSTALL:
            observer(self)

    def shutdown(self) -> None:
        """Deliver what waits, and stop refusing tools outside decisions."""
        self._shut_down = True
        GUARDED.pop(self, None)
        self.flush()

    ashutdown = async_form(shutdown)

    def assert_healthy(self, decision_id: str | None = None) -> None:
        """Also raises, once, if the action never ran because its tool was called outside the decision."""
        super().assert_healthy(decision_id)
        if self._stray:
            (tool, suspects), meant = self._stray, self._meant(decision_id)
            if any(gate.id in suspects for gate in meant) and not any(gate.ran for gate in meant):
                suspects.difference_update(gate.id for gate in meant)
                raise outside_any_decision(tool)

    def _refuse_stray(self, tool: str) -> NoReturn:
        self._stray = tool, {gate.id for gate in list(self._gates.values()) if gate.proposes(tool)}
        error = outside_any_decision(tool)
        _log.warning("%s", error)  # CrewAI swallows the exception, and no decision can record it
        raise error

    def _expect(self, mandate: Mandate) -> None:
        self._guard(proposed=mandate.tools)

    @contextmanager
    def _observing(self, scope: DecisionScope) -> Iterator[None]:
        self.install()
        # A sink is called in the emitting thread. The bus's handlers run in a pool, in no fixed order.
        token = add_stream_sink(partial(_observe, scope))
        try:
            yield
        finally:
            with suppress(ValueError):  # a notebook may leave the block in another context, which has no sink
                reset_stream_sinks(token)


def _observe(scope: DecisionScope, source: object, event: object) -> None:
    if isinstance(event, LLMCallCompletedEvent) and crewai_tools.scopes.get() is scope:
        scope.gate.evidence.model_completed(event.model, _without_ids(event.response), event.usage, event.finish_reason)
        scope.gate.evidence.outbox.deliver_soon()
    elif isinstance(event, ToolUsageStartedEvent) and (admitted := running.get()):
        admitted.in_charge = False


def _without_ids(response: object) -> object:
    """A provider gives each tool call a random id."""
    if not isinstance(response, list):
        return response
    return [
        {key: value for key, value in part.items() if key not in ("id", "call_id", "toolUseId", "index")}
        if isinstance(part, dict)
        else part
        for part in plain(response)
    ]


def _refuse_if_guarded(tool: str) -> None:
    for reference in GUARDED.keyrefs():
        if (bridge := reference()) and tool_key(tool) in GUARDED.get(bridge, ()):
            bridge._refuse_stray(tool)


_tools = crewai_tools.ToolWrappers(_refuse_if_guarded)
