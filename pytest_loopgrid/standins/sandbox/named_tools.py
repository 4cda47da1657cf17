"""The tools that a test has replaced by name, and what the frameworks turn out to call them."""

import gc
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from pytest_loopgrid.runtime import tools
from pytest_loopgrid.runtime.mcp import session
from pytest_loopgrid.runtime.patching import once_imported
from pytest_loopgrid.standins import Branch, Context
from pytest_loopgrid.timeline import Binding
from pytest_loopgrid.timeline.calls import tool_key


class NamedTools:
    def __init__(self, context: Context) -> None:
        self._timeline, self._undo = context.timeline, context.undo
        self._bindings: dict[str, Binding] = {}
        self._matched: set[str] = set()
        self._has_seen_a_tool = False
        self._servers: dict[str, Any] = {}
        """What the stdio servers of the latest sweep have said."""
        self._sweep = ""

    def replace(self, name: str, handler: tools.Handler, binding: Binding) -> None:
        self._bindings[name] = binding
        self._undo.enter_context(tools.replaced(name, handler, self._see))

    def unmatched(self) -> list[str]:
        unused = [name for name in self._bindings if name not in self._matched]
        if unused and self._has_seen_a_tool:  # it may be the one that was meant, so no garbage may vouch for the name
            gc.collect()
        return [
            f"replace_tool({name!r}) matched no tool: check the name, or remove it if this test builds no such tool"
            for name in unused
            if not tools.exists(name)
        ]

    @contextmanager
    def intercepting(self) -> Iterator[None]:
        """A script may use the plain name of any MCP tool, replaced or not."""
        with once_imported("mcp", lambda: nullcontext(session.gate())), tools.watched(only_with_mcp=True):
            yield

    @contextmanager
    def branch(self, branch: Branch) -> Iterator[None]:
        if (sweep := branch.name.partition(":")[0]) != self._sweep:
            self._sweep, self._servers = sweep, {}
        trunk, self._bindings = self._bindings, self._bindings.copy()
        try:
            with once_imported("mcp", lambda: _started_on_demand(self._servers)):
                yield
        finally:
            self._bindings = trunk

    def _see(self, seen: str) -> None:
        self._has_seen_a_tool = True
        for name, binding in [*self._bindings.items()]:
            if tools.is_same(name, seen):
                self._matched.add(name)
                if aliases := tools.names_of(seen) - {tool_key(binding.tool), *binding.aliases}:
                    self._bindings[name] = binding = replace(binding, aliases=binding.aliases | aliases)
                    self._timeline.add(binding)


def _started_on_demand(servers: dict[str, Any]) -> AbstractContextManager[object]:
    from pytest_loopgrid.runtime.mcp import stdio  # it needs anyio, which is slow to load

    return stdio.started_on_demand(servers)
