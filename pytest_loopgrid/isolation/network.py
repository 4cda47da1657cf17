"""Refuse every connection beyond loopback before its name is looked up, and record the attempt."""

import errno
import re
import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from ipaddress import ip_address
from typing import Any, NoReturn
from urllib.parse import urlsplit

from pytest_loopgrid.runtime import refusals
from pytest_loopgrid.runtime.patching import once_imported, patched

_LOOKUPS = ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr")
_INTERNET = (socket.AF_INET, socket.AF_INET6)
# How a client asks an HTTP proxy to reach another host: CONNECT host:443, or GET http://host/path.
_PROXY_REQUEST = re.compile(rb"(?:CONNECT |[A-Z]{3,7} https?://)([^\s/?]+)\S* HTTP/1\.[01]\r\n")
# Models are scripted above the socket, so such a request comes from an HTTP library that we do not know.
_MODEL_REQUEST = re.compile(rb"POST (/[^\s?]*)?/chat/completions/?(\?\S*)? HTTP/1\.[01]\r\n")
_FIRST_LINE_BYTES = 65_536


class Guard:
    def __init__(self, allow_hosts: Iterable[str]) -> None:
        self.allowed = [_host_in(entry) for entry in ([allow_hosts] if isinstance(allow_hosts, str) else allow_hosts)]
        self._resolved: set[str] = set()
        """The addresses that allowed names stand for."""

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            if not _guards:
                _patch_sockets(stack)
            _guards.append(self)
            stack.callback(_guards.remove, self)
            yield

    def check(self, host: str) -> None:
        __tracebackhide__ = True
        if not (is_local(host) or host in self._resolved or self.allows(host)):
            self._refuse(f"the app tried to reach {host}", host)

    def check_model(self, address: str) -> None:
        __tracebackhide__ = True
        if is_local(address) and not (self.allows(address) or self.allows("localhost")):
            self._refuse(f"the app asked a model at {address} through a library that no script covers", address)

    def _refuse(self, attempt: str, host: str) -> NoReturn:
        __tracebackhide__ = True
        message = (
            f"{attempt}, and was refused. To allow it, name the host in the loopgrid_allow_hosts "
            f'ini setting, in @pytest.mark.loopgrid(allow_hosts=["{host}"]) or in Harness(allow_hosts=["{host}"]).'
        )
        refusals.report(message)
        raise ConnectionRefusedError(errno.ECONNREFUSED, f"pytest-loopgrid: {message}")

    def note(self, host: str, answer: Any) -> None:
        """Let the app connect to what the lookup of an allowed name returned."""
        if not self.allows(host):
            return
        if isinstance(answer, list):  # from getaddrinfo
            self._resolved.update(_normal(entry[4][0]) for entry in answer)
        else:
            self._resolved.update([answer] if isinstance(answer, str) else answer[2])

    def allows(self, host: str) -> bool:
        return any(fnmatchcase(host, pattern) for pattern in self.allowed)


_guards: list[Guard] = []


@contextmanager
def allowing(host: str) -> Iterator[None]:
    """Let any thread reach one more host, given by name or URL, for the length of the block."""
    allowed, host = _guards[-1].allowed if _guards else [], _host_in(host)
    allowed.append(host)
    try:
        yield
    finally:
        allowed.remove(host)


def allowed() -> list[str] | None:
    """The patterns in force, or None if the network is not guarded."""
    return _guards[-1].allowed if _guards else None


def is_allowed(host: str) -> bool:
    """Whether the user has named this host. Being on loopback is not enough."""
    return bool(_guards) and _guards[-1].allows(_normal(host))


def is_local(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host in ("", "localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _normal(host: str | bytes | None) -> str:
    text = host.decode(errors="replace") if isinstance(host, bytes | bytearray) else str(host or "")
    return text.lower().removesuffix(".")


def _host_in(entry: str) -> str:
    """The host in a name, an address, `host:port` or a URL."""
    entry = entry.strip()
    is_bare_ipv6 = entry.count(":") > 1 and not {"[", "/"} & set(entry)
    host = entry if is_bare_ipv6 else urlsplit(entry if "://" in entry else f"//{entry}").hostname
    if not host or re.search(r"[\s,]", host):
        raise ValueError(f"{entry!r} is not a host. Give one name or address per entry, such as 'api.example.com'.")
    return _normal(host)


def _patch_sockets(stack: ExitStack) -> None:
    stack.enter_context(once_imported("uvloop", _uvloop_guarded))
    for name in _LOOKUPS:
        stack.enter_context(patched(socket, name, partial(_look_up, getattr(socket, name))))
    for name, destination in _DESTINATIONS.items():
        if hasattr(socket.socket, name):  # Windows has no sendmsg
            stack.enter_context(patched(socket.socket, name, _guarded(getattr(socket.socket, name), destination)))


@contextmanager
def _uvloop_guarded() -> Iterator[None]:
    """uvloop looks up names and connects in C, without the socket module."""
    loop = sys.modules["uvloop"].Loop
    real_connect = loop.create_connection

    async def getaddrinfo(self: Any, host: Any, *args: Any, **kwargs: Any) -> Any:
        return await self.run_in_executor(None, partial(socket.getaddrinfo, host, *args, **kwargs))

    async def create_connection(self: Any, protocol_factory: Any, host: Any = None, *args: Any, **kwargs: Any) -> Any:
        if _guards:
            _guards[-1].check(_normal(host))
        return await real_connect(self, protocol_factory, host, *args, **kwargs)

    with patched(loop, "getaddrinfo", getaddrinfo), patched(loop, "create_connection", create_connection):
        yield


def _look_up(real: Callable[..., Any], host: Any, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    name = _normal(host)
    # Libraries look up this machine's own name to label logs. Connecting to the answer is checked like any address.
    if not _guards or name == _normal(socket.gethostname()):
        return real(host, *args, **kwargs)
    guard = _guards[-1]
    guard.check(name)
    answer = real(host, *args, **kwargs)
    guard.note(name, answer)
    return answer


def _guarded(real: Callable[..., Any], destination: Callable[[tuple[Any, ...]], Any]) -> Callable[..., Any]:
    def method(self: socket.socket, *args: Any) -> Any:
        __tracebackhide__ = True
        if _guards and args and self.family in _INTERNET:
            try:
                if (host := destination(args)) is not None:
                    _guards[-1].check(_normal(host))
                elif _starts(_MODEL_REQUEST, args[0]):
                    _guards[-1].check_model(self.getpeername()[0])
            except ConnectionRefusedError:
                if self.type == socket.SOCK_STREAM:
                    with suppress(OSError):  # httpx ignores a failed write, and would wait for the proxy's reply
                        self.shutdown(socket.SHUT_RDWR)
                raise
        return real(self, *args)

    return method


def _addressed(args: tuple[Any, ...]) -> Any:
    address = args[-1]
    return address[0] if isinstance(address, tuple) and address else None


def _proxied(args: tuple[Any, ...]) -> str | None:
    """The host behind a proxy, which may well listen on loopback."""
    request = _starts(_PROXY_REQUEST, args[0])
    return urlsplit(f"//{_normal(request[1])}").hostname if request else None


def _in_message(args: tuple[Any, ...]) -> Any:
    return _addressed(args) if len(args) == 4 else _proxied(args)


def _starts(line: re.Pattern[bytes], data: Any) -> re.Match[bytes] | None:
    """Match the start of what is sent. `sendmsg` takes a list of buffers."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    return line.match(first, 0, _FIRST_LINE_BYTES) if isinstance(first, bytes | bytearray | memoryview) else None


_DESTINATIONS: dict[str, Callable[[tuple[Any, ...]], Any]] = {
    "connect": _addressed,
    "connect_ex": _addressed,
    "sendto": _addressed,
    "send": _proxied,
    "sendall": _proxied,
    "sendmsg": _in_message,
}
