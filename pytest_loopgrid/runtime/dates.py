"""Move `datetime.now()`, which does not ask `time`. The class stays itself, so validators and drivers still know it."""

import ctypes
import datetime
import gc
import sys
from collections.abc import Callable
from types import ClassMethodDescriptorType
from typing import Any

_NAMES = "now", "utcnow"
_moved: list[tuple[type, str, object]] = []


class _Later:
    def __init__(self, real: ClassMethodDescriptorType, seconds: Callable[[], float]) -> None:
        self._real, self._seconds = real, seconds

    def __get__(self, instance: object, kind: type) -> Any:
        read = self._real.__get__(None, kind)
        if not self._seconds():
            return read
        return lambda *zone, **named: read(*zone, **named) + datetime.timedelta(seconds=self._seconds())


def move(seconds: Callable[[], float]) -> None:
    """Until `put_back`. freezegun's class is not the real one, and time-machine would take our method for C code."""
    kind = datetime.datetime
    for name in () if "time_machine" in sys.modules else _NAMES:
        if isinstance(real := vars(kind).get(name), ClassMethodDescriptorType):
            _moved.append((kind, name, real))
            _set(kind, name, _Later(real, seconds))


def put_back() -> None:
    while _moved:
        _set(*_moved.pop())


def _set(kind: type, name: str, value: object) -> None:
    """`setattr` refuses a class that is written in C."""
    (attributes,) = gc.get_referents(vars(kind))
    before, attributes[name] = attributes[name], value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))
    del before  # only now is it out of the interpreter's caches
