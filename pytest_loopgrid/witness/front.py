"""The way in to the platform: each request meets the armed faults, and leaves its trace on the timeline."""

import json
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from threading import RLock
from typing import Any

import httpx

from pytest_loopgrid.actions import as_number, tool_key
from pytest_loopgrid.audit.case import all_arguments
from pytest_loopgrid.timeline import Effect, Timeline
from pytest_loopgrid.witness.envelopes import agent_id
from pytest_loopgrid.witness.events import Evaluated, Sent
from pytest_loopgrid.witness.platform import InvalidError, Json, Platform

CALLS = {
    "/api/v1/agents": "register",
    "/api/v1/bound/evaluate": "evaluate",
    "/api/v1/decisions": "record",
    "/api/v1/bound/handoff": "handoff",
}
_QUERIES = {"/api/v1/agents": Platform.find_agents, "/api/v1/bound/kill/status": Platform.kill_status}
_UNKNOWN_OUTCOME = "escalate"


@dataclass
class Delivery:
    """What became of a session's record, over all the SDK's tries."""

    stored: Json | None = None
    accepted: bool = False
    problem: str = ""


delivery: ContextVar[Delivery] = ContextVar("loopgrid_delivery")


@dataclass
class Front:
    timeline: Timeline
    platform: Platform
    lock: RLock = field(default_factory=RLock)
    tries: Counter[str] = field(default_factory=Counter)
    faults: dict[tuple[str, int], str] = field(default_factory=dict)
    """Armed faults, by call and by the number of the try that they strike."""
    outage: bool = False
    seen: int = 0
    """How much of the timeline has been searched for payments."""

    def copy(self) -> "Front":
        return replace(self, platform=self.platform.copy(), tries=self.tries.copy(), faults=self.faults.copy())

    def get(self, url: httpx.URL) -> httpx.Response:
        request = httpx.Request("GET", url)
        with self.lock:
            if self.outage:
                return _unavailable(request)
            return httpx.Response(200, json=_QUERIES[url.path](self.platform, url.params), request=request)

    def post(self, url: httpx.URL, body: Json) -> httpx.Response:
        call = CALLS[url.path]
        fault = response = stored = None
        outcome = delivery.get(Delivery()) if call == "record" else Delivery()
        with self.lock:
            try:
                request = httpx.Request("POST", url, json=body)  # raises, as the SDK would, on what JSON lacks
                fault = self._strike(call)
                if fault == "timeout":
                    raise httpx.ReadTimeout("timed out", request=request)
                if fault in ("refused", "outage"):
                    outcome.problem = "503 (injected)"
                    return _unavailable(request)
                self._note_payments()
                length = len(self.platform.chain.links)
                answer = getattr(self.platform, call)(json.loads(request.content))
                stored = answer if len(self.platform.chain.links) > length else None
                outcome.stored, outcome.accepted = outcome.stored or stored, True
                if fault == "lost_reply":
                    raise httpx.RemoteProtocolError("Server disconnected without sending a response.", request=request)
                response = answer | {"outcome": _UNKNOWN_OUTCOME} if fault == "unknown_outcome" else answer
                return httpx.Response(200, json=response, request=request)
            except InvalidError as error:
                outcome.problem = f"422, {error}"
                return httpx.Response(422, json={"detail": str(error)}, request=request)
            except Exception as error:
                outcome.problem = f"{type(error).__name__}: {error}"
                raise
            finally:
                self.timeline.add(Sent(call, fault, stored))
                if call == "evaluate":
                    self.timeline.add(self._evaluated(body, response or {}, stored is not None))

    def review(self, item: str, approved: bool, reviewer: str) -> None:
        with self.lock:
            self._note_payments()
            self.platform.review(item, approved, reviewer)

    def _note_payments(self) -> None:
        news = self.timeline.records[self.seen :]
        self.seen += len(news)
        for effect in (each for each in news if isinstance(each, Effect) and each.status == "paid"):
            amounts = [as_number(value) for value in all_arguments(effect).values()]
            self.platform.approvals.spend(tool_key(effect.tool), [*amounts, None])

    def _strike(self, call: str) -> str | None:
        self.tries[call] += 1
        fault = "outage" if self.outage else self.faults.pop((call, self.tries[call]), None)
        self.outage = fault == "outage"
        return fault

    def _evaluated(self, body: Json, verdict: Json, stored: bool) -> Evaluated:
        signals: dict[str, Any] = body["signals"]
        agent, action = str(body["agent_id"]), str(signals["action"])
        envelope = self.platform.envelope(agent, action)
        return Evaluated(
            agent_id(agent),
            envelope.tool if envelope else action,
            signals.get("stakes"),
            body["client_ref"],
            verdict.get("outcome"),
            verdict.get("redeems") or verdict.get("id"),
            stored,
        )


def _unavailable(request: httpx.Request) -> httpx.Response:
    return httpx.Response(503, json={"detail": "the platform is unavailable"}, request=request)
