"""Put a stand-in behind one of the app's own functions.

The function object stays and only its code changes, so every reference to it is covered: `from x import f`, bound
methods, partials, and framework tools that wrapped it long ago. Its decorators still run, since they are the app's.
"""

import inspect
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from pytest_loopgrid.runtime.patching import patched

Handler = Callable[[dict[str, Any], dict[str, Any]], object]
"""Takes the arguments that were passed and the defaults that were not, by name and without `self`."""

_PLACEHOLDER = "the handler"


class Target:
    """The Python functions behind a dotted name, a function, a method or a framework tool."""

    def __init__(self, target: object) -> None:
        self.name = target if isinstance(target, str) else getattr(target, "__qualname__", type(target).__name__)
        self.functions = [self._checked(found) for found in _functions(self._resolved(target))]

    @property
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
            return pkgutil.resolve_name(target) if isinstance(target, str) else target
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
    if callable(getattr(target, "func", None)):  # a partial, or either framework's @tool
        return _functions(target.func)
    if hasattr(target, "__wrapped__"):
        return _functions(target.__wrapped__)
    owner = target if isinstance(target, type) else type(target)
    own = [method for name in ("_run", "_arun") if _is_apps(method := getattr(owner, name, None))]  # a CrewAI tool
    return [function for method in own for function in _functions(method)] or [target]


def _is_apps(method: object) -> bool:
    return callable(method) and not method.__module__.startswith("crewai.")


def _hides_names(function: FunctionType) -> bool:
    kinds = {parameter.kind for parameter in _without_self(dict(inspect.signature(function).parameters)).values()}
    return inspect.Parameter.VAR_POSITIONAL in kinds and inspect.Parameter.POSITIONAL_OR_KEYWORD not in kinds


def _without_self(named: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in named.items() if name not in ("self", "cls")}


@contextmanager
def _redirected(function: FunctionType, handler: Handler) -> Iterator[None]:
    signature, real = inspect.signature(function), function.__code__

    def receive(*args: Any, **kwargs: Any) -> object:
        passed: dict[str, Any] = {}
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            passed |= value if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD else {name: value}
        unused = (each for each in signature.parameters.values() if each.name not in passed)
        return handler(
            _without_self(passed), {each.name: each.default for each in unused if each.default is not each.empty}
        )

    code = _forwarder(len(real.co_freevars), inspect.iscoroutinefunction(function))
    constants = tuple(receive if constant == _PLACEHOLDER else constant for constant in code.co_consts)
    # Frameworks build a tool's schema from the signature, which must stay the real one.
    with patched(function, "__signature__", signature):
        function.__code__ = code.replace(co_consts=constants, co_name=real.co_name)
        try:
            yield
        finally:
            function.__code__ = real


@cache
def _forwarder(cells: int, is_async: bool) -> CodeType:
    """Code that passes a call on. Python only accepts it if it has as many closure cells as the code it replaces."""
    names = ", ".join(f"cell{number}" for number in range(cells))
    source = f"""
def outer({names}):
    {"async " if is_async else ""}def forward(*args, **kwargs):
        {f"nonlocal {names}" if cells else ""}
        handler = {_PLACEHOLDER!r}
        return handler(*args, **kwargs)
    return forward
"""
    scope: dict[str, Any] = {}
    exec(compile(source, "<loopgrid stand-in>", "exec"), scope)
    code: CodeType = scope["outer"](*[None] * cells).__code__
    return code
