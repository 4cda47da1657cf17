"""Forwarding requests to a real Core, and working out from its answers what it stored."""

import json
from copy import copy
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlencode

from pytest_loopgrid.standins.core import views
from pytest_loopgrid.standins.core.attempts import attempts
from pytest_loopgrid.standins.core.chain import canonical
from pytest_loopgrid.standins.core.errors import Refusal
from pytest_loopgrid.standins.core.limits import too_large
from pytest_loopgrid.standins.core.messages import (
    CREDENTIAL_HEADERS,
    DECISION,
    DECISIONS,
    WORKSPACE,
    WORKSPACES,
    CoreReply,
    CoreRequest,
    Doc,
)
from pytest_loopgrid.standins.core.remote.server import Location, Server
from pytest_loopgrid.standins.core.routes import Endpoint, find_route, no_route
from pytest_loopgrid.standins.core.routes.ingest import MCP, OTEL
from pytest_loopgrid.standins.core.routes.keys import KEYS
from pytest_loopgrid.standins.core.routes.validation import read_body, validate
from pytest_loopgrid.standins.core.rules.hazards import damage
from pytest_loopgrid.timeline.writes import Write

_REQUEST_HEADERS = (*CREDENTIAL_HEADERS, "content-type", "x-request-id")
_REPLY_HEADERS = ("content-type", "content-disposition", "retry-after")
_UNSIGNED_FIELDS = ("seq", "proof", "signed_payload", "payload_available", "payload_status")


class Remote:
    def __init__(self, url: str, api_key: str | None) -> None:
        self._server = Server(url, api_key)
        self._places: dict[str, Location] = {}  # By the name that the app uses, and by their own id.
        self._inherited: dict[str, Location] = {}  # The trunk's, if this is a branch.
        self._decisions: dict[str, Location] = {}
        self._event_ids: set[str] = set()
        self.checks_credentials = False

    @property
    def key_id(self) -> str:
        return str(self._server.ask("GET", "/api/v1/system/info", self._server.api_key)["signer"]["key_id"])

    def handle(self, request: CoreRequest) -> CoreReply:
        if limited := too_large(request):
            return limited
        route = find_route(request)
        if not route:  # It might write anywhere, so it is not forwarded.
            return no_route(request)
        try:
            place, target, body = self._readdress(request, route)
        except Refusal as refusal:
            return refusal.reply()

        headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
        sent_keys = [headers[name] for name in CREDENTIAL_HEADERS if name in headers]
        if place.api_key and sent_keys in ([], [self._server.api_key]):
            headers["x-loopgrid-key"] = place.api_key
        response = self._server.send(request.method, target, headers, body)

        is_json = "json" in response.headers.get("content-type", "")
        kept = {name: response.headers[name] for name in _REPLY_HEADERS if name in response.headers}
        reply = CoreReply(response.status_code, response.json() if is_json else response.content, kept)
        if reply.status == 500:
            reply.breaks = [f"the real Core answered 500 to {request.method} {request.path}"]
        elif reply.status == 200 and request.method == "POST":
            self._take_note(request, place, response.json(), reply)
        return reply

    def _readdress(self, request: CoreRequest, route: Endpoint) -> tuple[Location, str, bytes]:
        """Where the request belongs, and its target and body with that workspace for the one that it names."""
        if request.template.startswith(DECISION):
            if request.id not in self._decisions:
                if route.schema:
                    validate(request, route.schema)
                raise Refusal(404, f"This test has recorded no decision {request.id!r}.")
            return self._decisions[request.id], request.target, request.body
        if request.template.startswith(WORKSPACE):
            place = self._place(request.id)
            return place, place.path + quote(request.path.removeprefix(f"{WORKSPACES}/{request.id}")), request.body
        if not (route.schema and "workspace_id" in route.schema.model_fields):
            return Location("", self._server.api_key), request.target, request.body

        # Validated here, because a request whose workspace we cannot read must not reach the user's `default`.
        place = self._place(vars(validate(request, route.schema))["workspace_id"] or "default")
        address = {"workspace_id": place.workspace_id}
        if request.method == "GET":
            return place, f"{request.path}?{urlencode(request.query | address)}", b""
        text = json.dumps(read_body(request) | address, ensure_ascii=False, separators=(",", ":"))
        return place, request.target, text.encode(errors="backslashreplace")

    def _place(self, name: str) -> Location:
        if name not in self._places:
            place = self._server.clone(self._inherited.get(name) or Location(name, self._server.api_key))
            self._places[name] = self._places[place.workspace_id] = place
        return self._places[name]

    def _take_note(self, request: CoreRequest, place: Location, answer: Doc, reply: CoreReply) -> None:
        if request.template == WORKSPACES:
            self._places[answer["workspace_id"]] = self._server.enter(answer["workspace_id"])
        elif request.template == KEYS:
            self.checks_credentials = True
        elif attempted := attempts(request):
            writes, breaks = [], []
            for attempt, event in zip(attempted, self._events(request, place, answer), strict=False):
                stored = event["event_id"] not in self._event_ids
                self._event_ids.add(event["event_id"])
                self._decisions[event["decision_id"]] = place
                writes.append(_answered(attempt, event, stored))
                if stored and (harm := damage(attempt.event_type, attempt.payload, event["payload"])):
                    breaks.append(harm)
            reply.writes, reply.breaks = writes, breaks

    def _events(self, request: CoreRequest, place: Location, answer: Doc) -> list[Doc]:
        """The events that a successful write stored or replayed. Some answers hold them; for the rest, ask."""

        def read(decision_id: str) -> Any:
            return self._server.ask("GET", f"{DECISIONS}/{decision_id}", place.api_key)["events"]

        if request.template == OTEL:
            return [read(decision_id)[0] for decision_id in answer["decision_ids"]]
        if request.template == MCP:
            return list(read(answer["decision_id"])[: 1 if answer["idempotent_replay"] else None])
        if event := answer if "proof" in answer else answer.get("event") or answer.get("review"):
            return [event]
        return [read(request.id)[-1]]

    def branch(self) -> "Remote":
        """Workspaces start afresh, with the trunk's policies. Events cannot be copied into a real chain."""
        twin = copy(self)
        twin._places, twin._inherited = {}, self._inherited | self._places
        twin._decisions, twin._event_ids = self._decisions.copy(), self._event_ids.copy()
        return twin

    def salt(self, text: str) -> None:
        """A real Core's ids are random already."""

    def chain_failures(self) -> list[str]:
        sentences = []
        for place in dict.fromkeys([*self._places.values(), *self._decisions.values()]):
            path = "/api/v1/integrity/verify?" + urlencode({"workspace_id": place.workspace_id})
            sentences += views.failure_sentences(self._server.ask("GET", path, place.api_key))
        return sentences

    def close(self) -> None:
        self._server.close()


def _answered(attempt: Write, event: Doc, stored: bool) -> Write:
    signed = {name: value for name, value in event.items() if name not in _UNSIGNED_FIELDS}
    signed["payload"] = event.get("signed_payload", event["payload"])
    return replace(
        attempt, decision_id=event["decision_id"], status=200, stored=stored, seq=event["seq"], signed=canonical(signed)
    )
