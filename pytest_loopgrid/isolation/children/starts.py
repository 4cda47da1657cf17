"""Every way to start a process, or to give one a job, passes the orders on.

The changes last, since work that outlives a test can start a process too. They do nothing for other callers.
"""

import inspect
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial, wraps
from multiprocessing import pool, spawn
from subprocess import Popen
from threading import local
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from pytest_loopgrid.isolation.children import child, commands, link
from pytest_loopgrid.isolation.children.link import Orders
from pytest_loopgrid.runtime import gates, refusals
from pytest_loopgrid.runtime.patching import once_imported, patched

_POPEN = inspect.signature(Popen.__init__)
_POOL_METHODS = ["apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered"]
_forking = local()


@contextmanager
def contained() -> Iterator[None]:
    _install()
    link.harnesses.append(None)
    try:
        with once_imported("uvloop", _uvloop):
            yield
    finally:
        del link.harnesses[-1:]


@contextmanager
def followed() -> Iterator[None]:
    """A Python that is started in this block learns of what is replaced later."""
    _install()
    link.preparing.append(None)
    try:
        yield
    finally:
        del link.preparing[-1:]


def start_child() -> None:
    """Called by the startup file."""
    if orders := os.environ.get(link.VARIABLE):
        _join(orders)
        sys.addaudithook(child.gate_the_main_script)


def _join(orders: str) -> None:
    _install()
    child.join(orders)


def _run_job(orders: str, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    _install()
    return child.run_job(orders, job, *args, **kwargs)


def _install() -> None:
    _register()
    _wrap(Popen, ["__init__"], _popen)
    _wrap(os, ["system"], _system)
    _wrap(os, ["execv"], lambda real, orders, path, argv: os.execve(path, argv, os.environ))
    _wrap(os, ["execve"], _exec)
    _wrap(os, ["posix_spawn", "posix_spawnp"], _spawn)
    _wrap(spawn, ["get_preparation_data"], lambda real, orders, name: real(name) | {"loopgrid": _Joining(orders)})
    _wrap(sys.modules.get("_posixsubprocess"), ["fork_exec"], _fork_exec)
    _wrap(ProcessPoolExecutor, ["submit"], _submit, for_anyone=True)
    _wrap(pool.Pool, _POOL_METHODS, _apply, for_anyone=True)


@cache
def _register() -> None:
    gates.on_replace.append(link.update_children)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


def _wrap(owner: object, names: list[str], change: Callable[..., Any], for_anyone: bool = False) -> None:
    """A test's mock is left alone. What it hides is wrapped when the next harness opens."""
    for name in names:
        real: Any = getattr(owner, name, None)
        if hasattr(real, "passes_orders") or not isinstance(real, FunctionType | BuiltinFunctionType):
            continue
        if owner is not os or real.__module__ in sys.stdlib_module_names:
            setattr(owner, name, wrapper := _with_orders(real, change, for_anyone))
            for module in [*sys.modules.values()] if owner is os else ():  # `from os import system`
                if type(module) is ModuleType and vars(module).get(name) is real:
                    setattr(module, name, wrapper)


def _with_orders(real: Callable[..., Any], change: Callable[..., Any], for_anyone: bool = False) -> Callable[..., Any]:
    @wraps(real)
    def start(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        orders = link.orders()
        return change(real, orders, *args, **kwargs) if orders or for_anyone else real(*args, **kwargs)

    vars(start)["passes_orders"] = True
    return start


def _popen(real: Any, orders: Orders, /, *args: Any, **kwargs: Any) -> None:
    call = _POPEN.bind(*args, **kwargs)
    given = call.arguments
    is_one_word = isinstance(given["args"], str | bytes | os.PathLike)
    words = [*map(os.fsdecode, [given["args"]] if is_one_word else given["args"])]
    if given.get("shell") or (is_one_word and os.name == "nt"):
        commands.check(" ".join(words), orders, given.get("cwd"))
    elif (guarded := commands.guarded(words, orders, given.get("executable"), given.get("cwd"))) != words:
        given["args"] = guarded
    given["env"] = commands.environment(given.get("env"), orders)
    real(*call.args, **call.kwargs)


def _system(real: Any, orders: Orders, command: Any) -> Any:
    line = os.fsdecode(command)
    commands.check(line, orders)
    if os.name == "nt":
        return subprocess.call(line, shell=True)
    variables = commands.environment(None, orders)
    exports = shlex.join(f"{name}={variables[name]}" for name in ("PYTHONPATH", link.VARIABLE))
    return real(f"export {exports}; {line}")


def _spawn(real: Any, orders: Orders, path: Any, argv: Any, env: Any, **options: Any) -> Any:
    program = None if isinstance(path, int) else path
    return real(path, commands.guarded(argv, orders, program), commands.environment(env, orders), **options)


def _exec(real: Any, orders: Orders, path: Any, argv: Any, env: Any) -> Any:
    if link.harnesses:
        refusals.refuse("the app called os.exec, which would end the test unjudged. Start a subprocess instead.")
    return _spawn(real, orders, path, argv, env)


def _fork_exec(real: Any, orders: Orders, *args: Any) -> Any:
    """joblib starts its workers so. multiprocessing gives no environment, and its servers belong to no test."""
    if (given := args[5]) is not None:
        variables = commands.environment(dict(entry.split(b"=", 1) for entry in given), orders)
        given = [os.fsencode(f"{name}={value}") for name, value in variables.items()]
    return real(*args[:5], given, *args[6:])


def _submit(real: Any, orders: Orders | None, executor: Any, job: Any, /, *args: Any, **kwargs: Any) -> Any:
    return real(executor, _job(job, orders), *args, **kwargs)


def _apply(real: Any, orders: Orders | None, workers: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
    job = func if isinstance(workers, pool.ThreadPool) else _job(func, orders)
    return real(workers, job, *args, **kwargs)


def _job(job: Any, orders: Orders | None) -> Any:
    if orders:
        return partial(_run_job, str(orders), job)
    return partial(child.run_on_purpose, job) if link.has_children() else job


class _Joining:
    """A spawned process, or one from the fork server, unpickles this before it imports any of the app."""

    def __init__(self, orders: Orders) -> None:
        self._orders = str(orders)

    def __reduce__(self) -> tuple[Any, ...]:
        startup = str(commands.STARTUP / "sitecustomize.py")
        program = f"import os, runpy; os.environ[{link.VARIABLE!r}] = {self._orders!r}; runpy.run_path({startup!r})"
        return exec, (program, {})


def _before_fork() -> None:
    _forking.orders = link.orders()


def _after_fork() -> None:
    link.forget_children()
    if _forking.orders:
        child.join(str(_forking.orders))


@contextmanager
def _uvloop() -> Iterator[None]:
    """uvloop starts processes in C."""
    loop = sys.modules["uvloop"].Loop

    def start(real: Any, orders: Orders, self: Any, protocol: Any, *words: Any, env: Any = None, **rest: Any) -> Any:
        if real.__name__ == "subprocess_shell":
            commands.check(os.fsdecode(words[0]), orders, rest.get("cwd"))
        else:
            words = (*commands.guarded(words, orders, rest.get("executable"), rest.get("cwd")),)
        return real(self, protocol, *words, env=commands.environment(env, orders), **rest)

    with (
        patched(loop, "subprocess_exec", _with_orders(loop.subprocess_exec, start)),
        patched(loop, "subprocess_shell", _with_orders(loop.subprocess_shell, start)),
    ):
        yield
