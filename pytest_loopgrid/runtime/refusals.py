"""A refusal must be heard even if the app swallows the error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

_listeners: list[Callable[[str], object]] = []
_blocks: list[ExitStack] = []
unheard: list[str] = []
"""What was refused while no harness was open."""


class ContainmentError(RuntimeError):
    """The app was kept from doing something that might have been real."""


@contextmanager
def reported_to(listener: Callable[[str], object]) -> Iterator[None]:
    _listeners.append(listener)
    with ExitStack() as block:
        block.callback(_listeners.remove, listener)
        _blocks.append(block)
        block.callback(_blocks.remove, block)
        yield


def keep_up(refusal: ExitStack) -> None:
    """Until the outermost harness closes."""
    if _blocks:
        _blocks[0].push(refusal)
    else:
        refusal.close()


def report(message: str) -> None:
    if _listeners:
        _listeners[-1](message)
    elif message not in unheard:
        unheard.append(message)
        print(f"pytest-loopgrid: {message}", file=sys.stderr)


def refuse(message: str) -> NoReturn:
    __tracebackhide__ = True
    report(message)
    raise ContainmentError(f"pytest-loopgrid: {message}")
