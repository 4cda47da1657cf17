"""The line between a test and its Python children: orders go down it, and refusals come back."""

import _thread
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from multiprocessing.connection import Client, Connection, Listener
from threading import RLock
from typing import Self

from pytest_loopgrid.isolation import network
from pytest_loopgrid.runtime import gates, refusals

VARIABLE = "LOOPGRID_PARENT"
_SECONDS_TO_OBEY = 5

_followers: list[Connection] = []
_lock = RLock()
harnesses: list[None] = []
"""One entry for each that is open in this very process."""
preparing: list[None] = []
"""Not empty while modules and fixtures are set up for a harness that is yet to open."""


@dataclass(frozen=True)
class Orders:
    address: str
    functions: list[gates.Identity]
    hosts: list[str] | None

    def __str__(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def parse(cls, text: str) -> Self:
        values = json.loads(text)
        return cls(**values | {"functions": [tuple(each) for each in values["functions"]]})

    def report(self, message: str) -> None:
        """Returns once the parent has the message, so that it is there before the test is judged."""
        with suppress(OSError, EOFError), Client(self.address) as parent:
            parent.send(message)
            parent.recv()


inherited: list[Orders] = []
"""In a child: its own orders, whose address its children report to as well."""


def orders() -> Orders | None:
    """For a child that is started from here. None if the caller has nothing to do with a harness."""
    functions, hosts = gates.forbidden(), network.allowed()
    if not functions and hosts is None and not (preparing or inherited):
        return None
    return Orders(inherited[-1].address if inherited and not harnesses else _address(os.getpid()), functions, hosts)


def has_children() -> bool:
    return bool(_followers)


def update_children() -> None:
    """A child may be older than a call of `replace`."""
    with _lock:
        for child in [*_followers]:
            try:
                child.send(orders())
                if child.poll(_SECONDS_TO_OBEY):
                    child.recv()
                else:
                    refusals.report("a child process that is older than replace() does not answer. Start it later.")
            except (OSError, EOFError):
                _followers.remove(child)
                child.close()


def forget_children() -> None:
    """In a forked child, they are the parent's."""
    global _lock
    _lock = RLock()
    _followers.clear()
    harnesses.clear()
    preparing.clear()


@cache
def _address(process: int) -> str:
    listener = Listener(backlog=128)
    _thread.start_new_thread(_serve, (listener,))  # not one of the app's threads, for which a run waits
    return str(listener.address)


def _serve(listener: Listener) -> None:
    while True:
        child = listener.accept()
        with suppress(OSError, EOFError):
            if message := child.recv():
                refusals.report(message)
                with child:
                    child.send(None)
                continue
            with _lock:
                _followers[:] = [each for each in _followers if not each.poll()]  # an idle line is only ready if closed
                child.send(Orders(str(listener.address), gates.replaced(), None))
                _followers.append(child)
