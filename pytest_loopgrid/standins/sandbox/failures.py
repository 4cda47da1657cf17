"""How a provider fails: the exceptions that it raises, and what its decline looks like."""

import inspect
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any, Literal

import httpx

from pytest_loopgrid.faults import Choice, Fault

Mode = Literal["before", "after", "declined", "timeout_before", "timeout_after", "slow"]
Raisable = type[Exception] | Exception
Raises = Raisable | Sequence[Raisable] | None

_MESSAGE = "the provider failed (injected)"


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
        yield from ((kind, name) for name in self._named for kind in ("before", "after"))
        if timeouts and not self.own and not self.no_reply:
            yield from ("timeout_before", "timeout_after")

    def error(self, fault: Fault) -> Exception:
        if named := self._named.get(str(fault.detail)):
            return instance(named)
        if self.no_reply:
            return self.no_reply()
        if fault.kind.startswith("timeout"):
            return PaymentTimeout("the provider did not answer in time")
        return instance(self.own[0]) if self.own else PaymentError("the connection to the payment provider was lost")

    @property
    def _named(self) -> dict[str, Raisable]:
        """The errors other than the plain "before" and "after". A second of one class gets a number."""
        named: dict[str, Raisable] = {}
        for each in (self.own or (PaymentError,)) if self.no_reply else self.own[1:]:
            named[f"{_name(each)}{len(named) + 1}" if _name(each) in named else _name(each)] = each
        return named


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
    return _copy(given) if isinstance(given, Exception) else _built(given)


def _copy(error: Exception) -> Exception:
    """Many an SDK's exception cannot be rebuilt from its `args`, so only its built-in base is."""
    base: Any = next(each for each in type(error).__mro__ if each.__module__ == "builtins")
    arguments = base.__reduce__(error)[1]
    copy = type(error).__new__(type(error), *arguments)
    base.__init__(copy, *arguments)
    copy.args = error.args
    vars(copy).update(vars(error))
    return copy


def _built(kind: type[Exception]) -> Exception:
    """With the request and response that its handlers will read."""
    if not inspect.isfunction(kind.__init__):
        return kind(_MESSAGE)
    status = getattr(kind, "status_code", None)
    request, body = httpx.Request("POST", "http://provider.invalid"), {"error": {"message": _MESSAGE}}
    response = httpx.Response(status if isinstance(status, int) else 503, json=body, request=request)
    if (requests := sys.modules.get("requests")) and issubclass(kind, requests.RequestException):
        if kind.__init__ is requests.RequestException.__init__:
            is_answered = issubclass(kind, requests.HTTPError)
            return kind(_MESSAGE, **{"response": _for_requests(requests, response)} if is_answered else {})
        if issubclass(kind, json.JSONDecodeError):
            return kind(_MESSAGE, "", 0)
    known = {"request": request, "response": response, "message": _MESSAGE, "msg": _MESSAGE}
    parameters = [*inspect.signature(kind.__init__).parameters.values()][1:]
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    values = {
        each.name: known.get(each.name, _MESSAGE if each is named[0] else None)
        for each in named
        if each.name in known or each.default is each.empty
    }
    return kind(_MESSAGE) if parameters and not named else kind(**values)


def _for_requests(requests: Any, answer: httpx.Response) -> object:
    response = requests.Response()
    response.status_code, response.raw, response.url = answer.status_code, BytesIO(answer.content), str(answer.url)
    return response


def _name(given: Raisable) -> str:
    return (given if isinstance(given, type) else type(given)).__name__
