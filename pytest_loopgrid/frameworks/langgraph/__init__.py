"""LangGraph, and LangChain's agents and tools."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from pytest_loopgrid.runtime.adapters import Adapter
from pytest_loopgrid.runtime.patching import once_imported

if TYPE_CHECKING:
    from pytest_loopgrid.timeline import Timeline


class LangGraph(Adapter):
    title = "LangGraph"
    module = "langchain_core"  # its tools also run with no graph
    packages = (
        "langgraph",
        "langgraph_sdk",
        "langchain",
        "langchain_core",
        "langchain_openai",
        "langchain_anthropic",
        "langsmith",
    )
    # The first outranks LangSmith's other variables. LangChain refuses to run if the second is on without it.
    environment: ClassVar[Mapping[str, str]] = {"LANGSMITH_TRACING_V2": "false", "LANGCHAIN_TRACING": "false"}

    def isolated(self, timeline: "Timeline") -> AbstractContextManager[object]:
        return once_imported(self.module, lambda: _part("state").isolated())

    def gate_tools(self) -> None:
        _part("tools").gate()

    def tool_functions(self, target: object) -> list[object] | None:
        kind = target if isinstance(target, type) else type(target)
        if not any(base.__module__ == "langchain_core.tools.base" for base in kind.__mro__):
            return None
        given = [getattr(target, name, None) for name in ("func", "coroutine")]
        methods = [getattr(kind, name, None) for name in ("_run", "_arun")]
        own = [each for each in methods if each and not each.__module__.startswith("langchain_core.")]
        return [*filter(None, given), *own]


def _part(name: str) -> Any:
    return import_module(f"{__name__}.{name}")


ADAPTER = LangGraph()
