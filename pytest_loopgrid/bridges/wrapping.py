"""Putting the gate into a framework's classes, for good. Outside any decision the wrappers only pass the call on."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

Method = Callable[..., Any]
Wrap = Callable[[Method], Method]

_hooked: set[type] = set()


def wrap_once(owner: type, name: str, wrap: Wrap) -> None:
    method = next((vars(kind)[name] for kind in owner.__mro__ if name in vars(kind)), None)
    if inspect.isfunction(method) and getattr(method, "loopgrid_gate", None) is not method:
        wrapper: Any = wrap(method)
        wrapper.loopgrid_gate = wrapper
        setattr(owner, name, wrapper)


def wrap_overrides(base: type, wrappers: Mapping[str, Wrap]) -> None:
    """Wrap these methods wherever a subclass has its own, also in the subclasses that are yet to be defined."""

    def wrap_in(kind: type) -> None:
        for name, wrap in wrappers.items():
            if getattr(kind, name) is not getattr(base, name):
                wrap_once(kind, name, wrap)

    def init_subclass(kind: type, /, **options: Any) -> None:
        if own:
            own.__func__(kind, **options)
        else:
            super(base, kind).__init_subclass__(**options)  # type: ignore[arg-type]
        wrap_in(kind)

    if base not in _hooked:
        _hooked.add(base)
        own = vars(base).get("__init_subclass__")
        base.__init_subclass__ = classmethod(init_subclass)  # type: ignore[assignment,method-assign]
    for kind in _descendants(base):  # each time, since another library may have put back a method that it had patched
        wrap_in(kind)


def _descendants(kind: type) -> Iterator[type]:
    children: list[type] = kind.__subclasses__()
    for child in children:
        yield child
        yield from _descendants(child)


def like(method: Method, wrapper: Method) -> Method:
    """The wrapper with the method's name and signature, and `async` if the method is."""

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        return await wrapper(*args, **kwargs)

    return wraps(method)(awaiting if inspect.iscoroutinefunction(method) else wrapper)


@contextmanager
def setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    """Set a context variable for a block. Unlike a token, this may end in another context, as in a notebook."""
    before = variable.get()
    variable.set(value)
    try:
        yield
    finally:
        variable.set(before)


class Intercepted:
    """A tool with some attributes swapped, to hand to the framework's own method in place of `self`.

    The framework then parses and counts as usual, and the user's tool is left as it is.
    """

    def __init__(self, tool: object, /, **swapped: object) -> None:
        vars(self).update(swapped, _intercepted_tool=tool)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._intercepted_tool.__class__  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._intercepted_tool, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._intercepted_tool, name, value)
