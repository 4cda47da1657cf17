"""Requests and replies as every transport and backend passes them, with no HTTP library in between."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import parse_qsl, unquote

from pytest_loopgrid.timeline.writes import Write

Doc = dict[str, Any]

JSON_HEADERS = {"content-type": "application/json"}
CREDENTIAL_HEADERS = ("x-loopgrid-key", "authorization")

DECISIONS = "/api/v1/decisions"
DECISION = DECISIONS + "/{id}"
WORKSPACES = "/api/v1/workspaces"
WORKSPACE = WORKSPACES + "/{id}"


class CoreRequest:
    """`target` is the path and query as sent; header names are in lower case."""

    __slots__ = ("body", "headers", "id", "key_id", "method", "path", "query", "target", "template", "trusted")

    def __init__(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes = b"", *, trusted: bool = False
    ) -> None:
        self.method, self.target, self.headers, self.body = method, target, headers, body
        self.trusted = trusted  # The test itself is asking: no credentials, limits, faults or watchers.
        path, _, query = target.partition("?")
        self.path = unquote(path)
        self.query = dict(parse_qsl(query, keep_blank_values=True)) if query else {}

        # The template is the path with placeholders for the decision or workspace id, and for the key id.
        self.id = self.key_id = ""
        parts = self.path.split("/")
        blank_decision = self.path.startswith(DECISIONS + "//")  # Still an attempt to write, to an unknown decision.
        if blank_decision or (self.path.startswith((DECISIONS + "/", WORKSPACES + "/")) and parts[4]):
            self.id, parts[4] = parts[4], "{id}"
            if len(parts) > 6 and parts[5] == "keys" and parts[6]:
                self.key_id, parts[6] = parts[6], "{key_id}"
        self.template = "/".join(parts)


@dataclass(slots=True)
class CoreReply:
    status: int
    body: Any
    """Bytes, or a JSON value that shares nothing with what is stored."""
    headers: dict[str, str] = field(default_factory=dict)
    writes: Iterable[Write] = ()
    """The events that the request stored or replayed, in chain order."""
    breaks: Sequence[str] = ()
    """What the request would have broken in the real Core."""


class Backend(Protocol):
    """Where evidence is kept: in memory, or in a real Core."""

    @property
    def key_id(self) -> str: ...

    @property
    def checks_credentials(self) -> bool:
        """Whether the test issued a key or asked for credentials to be required."""

    def handle(self, request: CoreRequest) -> CoreReply: ...

    def branch(self) -> "Backend":
        """A backend that starts from the present state and leaves this one alone."""

    def salt(self, text: str) -> None: ...

    def chain_failures(self) -> list[str]: ...

    def close(self) -> None: ...
