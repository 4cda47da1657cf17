"""The way in to the platform: each request meets the armed faults, and leaves its trace on the timeline."""

import json
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from threading import RLock
from time import monotonic
from typing import Any

import httpx

from pytest_loopgrid.faults import Injector
from pytest_loopgrid.standins.connection import SWEPT, no_reply
from pytest_loopgrid.standins.witness.envelopes import agent_id
from pytest_loopgrid.standins.witness.platform import InvalidError, Json, Platform
from pytest_loopgrid.timeline import Effect, Timeline
from pytest_loopgrid.timeline.calls import as_number, tool_key
from pytest_loopgrid.timeline.values import leaves
from pytest_loopgrid.timeline.witness import Evaluated, Sent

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
class WitnessGateway:
    timeline: Timeline
    injector: Injector
    platform: Platform
    lock: RLock = field(default_factory=RLock)
    polling_since: dict[str, float] = field(default_factory=dict)
    """When each agent first enforced, which is when the SDK starts to poll its kill switch."""
    seen: int = 0
    """How much of the timeline has been searched for payments."""

    def copy(self) -> "WitnessGateway":
        return replace(self, platform=self.platform.copy(), polling_since={})

    def get(self, url: httpx.URL) -> httpx.Response:
        request = httpx.Request("GET", url)
        with self.lock:
            if self.injector.outage("witness"):
                return _unavailable(request)
            return httpx.Response(200, json=_QUERIES[url.path](self.platform, url.params), request=request)

    def post(self, url: httpx.URL, body: Json) -> httpx.Response:
        call = CALLS[url.path]
        fault = response = stored = None
        sent = delivery.get(Delivery()) if call == "record" else Delivery()
        with self.injector.at("witness", call, SWEPT) as struck, self.lock:
            try:
                request = httpx.Request("POST", url, json=body)  # raises, as the SDK would, on what JSON lacks
                fault = struck.kind if struck else None
                if fault == "timeout":
                    raise no_reply(fault)
                if fault in ("refused", "outage"):
                    sent.problem = "503 (injected)"
                    return _unavailable(request)
                self._note_payments()
                length = len(self.platform.chain.links)
                answer = getattr(self.platform, call)(json.loads(request.content))
                stored = answer if len(self.platform.chain.links) > length else None
                sent.stored, sent.accepted = sent.stored or stored, True
                if fault == "lost_reply":
                    raise no_reply(fault)
                response = answer | {"outcome": _UNKNOWN_OUTCOME} if fault == "unknown_outcome" else answer
                return httpx.Response(200, json=response, request=request)
            except InvalidError as error:
                sent.problem = f"422, {error}"
                return httpx.Response(422, json={"detail": str(error)}, request=request)
            except Exception as error:
                sent.problem = f"{type(error).__name__}: {error}"
                raise
            finally:
                self.timeline.add(Sent(call, fault, stored))
                if call == "evaluate":
                    self.timeline.add(self._evaluated(body, response or {}, stored is not None))

    def has_polled(self, agent: str, interval: float) -> bool:
        """Whether an SDK that polls so often would by now have seen the agent's kill switch on."""
        began = self.polling_since.setdefault(agent_id(agent), monotonic())
        switch = self.platform.switches.get(agent_id(agent))
        return switch is not None and monotonic() - max(began, switch.since) >= interval

    def review(self, item: str, approved: bool, reviewer: str) -> None:
        with self.lock:
            self._note_payments()
            self.platform.review(item, approved, reviewer)

    def _note_payments(self) -> None:
        news = self.timeline.records[self.seen :]
        self.seen += len(news)
        for effect in (each for each in news if isinstance(each, Effect) and each.status == "paid"):
            amounts = [as_number(value) for value in leaves([dict(effect.implied), dict(effect.arguments)])]
            self.platform.approvals.spend(tool_key(effect.tool), [*amounts, None])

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
