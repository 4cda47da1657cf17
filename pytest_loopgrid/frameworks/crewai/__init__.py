"""CrewAI."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from pytest_loopgrid.frameworks.crewai import bridge_guards, governed, home, lifetimes, published_bridge
from pytest_loopgrid.runtime.adapters import Adapter
from pytest_loopgrid.runtime.deprecations import ignored
from pytest_loopgrid.runtime.libraries import is_at_least, require_at_least
from pytest_loopgrid.runtime.patching import once_imported

if TYPE_CHECKING:
    from pytest_loopgrid.timeline import Timeline


class CrewAI(Adapter):
    title = "CrewAI"
    module = "crewai"
    packages = ("crewai", "crewai_*", "loopgrid_crewai", "chromadb", "instructor", "litellm")
    environment: ClassVar[Mapping[str, str]] = {
        "CREWAI_DISABLE_TELEMETRY": "true",
        "CREWAI_TRACING_ENABLED": "false",
        "CREWAI_DISABLE_VERSION_CHECK": "true",
        "CREWAI_TESTING": "true",  # no first-run prompt about traces
        "ANONYMIZED_TELEMETRY": "False",  # Chroma
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # else LiteLLM downloads a price list at import
    }
    mcp_clients = "mcp", "crewai.mcp.session"
    folder_variables = ("CREWAI_STORAGE_DIR",)

    def prepared(self) -> AbstractContextManager[object]:
        return home.contained()

    def quiet(self) -> AbstractContextManager[object]:
        return once_imported("crewai_core", _own_warnings_ignored)  # among the first things that CrewAI imports

    def keyless(self) -> AbstractContextManager[object]:
        return once_imported(
            "crewai",
            lambda: _part("model.providers").buildable() if is_at_least("crewai", home.OLDEST) else nullcontext(),
        )

    @contextmanager
    def isolated(self, timeline: "Timeline") -> Iterator[None]:
        with (
            home.contained(),
            once_imported("crewai", lambda: _part("state").isolated(timeline)),
            once_imported(bridge_guards.BRIDGE, bridge_guards.scoped),
            once_imported(published_bridge.MODULE, published_bridge.scoped),
        ):
            yield

    def scripted(self) -> AbstractContextManager[object]:
        return once_imported("crewai", lambda: _part("model.providers").intercepted())

    def governed(self, governance: Any) -> AbstractContextManager[object]:
        return governed.intercepted(governance)

    def gate_tools(self) -> None:
        _part("tools").gate()

    def flush(self) -> None:
        if state := sys.modules.get(f"{__name__}.state"):
            state.flush()

    def crash(self) -> None:
        if callbacks := sys.modules.get(f"{__name__}.callbacks"):
            callbacks.crash()

    def tool_functions(self, target: object) -> list[object] | None:
        if callable(getattr(target, "func", None)):  # its `_run` only passes the call on
            return None
        owner = target if isinstance(target, type) else type(target)
        methods = (getattr(owner, name, None) for name in ("_run", "_arun"))
        return [each for each in methods if callable(each) and not each.__module__.startswith("crewai.")] or None

    def asked_about(self, shown: Any) -> tuple[str, Mapping[str, Any]] | None:
        is_hook_context = hasattr(shown, "tool_input") and hasattr(shown, "tool_name")
        return (shown.tool_name, shown.tool_input) if is_hook_context else None

    def typed_answer(self, asker: str, approved: bool) -> str | None:
        if asker.startswith("crewai.flow."):  # an empty line would choose the flow's default outcome
            return "approved" if approved else "rejected"
        if asker.startswith("crewai."):  # `human_input=True` takes an empty line as consent, and all else as feedback
            return "" if approved else "Rejected."
        return None

    def hint(self, code: str, swallowed: BaseException) -> str | None:
        from pytest_loopgrid.runtime import errors  # not needed to prepare a session, which must stay cheap

        if errors.catcher(swallowed) != self.title:
            return None
        if errors.passed_through(swallowed, "crewai.hooks"):
            if code in ("unauthorized-effect", "wrong-arguments"):
                return "CrewAI runs the tool when a before-tool hook raises: catch the exception and return False."
        elif code == "duplicate-effect" and errors.passed_through(swallowed, "crewai.tools.tool_usage"):
            return "In ReAct mode CrewAI reruns a tool that raises: pass the provider an idempotency key."
        return None

    def note(self) -> str | None:
        return lifetimes.note()

    def model(self, player: Any, **options: Any) -> Any:
        return _part("model.llm").ScriptedLLM.playing(player, **options)

    def tool(self, function: Callable[..., Any], **options: Any) -> Any:
        return import_module("crewai.tools").tool(function.__name__, **options)(function)

    @contextmanager
    def gated(self, allows: Callable[[str, object], bool]) -> Iterator[None]:
        def gate(context: Any) -> bool:
            return allows(context.tool_name, context)

        hooks = import_module("crewai.hooks")
        hooks.register_before_tool_call_hook(gate)
        try:
            yield
        finally:
            hooks.unregister_before_tool_call_hook(gate)


def _part(name: str) -> Any:
    require_at_least("crewai", home.OLDEST)
    import_module("crewai")  # first, as its interception needs these modules whole
    return import_module(f"{__name__}.{name}")


@contextmanager
def _own_warnings_ignored() -> Iterator[None]:
    with (
        ignored(DeprecationWarning, module=r"crewai(_core)?(\.|$)"),
        ignored(ImportWarning, message=r"Cannot set an attribute on 'crewai\."),
    ):
        yield


ADAPTER = CrewAI()
