"""Put a stand-in behind a framework's tool, which is known by its name alone.

Once a test has replaced a name, every tool of that name passes a gate, for the rest of the process.
"""

import gc
import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial, wraps
from typing import Any, Protocol

from pytest_loopgrid.runtime import work
from pytest_loopgrid.runtime.adapters import Adapter, on_every_adapter
from pytest_loopgrid.runtime.gates import Gate
from pytest_loopgrid.runtime.patching import once_imported
from pytest_loopgrid.runtime.serving import served
from pytest_loopgrid.timeline.calls import tool_key


class Handler(Protocol):
    def __call__(self, passed: dict[str, Any], defaults: dict[str, Any], parameters: Collection[str] = ()) -> object:
        """Takes the arguments that were passed, the defaults that were not, and every parameter's name if known."""


_gates: dict[str, Gate] = {}
_witnesses: list[set[str]] = []
_classes: list[type] = []


@contextmanager
def replaced(name: str, handler: Handler, names_seen: set[str]) -> Iterator[None]:
    """Within the block `handler` answers for the tool, and `names_seen` collects the name of every tool in use."""
    gate = _gates.setdefault(tool_key(name), Gate(("<tool>", f"the tool {name}", 0)))
    _witnesses.append(names_seen)
    try:
        with gate.answered_by(handler), on_every_adapter(lambda each: once_imported(each.module, partial(_gate, each))):
            yield
    finally:
        _witnesses[:] = [each for each in _witnesses if each is not names_seen]


def exists(name: str) -> bool:
    """Whether a tool of this name has been built, used or not. This reads the whole heap."""
    classes, key = tuple(_classes), tool_key(name)
    built = (each for each in gc.get_objects() if classes and issubclass(type(each), classes))
    return any(tool_key(str(getattr(each, "name", ""))) == key for each in built)


@cache
def _gate(adapter: Adapter) -> AbstractContextManager[object]:
    adapter.gate_tools()
    return nullcontext()


# The rest is for adapters.


def seen(*names: str) -> None:
    """The app has a tool by these names, and its calls would pass the gate."""
    for each in _witnesses:
        each.update(names)


def has_gate(name: str) -> bool:
    return tool_key(name) in _gates


def is_replaced(name: str) -> bool:
    """Whether a call from here would be kept from the real tool."""
    gate = _gates.get(tool_key(name))
    return gate is not None and (bool(gate.answers) or work.outlived())


def stand_in(name: str) -> Handler | None:
    """What takes this call, or None if the real tool may run. Raises for work that has outlived its test."""
    __tracebackhide__ = True
    seen(name)
    return gate.admit() if (gate := _gates.get(tool_key(name))) else None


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


def gate_attributes(base: Any, attributes: Collection[str], swap: Callable[[Any, str, Any], object]) -> None:
    """From now on, reading one of these attributes of any tool of this class gives `swap(tool, attribute, value)`.

    That covers subclasses, tools that exist already, and functions that are set on an instance. A tool has a `name`,
    and counts as seen when that is read.
    """
    read = base.__getattribute__

    def read_through_gate(tool: Any, attribute: str) -> Any:
        value = read(tool, attribute)
        if attribute == "name" and isinstance(value, str):
            seen(value)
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
