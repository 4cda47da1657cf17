"""The events that a bridge signs about the agent's work."""

import threading
from dataclasses import dataclass
from typing import Any

from pytest_loopgrid.bridges import courier
from pytest_loopgrid.bridges.checked import MAX_ACTOR_ID
from pytest_loopgrid.bridges.connection import CoreConnection
from pytest_loopgrid.bridges.errors import ActionDenied, BridgeError
from pytest_loopgrid.bridges.forks import renew_in_each_process
from pytest_loopgrid.bridges.outbox import Outbox, PendingEvent
from pytest_loopgrid.bridges.payloads import committed, digest, plain, token_usage
from pytest_loopgrid.bridges.tool_call import ToolCall


@dataclass(frozen=True)
class BridgeSettings:
    connection: CoreConnection
    framework: str
    agent_id: str
    capture_content: bool


class EvidenceWriter:
    """Words one decision's events, and puts them in its outbox."""

    def __init__(self, decision_id: str, settings: BridgeSettings) -> None:
        self.outbox = Outbox(settings.connection, decision_id)
        self._settings = settings
        renew_in_each_process(self)

    def renew(self) -> None:
        self._holding = threading.Lock()
        self._denials: list[PendingEvent] = []

    @property
    def delivered(self) -> bool:
        return self.outbox.empty and not self._denials

    def deliver(self) -> str | None:
        """An earlier bridge of this process may have left evidence of the decision too."""
        self._post_denials()
        earlier = [each for each in courier.current().holding(self.outbox.decision_id) if each is not self.outbox]
        problems = [each.deliver() for each in (*earlier, self.outbox)]
        return next(filter(None, reversed(problems)), None)

    def taken_up(self) -> PendingEvent:
        return PendingEvent("telemetry_ingested", {"note": "reauthorized"}, "integration", self._settings.agent_id)

    def request(self, call: ToolCall, key: str, **claim: object) -> PendingEvent:
        return PendingEvent("tool_requested", {**self._about(call), **claim}, "tool", call.tool[:MAX_ACTOR_ID], key)

    def returned(self, request: PendingEvent, status: str, result: object) -> None:
        self._executed(request, status=status, **self._content("result", result))

    def raised(self, request: PendingEvent, error: BaseException) -> None:
        self._executed(request, status="effect_unknown", error_type=type(error).__name__)

    def _executed(self, request: PendingEvent, **ending: object) -> None:
        self.outbox.put(PendingEvent("tool_executed", request.payload | ending, "tool", request.actor_id, request.key))

    def turned_away(self, call: ToolCall, error: BridgeError) -> None:
        reason = error.reason if isinstance(error, ActionDenied) else "not_recorded"
        incident = self._incident({**self._about(call), "status": "denied", "reason": reason, "detail": str(error)})
        with self._holding:
            self._denials.append(incident)

    def _post_denials(self) -> None:
        """Parallel calls are denied in any order, so denials are held back until the turn is over, and sorted."""
        with self._holding:
            held, self._denials = self._denials, []
        for denial in sorted(held, key=lambda event: digest(event.payload)):
            self.outbox.offer(denial)

    def model_completed(self, model: str | None, response: object, usage: Any, finish_reason: str | None) -> None:
        content = self._content("response", response)
        payload = {
            "framework": self._settings.framework,
            "status": "completed",
            "model": plain(model),
            "usage": token_usage(usage),
            "finish_reason": plain(finish_reason),
            "output_commitment": content["response_commitment"],  # Core redacts any key with "response" in it
            **content,
        }
        self._post_denials()
        self.outbox.offer(PendingEvent("model_completed", payload, "agent", self._settings.agent_id))

    def crashed(self, error: BaseException) -> None:
        self._post_denials()
        self.outbox.offer(self._incident({"reason": "run_failed", "error_type": type(error).__name__}))

    def left_open(self) -> None:
        self.outbox.offer(self._incident({"reason": "no_result"}))

    def _about(self, call: ToolCall) -> dict[str, Any]:
        # Core redacts `tool_name`, which other integrations use, so the name is given as `tool` too.
        named = {"framework": self._settings.framework, "tool": call.tool, "tool_name": call.tool}
        return named | self._content("arguments", call.arguments)

    def _content(self, field: str, content: object) -> dict[str, Any]:
        return committed(field, content, capture=self._settings.capture_content)

    def _incident(self, payload: dict[str, Any]) -> PendingEvent:
        return PendingEvent("incident_flagged", payload, "integration", self._settings.agent_id)
