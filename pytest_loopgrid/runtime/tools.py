"""Put a stand-in behind a framework's tool, which is known by its name alone.

Once a test has replaced a name, every tool of that name passes a gate, for the rest of the process.
"""

import gc
import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, lru_cache, partial, wraps
from itertools import compress
from typing import Any, Protocol

from pytest_loopgrid.runtime import work
from pytest_loopgrid.runtime.adapters import Adapter, on_every_adapter
from pytest_loopgrid.runtime.gates import Gate
from pytest_loopgrid.runtime.patching import once_imported
from pytest_loopgrid.runtime.serving import served
from pytest_loopgrid.timeline.calls import tool_key


class Handler(Protocol):
    def __call__(
        self,
        passed: dict[str, Any],
        defaults: dict[str, Any],
        parameters: Collection[str] = (),
        no_reply: Callable[[], Exception] | None = None,
    ) -> object:
        """Takes the arguments that were passed, the defaults that were not, and every parameter's name if known.

        For a tool on a server, `no_reply` makes the error that a lost request or reply gives.
        """


_gates: dict[str, Gate] = {}
_listeners: list[Callable[[str], object]] = []
_unseen: list[str] = []
"""The replaced names that no tool has yet been seen to have."""
_classes: list[type] = []
_remote_names: dict[str, str] = {}
"""For each name under which a framework offers an MCP tool, the server's own. Both are free of spelling."""
_offered_as: ContextVar[tuple[str, ...]] = ContextVar("loopgrid_mcp_tool_being_called", default=())
_key = lru_cache(1024)(tool_key)


@contextmanager
def replaced(name: str, handler: Handler, on_seen: Callable[[str], object]) -> Iterator[None]:
    """Within the block `handler` answers for the tool, and `on_seen` hears the name of every tool in use."""
    gate = _gates.setdefault(_key(name), Gate(("<tool>", f"the tool {name}", 0)))
    _listeners.append(on_seen)
    _unseen.append(name)
    try:
        with gate.answered_by(handler), watched():
            yield
    finally:
        _listeners.remove(on_seen)
        _found(name)


def watched(*, only_with_mcp: bool = False) -> AbstractContextManager[object]:
    """A framework that is loaded by the end of the block reports its tools for good."""

    @contextmanager
    def once_whole(adapter: Adapter) -> Iterator[None]:  # a framework may import its client halfway
        with ExitStack() as stack:
            for module in adapter.mcp_clients if only_with_mcp else [adapter.module]:
                stack.enter_context(once_imported(module, partial(_gate, adapter)))
            yield

    return on_every_adapter(lambda each: once_imported(each.module, partial(once_whole, each)))


def names_of(name: str) -> set[str]:
    """Free of spelling: this name, and the server's own if a framework offers an MCP tool under it."""
    return {_key(name), _remote_names.get(_key(name), _key(name))}


def is_same(name: str, other: str) -> bool:
    """Whether these name one tool: in two spellings, or with and without the prefix of its MCP server."""
    return _key(name) in names_of(other) or _key(other) in names_of(name)


def as_offered(name: str, offered: Collection[str]) -> str:
    """The one offered name that means this tool, or else the name as it is."""
    spellings = [each for each in offered if _key(each) == _key(name)]
    prefixed = [each for each in offered if is_same(each, name)]
    return name if name in offered else spellings[0] if spellings else prefixed[0] if len(prefixed) == 1 else name


def mistyped(known: Collection[str]) -> str | None:
    """A replaced name that is none of these, and that no tool has."""
    for name in [*_unseen]:
        if not any(is_same(name, each) for each in known) and not exists(name):
            return name
        _found(name)
    return None


def _found(name: str) -> None:
    _unseen[:] = [each for each in _unseen if not is_same(each, name)]


def exists(name: str) -> bool:
    """Whether a tool of this name has been built, used or not. This reads the whole heap."""
    kinds, heap = {id(kind) for base in _classes for kind in _family(base)}, gc.get_objects()
    built = compress(heap, map(kinds.__contains__, map(id, map(type, heap))))
    return any(is_same(str(inspect.getattr_static(each, "name", "")), name) for each in built)


def _family(kind: type) -> list[type]:
    children: list[type] = type.__subclasses__(kind)
    return [kind, *(each for child in children for each in _family(child))]


@cache
def _gate(adapter: Adapter) -> AbstractContextManager[object]:
    adapter.gate_tools()
    return nullcontext()


# The rest is for adapters.


def seen(*names: str) -> None:
    """The app has a tool by these names, and its calls would pass the gate."""
    for name in names:
        if _unseen:
            _found(name)
        for listener in _listeners:
            listener(name)


def named(names: Collection[str], remote: str | None) -> None:
    """`seen`, for a tool whose own name on an MCP server is `remote`, or that is on none."""
    for key in map(_key, names):
        if remote:
            _remote_names[key] = _key(remote)
        else:
            _remote_names.pop(key, None)
    seen(*names)


def has_gate(name: str) -> bool:
    return _key(name) in _gates


def is_replaced(name: str) -> bool:
    """Whether a call from here would be kept from the real tool."""
    gate = _gates.get(_key(name))
    return gate is not None and (bool(gate.answers) or work.outlived())


def stand_in(name: str) -> Handler | None:
    """What takes this call, or None if the real tool may run. Raises for work that has outlived its test."""
    __tracebackhide__ = True
    seen(name)
    return gate.admit() if (gate := _gates.get(_key(name))) else None


def remote_stand_in(name: str) -> Handler | None:
    """`stand_in` for the name that goes to an MCP server. The test may have used any framework's name for it."""
    __tracebackhide__ = True
    names = (each for each in (*_offered_as.get(), name, *_gates) if is_same(each, name))
    return stand_in(next(filter(is_replaced, names), name))


def remote(names: tuple[str, ...], body: Any) -> Any:
    """The function of a framework's MCP tool. It runs, and says which of two servers' like-named tools is meant."""

    @contextmanager
    def calling() -> Iterator[None]:
        token = _offered_as.set(names)
        try:
            yield
        finally:
            _offered_as.reset(token)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        with calling():
            return await body(*args, **kwargs)

    return wraps(body, updated=())(acall) if inspect.iscoroutinefunction(body) else calling()(body)


def gated(name: str, body: Any, parameters: Collection[str] = (), context: Collection[str | None] = ()) -> Any:
    """A tool's function, sync or async, behind its gate.

    `parameters` are those of the tool's schema, in order. `context` names those that the framework fills in itself.
    """
    if not has_gate(name):
        return body

    def answer(handler: Handler, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        __tracebackhide__ = True
        passed, defaults = _by_name(inspect.signature(body), parameters, args, kwargs)
        for each in "self", "cls", *filter(None, context):
            passed.pop(each, None)
            defaults.pop(each, None)
        return handler(passed, defaults, parameters)

    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return answer(handler, args, kwargs) if (handler := stand_in(name)) else body(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return await (served(answer, handler, args, kwargs) if (handler := stand_in(name)) else body(*args, **kwargs))

    return wraps(body, updated=())(acall if inspect.iscoroutinefunction(body) else call)


def gate_attributes(
    base: Any,
    attributes: Collection[str],
    swap: Callable[[Any, str, Any], object],
    on_name: Callable[[Any, str], object] = lambda tool, name: seen(name),
) -> None:
    """From now on, reading one of these attributes of any tool of this class gives `swap(tool, attribute, value)`.

    That covers subclasses, tools that exist already, and functions that are set on an instance. A tool has a `name`,
    and counts as seen when that is read, unless `on_name` says more.
    """
    read = base.__getattribute__

    def read_through_gate(tool: Any, attribute: str) -> Any:
        value = read(tool, attribute)
        if attribute == "name" and isinstance(value, str):
            on_name(tool, value)
        return swap(tool, attribute, value) if attribute in attributes else value

    base.__getattribute__ = read_through_gate
    _classes.append(base)


def _by_name(
    signature: inspect.Signature, parameters: Collection[str], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    passed: dict[str, Any] = {}
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        kind = signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_POSITIONAL:
            free = [each for each in parameters if each not in passed and each not in kwargs]
            passed |= dict(zip(free, value, strict=False)) if len(value) <= len(free) else {name: [*value]}
        else:
            passed |= value if kind is inspect.Parameter.VAR_KEYWORD else {name: value}
    unused = (each for each in signature.parameters.values() if each.name not in passed)
    return passed, {each.name: each.default for each in unused if each.default is not each.empty}
