"""Once a function has been replaced, every call of it passes a gate, for the rest of the process.

A function is known by its file and qualified name, so one gate covers each copy: after a reload, under a second module
name, or from the same factory. With no stand-in behind it, the gate runs the real body, unless the caller is
something that a test left behind.
"""

import gc
import inspect
import os
import runpy
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import CodeType, FunctionType
from typing import Any
from weakref import finalize

from pytest_loopgrid.runtime import forwarding, work
from pytest_loopgrid.runtime.refusals import refuse
from pytest_loopgrid.runtime.serving import served

Answer = Callable[..., object]
Identity = tuple[str, str, int]
"""File, qualified name, and the line if the name alone would be ambiguous."""

_gates: dict[Identity, "Gate"] = {}
_files: set[str] = set()
_FINALIZE = finalize.__call__.__code__

on_replace: list[Callable[[], object]] = []
refused_here: set[Identity] = set()
"""In a child process: what its parent has replaced."""


@dataclass
class Replacements:
    count: int = 0
    before_fixture: int | None = None
    """How many had been made when the fixture that is now torn down was set up. It may hold work from later ones."""


replacements = Replacements()


class Gate:
    def __init__(self, identity: Identity) -> None:
        self.identity = identity
        self.answers: list[Answer] = []
        self.process = os.getpid()
        self.last_replacement = 0

    @contextmanager
    def answered_by(self, answer: Answer) -> Iterator[None]:
        self.process = os.getpid()
        refused_here.discard(self.identity)  # this child has a sandbox of its own
        self.answers.append(answer)
        self.last_replacement = replacements.count = replacements.count + 1
        try:
            for tell in on_replace:
                tell()
            yield
        finally:
            self.answers.remove(answer)

    @property
    def is_shut_for_teardown(self) -> bool:
        return replacements.before_fixture is not None and self.last_replacement > replacements.before_fixture

    def admit(self) -> Answer | None:
        """The stand-in that takes this call, or None if the real body may run."""
        __tracebackhide__ = True
        work.checkpoint()
        name, answers = self.identity[1], self.answers[-1:]
        if self.identity in refused_here or (answers and self.process != os.getpid()):
            refuse(
                f"a child process called {name}, and was refused, since the sandbox is in the test's process. "
                "Run that work in a thread during the test, or replace the function that hands it to the child."
            )
        if not answers and (_is_left_behind() or self.is_shut_for_teardown):
            refuse(
                f"{name} was called after the test that replaced it, by a thread, task, fixture, finalizer or exit "
                "handler, and was refused. Finish or cancel that work within the run."
            )
        return answers[0] if answers else None


@dataclass(frozen=True, eq=False)
class Forwarded:
    """Where a forwarder's calls arrive. `scope` is a function with the caller's globals and closure."""

    gate: Gate
    real: CodeType
    own: Answer | None = None

    def call(self, scope: FunctionType, /, *args: Any, **kwargs: Any) -> object:
        __tracebackhide__ = True
        answer = self.gate.admit()
        return (self.own or answer)(*args, **kwargs) if answer else self._body(scope)(*args, **kwargs)

    async def acall(self, scope: FunctionType, /, *args: Any, **kwargs: Any) -> object:
        __tracebackhide__ = True
        answer = self.gate.admit()
        return await (served(self.own or answer, *args, **kwargs) if answer else self._body(scope)(*args, **kwargs))

    def _body(self, scope: FunctionType) -> FunctionType:
        return FunctionType(self.real, scope.__globals__, closure=scope.__closure__)


def install(function: FunctionType) -> Gate:
    if forwarded := _forwarded(function.__code__):
        return forwarded.gate
    code = function.__code__
    identity = _identity(code)
    if identity[0].startswith("<"):  # text that was compiled has no file to tell it by
        gate = Gate(identity)
    else:
        cover([identity])
        gate = _gates[identity]
    watch_the_process()
    function.__code__ = forwarding.lookalike(code, Forwarded(gate, code))
    return gate


def cover(identities: Iterable[Identity]) -> None:
    """Put a gate before these functions: the copies that exist, and those that are yet to be made."""
    if not (new := {identity: Gate(identity) for identity in identities if identity not in _gates}):
        return
    watch_the_process()
    _gates.update(new)
    _files.update(file for file, _, _ in new)
    names = {name for _, name, _ in new}
    names |= {name[:end] for name in names for end in range(len(name)) if name.startswith(".<locals>", end)}
    for each in gc.get_objects():
        if type(each) is FunctionType and each.__code__.co_qualname in names:
            each.__code__ = gated(each.__code__)


def gated(code: CodeType) -> CodeType:
    """The code of a module or a function, with a forwarder in place of each replaced function in it."""
    if _path(code.co_filename) not in _files or _forwarded(code):
        return code
    constants = tuple(gated(each) if isinstance(each, CodeType) else each for each in code.co_consts)
    if any(new is not old for new, old in zip(constants, code.co_consts, strict=True)):
        code = code.replace(co_consts=constants)
    gate = _gates.get(_identity(code)) if code.co_flags & inspect.CO_OPTIMIZED else None
    return forwarding.lookalike(code, Forwarded(gate, code)) if gate else code


def replaced() -> list[Identity]:
    return [identity for identity, gate in [*_gates.items()] if gate.answers]


def forbidden() -> list[Identity]:
    """What a process that is started from here must not run."""
    if _gates and _is_left_behind():
        return [*_gates]
    return [*refused_here, *replaced(), *(each for each, gate in [*_gates.items()] if gate.is_shut_for_teardown)]


def _is_left_behind() -> bool:
    """Nothing says which test made the object that is being finalized, so no finalizer may run a replaced function."""
    if not threading.main_thread().is_alive() or work.outlived():  # the main thread ends before exit handlers run
        return True
    frames = traceback.walk_stack(inspect.currentframe())
    return any(frame.f_code.co_name == "__del__" or frame.f_code is _FINALIZE for frame, _ in frames)


def _forwarded(code: CodeType) -> Forwarded | None:
    return next((each for each in code.co_consts if isinstance(each, Forwarded)), None)


def _identity(code: CodeType) -> Identity:
    return _path(code.co_filename), code.co_qualname, code.co_firstlineno if code.co_name in ("<lambda>", "_") else 0


def _path(filename: str) -> str:
    return filename if filename.startswith("<") else _real_path(os.path.abspath(filename))


_real_path = cache(os.path.realpath)


@cache
def watch_the_process() -> None:
    """These changes last, since an exit handler can import a module too."""
    for loader in SourceFileLoader, SourcelessFileLoader:
        loader.get_code = _gating(loader.get_code)  # type: ignore[method-assign]
    vars(runpy)["exec"] = lambda code, scope: exec(gated(code), scope)


def _gating(get_code: Callable[..., CodeType | None]) -> Any:
    return lambda loader, fullname: (code := get_code(loader, fullname)) and gated(code)
