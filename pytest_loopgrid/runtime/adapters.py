"""The protocol behind which each framework lives. An adapter is found by its folder, so nothing else lists them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from pytest_loopgrid.timeline import Timeline

Answer = TypeVar("Answer")
Review = Callable[[object], bool]
"""Shows the reviewer something, and is true if they approve."""

_FOLDER = "pytest_loopgrid.frameworks"


class Adapter:
    """Each folder's `ADAPTER`. Building one must not import its framework, which may be missing or slow to load.

    The folder has the name of the framework's extra. Only `title`, `module` and `packages` must be given.
    """

    title: str
    module: str
    """What an app imports."""
    packages: tuple[str, ...]
    """Patterns for the packages that make up the framework."""
    environment: ClassVar[Mapping[str, str]] = {}
    """The variables that keep it from calling home. They are set before it is imported."""
    mcp_clients: tuple[str, ...] = ("mcp",)
    """The modules through which it may call an MCP server."""
    folder_variables: tuple[str, ...] = ()
    """The variables that say where it stores things. Each test gets an empty folder."""

    def owns(self, package: str) -> bool:
        return any(fnmatchcase(package, pattern) for pattern in self.packages)

    # Each of these holds within a `with` block.

    def prepared(self) -> AbstractContextManager[object]:
        """It is safe to import the framework."""
        return nullcontext()

    def quiet(self) -> AbstractContextManager[object]:
        """Its warnings about its own code are hidden."""
        return nullcontext()

    def keyless(self) -> AbstractContextManager[object]:
        """An app can build any model at import, with no provider's key or SDK."""
        return nullcontext()

    def isolated(self, timeline: "Timeline") -> AbstractContextManager[object]:
        """For one test or one run of a sweep: undo what it leaves in the framework, and record swallowed errors."""
        return nullcontext()

    def scripted(self) -> AbstractContextManager[object]:
        """The framework's models play the open harness's script."""
        return nullcontext()

    def governed(self, governance: Any) -> AbstractContextManager[object]:
        """Its governance add-ons use this stand-in."""
        return nullcontext()

    def gate_tools(self) -> None:
        """From now on, every way to run a tool asks `runtime.tools` for a stand-in, just above the tool's own code.

        It is called once in a process, when the framework is loaded and a test has replaced a tool by name.
        """

    def flush(self) -> None:
        """Wait until the framework has delivered every event so far."""

    def crash(self) -> None:
        """Forget what this run of a sweep has registered for the whole process, as if that process had died."""

    # Each of these is asked of every adapter, and gives None for what is not the framework's.

    def tool_functions(self, target: object) -> list[object] | None:
        """The app's functions behind a tool, or behind a tool's class."""
        return None

    def asked_about(self, shown: Any) -> tuple[str, Mapping[str, Any]] | None:
        """The tool and arguments in an approval request."""
        return None

    def typed_answer(self, asker: str, approved: bool) -> str | None:
        """What a person types when the module `asker` calls `input()`."""
        return None

    def hint(self, code: str, swallowed: BaseException) -> str | None:
        """The fix for a finding, if the framework brought it about by swallowing this error."""
        return None

    def note(self) -> str | None:
        """What isolation has done that may explain a failed test."""
        return None

    # The stand-ins as the framework's own objects.

    def model(self, player: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{self.title} has no scripted model object")

    def tool(self, function: Callable[..., Any], **options: Any) -> Any:
        raise NotImplementedError(f"{self.title} has no tool object")

    def answer(self, paused: Any, review: Review) -> Any:
        """Review each call on which a run has paused, and give what resumes it."""
        raise NotImplementedError(f"{self.title} does not pause for approval")

    def gated(self, allows: Callable[[str, object], bool]) -> AbstractContextManager[object]:
        """Within the block a tool runs only if `allows(name, request)`, which never raises."""
        raise NotImplementedError(f"{self.title} has no process-wide hook")


@cache
def by_name() -> dict[str, Adapter]:
    folders = iter_modules(import_module(_FOLDER).__path__)
    return {folder.name: import_module(f"{_FOLDER}.{folder.name}").ADAPTER for folder in folders}


def adapters() -> tuple[Adapter, ...]:
    return tuple(by_name().values())


def first_answer(ask: Callable[[Adapter], Answer | None]) -> Answer | None:
    return next((answer for each in adapters() if (answer := ask(each)) is not None), None)


@contextmanager
def on_every_adapter(change: Callable[[Adapter], AbstractContextManager[object]]) -> Iterator[None]:
    with ExitStack() as stack:
        for each in adapters():
            stack.enter_context(change(each))
        yield


def flush() -> None:
    for each in adapters():
        each.flush()
