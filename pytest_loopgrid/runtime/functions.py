"""Put a stand-in behind one of the app's own functions.

The function object stays and only its code changes, so every reference to it is covered: `from x import f`, bound
methods, partials, and framework tools that wrapped it long ago. Its decorators still run, since they are the app's.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType
from typing import Any

from pytest_loopgrid.runtime import first_import, forwarding, gates
from pytest_loopgrid.runtime.adapters import first_answer
from pytest_loopgrid.runtime.patching import patched

Handler = Callable[[dict[str, Any], dict[str, Any]], object]
"""Takes the arguments that were passed and the defaults that were not, by name and without `self`."""


class Target:
    """The Python functions behind a dotted name, a function, a method or a framework tool."""

    def __init__(self, target: object) -> None:
        self.name = target if isinstance(target, str) else getattr(target, "__qualname__", type(target).__name__)
        self.functions = [self._checked(found) for found in _functions(self._resolved(target))]

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return _without_self(dict(inspect.signature(self.functions[0]).parameters))

    @contextmanager
    def replaced_by(self, handler: Handler) -> Iterator[None]:
        with ExitStack() as stack:
            for function in self.functions:
                stack.enter_context(_redirected(function, handler))
            yield

    def _resolved(self, target: object) -> object:
        try:
            return first_import.resolve(target, _functions) if isinstance(target, str) else target
        except (AttributeError, ImportError, ValueError) as error:
            raise LookupError(f"cannot replace {self.name}: {error}") from error

    def _checked(self, function: object) -> FunctionType:
        if not isinstance(function, FunctionType):
            problem = f"it is a {type(function).__name__}, not a function or method written in Python"
        elif inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            problem = "it is a generator, so a call is not an effect"
        elif _hides_names(function):
            problem = "it takes *args, which have no names to audit (does a decorator lack functools.wraps?)"
        else:
            return function
        raise TypeError(f"cannot replace {self.name} safely: {problem}. Name the function that has the effect.")


def _functions(target: Any) -> list[object]:
    if hasattr(target, "__func__"):
        return _functions(target.__func__)
    if own := first_answer(lambda adapter: adapter.tool_functions(target)):
        return [function for method in own for function in _functions(method)]
    if callable(getattr(target, "func", None)):  # a partial, or a framework's @tool
        return _functions(target.func)
    if hasattr(target, "__wrapped__"):
        return _functions(target.__wrapped__)
    return [target]


def _hides_names(function: FunctionType) -> bool:
    kinds = {parameter.kind for parameter in _without_self(dict(inspect.signature(function).parameters)).values()}
    return inspect.Parameter.VAR_POSITIONAL in kinds and inspect.Parameter.POSITIONAL_OR_KEYWORD not in kinds


def _without_self(named: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in named.items() if name not in ("self", "cls")}


@contextmanager
def _redirected(function: FunctionType, handler: Handler) -> Iterator[None]:
    """Its copies, such as those of a reloaded module, are answered too, unless they have a handler of their own."""
    signature, gate = inspect.signature(function), gates.install(function)
    before = function.__code__
    # Only `*args, **kwargs` tells a default from an argument. Frameworks build a tool's schema from `__signature__`.
    with gate.answered_by(_Answer(signature, handler, copies=True)), patched(function, "__signature__", signature):
        function.__code__ = forwarding.of_any_arguments(
            before, gates.Forwarded(gate, before, _Answer(signature, handler))
        )
        try:
            yield
        finally:
            function.__code__ = before


@dataclass(frozen=True, eq=False)
class _Answer:
    signature: inspect.Signature
    handler: Handler
    copies: bool = False
    """A copy fills in its defaults before it passes the call on."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> object:
        parameters = self.signature.parameters
        passed: dict[str, Any] = {}
        for name, value in self.signature.bind(*args, **kwargs).arguments.items():
            if not (self.copies and value is parameters[name].default):
                passed |= value if parameters[name].kind is inspect.Parameter.VAR_KEYWORD else {name: value}
        unused = (each for each in parameters.values() if each.name not in passed)
        return self.handler(
            _without_self(passed), {each.name: each.default for each in unused if each.default is not each.empty}
        )
