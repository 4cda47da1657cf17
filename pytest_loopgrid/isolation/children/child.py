"""What runs in a child process."""

import _thread
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Client, Connection
from types import CodeType
from typing import Any

from pytest_loopgrid.isolation import network
from pytest_loopgrid.isolation.children import link
from pytest_loopgrid.isolation.children.link import Orders
from pytest_loopgrid.runtime import gates, refusals

_for_life = ExitStack()


def join(text: str) -> None:
    """Obey these orders from now on, and those that the parent sends later."""
    orders = Orders.parse(text)
    _for_life.enter_context(_obeying(orders))
    with suppress(OSError, EOFError):  # the parent may have ended
        parent = Client(orders.address)
        parent.send(None)
        _forbid(parent.recv())
        _thread.start_new_thread(_follow, (parent,))


def run_job(text: str, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """In a pool's worker, which may be older than the test and may serve other tests after it."""
    before = {*gates.refused_here}
    try:
        with _obeying(Orders.parse(text)):
            return job(*args, **kwargs)
    finally:
        gates.refused_here.intersection_update(before)


def run_on_purpose(job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A job from a test without a harness, in a worker that has been told what earlier tests replaced."""
    before = {*gates.refused_here}
    gates.refused_here.clear()
    try:
        return job(*args, **kwargs)
    finally:
        gates.refused_here.update(before)


def gate_the_main_script(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook, since Python runs a script without any loader. It cannot change the code, but can run its own."""
    if event == "exec" and isinstance(code := arguments[0], CodeType) and (gated := gates.gated(code)) is not code:
        main = vars(sys.modules["__main__"])
        if code.co_filename == main.get("__file__"):
            exec(gated, main)
            sys.exit()
        refusals.refuse(f"a child process gave {code.co_filename} to exec(), and was refused. Import it instead.")


@contextmanager
def _obeying(orders: Orders) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(refusals.reported_to(orders.report))
        link.inherited.append(orders)
        stack.callback(link.inherited.remove, orders)
        if orders.hosts is not None:
            stack.enter_context(network.Guard(orders.hosts).watching())
        _forbid(orders)
        yield


def _forbid(orders: Orders | None) -> None:
    if orders:
        gates.refused_here.update(orders.functions)
        gates.cover(orders.functions)


def _follow(parent: Connection) -> None:
    with suppress(OSError, EOFError):
        while True:
            _forbid(parent.recv())
            parent.send(None)
