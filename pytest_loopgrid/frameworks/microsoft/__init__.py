"""Microsoft Agent Framework."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from pytest_loopgrid.runtime.adapters import Adapter, Review
from pytest_loopgrid.runtime.deprecations import ignored
from pytest_loopgrid.runtime.patching import once_imported

if TYPE_CHECKING:
    from pytest_loopgrid.timeline import Timeline


class Microsoft(Adapter):
    title = "Agent Framework"
    module = "agent_framework"
    packages = ("agent_framework", "agent_framework_*", "loopgrid_microsoft_agent")
    # Unset, it makes Agent Framework search for Azure's SDK each time it builds a client.
    environment: ClassVar[Mapping[str, str]] = {"FOUNDRY_HOSTING_ENVIRONMENT": ""}

    def quiet(self) -> AbstractContextManager[object]:
        return once_imported(self.module, lambda: ignored(DeprecationWarning, module=r"agent_framework(\.|$)"))

    def isolated(self, timeline: "Timeline") -> AbstractContextManager[object]:
        return once_imported(self.module, lambda: _part("state").isolated())

    def scripted(self) -> AbstractContextManager[object]:
        return once_imported(self.module, lambda: _part("model.providers").intercepted())

    def gate_tools(self) -> None:
        _part("tools").gate()

    def asked_about(self, shown: Any) -> tuple[str, Mapping[str, Any]] | None:
        request = getattr(shown, "function_call", None)
        return (request.name, request.parse_arguments() or {}) if request else None

    def model(self, player: Any, **options: Any) -> Any:
        return _part("model.client").ScriptedChatClient(player, **options)

    def tool(self, function: Callable[..., Any], **options: Any) -> Any:
        return import_module(self.module).tool(function, **options)

    def answer(self, paused: Any, review: Review) -> Any:
        if not (requests := paused.user_input_requests):
            raise ValueError("the run has not paused for approval, so there is nothing to review")
        answers = [request.to_function_approval_response(approved=review(request)) for request in requests]
        return import_module(self.module).Message(role="user", contents=answers)


def _part(name: str) -> Any:
    import_module("agent_framework")  # first, as its interception needs these modules whole
    return import_module(f"{__name__}.{name}")


ADAPTER = Microsoft()
