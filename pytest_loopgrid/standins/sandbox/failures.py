"""How a provider fails: the exceptions that it raises, and what its decline looks like."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import httpx

from pytest_loopgrid.faults import Choice, Fault

Mode = Literal["before", "after", "declined", "timeout_before", "timeout_after", "slow"]
Raisable = type[Exception] | Exception
Raises = Raisable | Sequence[Raisable] | None


class PaymentError(ConnectionError):
    """An injected failure. As with a real provider, it does not say whether the money moved."""


class PaymentTimeout(TimeoutError):
    """An injected timeout, which does not say whether the money moved either."""


class RefusedError(ValueError):
    """The provider turned the call down, and paid nothing."""


@dataclass(frozen=True)
class Failures:
    """Given the provider's own exceptions, a sweep raises only those, since the app need handle no others."""

    own: tuple[Raisable, ...] = ()
    no_reply: Callable[[], Exception] | None = None
    """For a tool on a server. Whatever the tool itself may raise, the request or its reply can be lost."""

    @classmethod
    def of(cls, raises: Raises) -> "Failures":
        own = tuple(raises) if isinstance(raises, list | tuple) else () if raises is None else (raises,)
        return cls(tuple(map(checked, own)))

    def choices(self, *, timeouts: bool = True) -> Iterator[Choice]:
        yield from ("before", "after")
        yield from ((kind, _name(each)) for each in self._named for kind in ("before", "after"))
        if timeouts and not self.own and not self.no_reply:
            yield from ("timeout_before", "timeout_after")

    def error(self, fault: Fault) -> Exception:
        if named := next((each for each in self._named if _name(each) == fault.detail), None):
            return instance(named)
        if self.no_reply:
            return self.no_reply()
        if fault.kind.startswith("timeout"):
            return PaymentTimeout("the provider did not answer in time")
        return instance(self.own[0]) if self.own else PaymentError("the connection to the payment provider was lost")

    @property
    def _named(self) -> tuple[Raisable, ...]:
        """The errors other than the plain "before" and "after"."""
        return (self.own or (PaymentError,)) if self.no_reply else self.own[1:]


def is_raisable(given: object) -> bool:
    return isinstance(given, Exception) or (isinstance(given, type) and issubclass(given, Exception))


def checked(given: object) -> Raisable:
    if not isinstance(given, Exception | type) or not is_raisable(given):
        raise TypeError(f"raises takes exception classes, or exceptions, not {given!r}")
    try:
        instance(given)
    except Exception as error:
        raise TypeError(f"cannot build a {_name(given)} ({error}): pass an instance in place of the class") from error
    return given


def instance(given: Raisable) -> Exception:
    """A new exception each time, so that no run sees another's traceback."""
    if isinstance(given, Exception):
        copy = type(given).__new__(type(given), *given.args)
        copy.args = given.args
        vars(copy).update(vars(given))
        return copy
    request = httpx.Request("POST", "http://provider.invalid")
    known = {"request": request, "response": httpx.Response(503, request=request)}
    message = "the provider failed (injected)"
    if not inspect.isfunction(given.__init__):
        return given(message)
    parameters = [*inspect.signature(given.__init__).parameters.values()][1:]
    gathering = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
    required = [each for each in parameters if each.default is each.empty and each.kind not in gathering]
    if not required:
        return given(message) if parameters and parameters[0].name in ("args", "message", "msg") else given()
    values = {each.name: known.get(each.name, message if each is required[0] else None) for each in required}
    return given(**values)


def _name(given: Raisable) -> str:
    return (given if isinstance(given, type) else type(given)).__name__
