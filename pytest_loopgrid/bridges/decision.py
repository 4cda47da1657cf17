"""The gate and the recorder for one decision. It knows no framework."""

import threading
from dataclasses import dataclass
from functools import partial
from typing import Any

from loopgrid import LoopGrid

from pytest_loopgrid.bridges.errors import ActionDenied, BridgeError, NotRecorded, denied, not_recorded
from pytest_loopgrid.bridges.mandate import Mandate, ToolCall
from pytest_loopgrid.bridges.outbox import Failure, Outbox, Write, retried
from pytest_loopgrid.bridges.payloads import committed, digest, plain, token_usage
from pytest_loopgrid.bridges.record import BLOCKING, last_review, verdict_of, verifies, was_refused

_NEEDS_APPROVAL = "human_approval_required"
_ALREADY_ATTEMPTED = "already_attempted", "the action has already been attempted as often as the decision allows"


@dataclass(frozen=True)
class Settings:
    client: LoopGrid
    framework: str
    agent_id: str
    capture_content: bool


class Decision:
    """What this process knows of a decision. Without a mandate it records evidence and allows nothing."""

    def __init__(self, decision_id: str, settings: Settings) -> None:
        self.id = decision_id
        self.outbox = Outbox(settings.client, decision_id)
        self.mandate: Mandate | None = None
        self.holder: str | None = None
        """The signed event by which this process came to hold the mandate."""
        self.verdict: str | None = None
        self.blocked = False
        self.approved = False
        self.rejected = False
        self.ran = False
        """Whether the tool's code has started in this process."""
        self.settings = settings
        self._gate = threading.Lock()
        self._calls = 0
        self._closed = False
        self._holding = threading.Lock()
        self._denials: list[Write] = []
        self._unmet: BridgeError | None = None

    @property
    def delivered(self) -> bool:
        return self.outbox.empty and not self._denials

    def proposes(self, tool: str) -> bool:
        return self.mandate is not None and self.mandate.names_tool(tool)

    def write(self, write: Write, *, ran: bool = False) -> dict[str, Any]:
        """Have an event signed after all earlier ones, or raise."""
        self.outbox.put(write)
        problem = self.outbox.deliver()
        if not isinstance(write.answer, Failure):
            return write.answer
        # A request signed after its call was refused would bar other processes from an action that never ran.
        if write.event_type == "tool_requested" or write.answer.status == 404:
            self.outbox.withdraw(write)
        if write.answer.final:
            problem = f"Core refused {write.event_type} ({write.answer.cause})"
        raise not_recorded(str(problem), self.id, ran=ran or self.ran)

    def learn(self, record: dict[str, Any]) -> None:
        """Take in the verdict and the review that are signed, by whichever process. No refusal is ever lifted."""
        review = last_review(record)
        self.verdict = self.verdict or verdict_of(record)
        self.blocked |= self.verdict in BLOCKING
        self.approved |= review is True
        self.rejected |= review is False

    def refused_and_never_ran(self) -> bool:
        if self.ran:
            return False
        if self.blocked or self.rejected:
            return True
        record = self._read_record()
        return record is not None and was_refused(record)

    def _read_record(self) -> dict[str, Any] | None:
        record = retried(partial(self.settings.client.get_decision, self.id))
        return None if isinstance(record, Failure) or not verifies(record) else record

    def admit(self, call: ToolCall) -> dict[str, Any]:
        """Spend one call of the budget and return its signed request, or raise."""
        with self._gate:
            try:
                self._judge(call)
                return self._request(call)
            except BridgeError as error:
                self._unmet = error
                self.turn_away(call, error)
                raise

    def _judge(self, call: ToolCall) -> None:
        if problem := self.outbox.deliver():
            raise not_recorded(problem, self.id, ran=self.ran)
        if self.mandate is None:
            raise denied("unknown_decision", "this bridge did not open the decision (call reauthorize)", self.id)
        if objection := self.mandate.objection(call) or self._lacking_authority():
            raise denied(*objection, self.id)
        if self._closed or self._calls >= self.mandate.max_tool_calls:
            raise denied(*_ALREADY_ATTEMPTED, self.id)

    def _lacking_authority(self) -> tuple[str, str] | None:
        # The policy or the reviewer may have answered through another process, or in Core's own queue.
        undecided = self.verdict in (None, _NEEDS_APPROVAL) and not (self.blocked or self.approved or self.rejected)
        if undecided and (record := self._read_record()):
            self.learn(record)
        if self.blocked:
            return "blocked_by_policy", "the policy blocks the action"
        if self.rejected:
            return "rejected", "the reviewer rejected the action"
        if self.verdict == _NEEDS_APPROVAL:
            return None if self.approved else ("approval_missing", "the action needs an approval, and none is signed")
        return None if self.verdict == "auto_allowed" else ("policy_missing", "no signed policy allows the action")

    def _request(self, call: ToolCall) -> dict[str, Any]:
        occurrence = self._calls + 1
        request = {
            **self._about(call),
            "occurrence": occurrence,
            "holder": self.holder,
            **self._content("arguments", call.arguments),
        }
        # Every process uses the same key here, so Core keeps one request and answers the others with it.
        signed = self.write(Write("tool_requested", request, "tool", call.tool, key=str(occurrence)))
        if signed["payload_commitment"] != digest(request):
            raise denied(*_ALREADY_ATTEMPTED, self.id)
        self._calls = occurrence
        return request

    def turn_away(self, call: ToolCall, error: BridgeError) -> None:
        """Note a call that did not run."""
        incident = {
            **self._about(call),
            "status": "denied",
            "reason": error.reason if isinstance(error, ActionDenied) else "not_recorded",
            "detail": str(error),
            **self._content("arguments", call.arguments),
        }
        with self._holding:
            self._denials.append(self._incident(incident))

    def _post_denials(self) -> None:
        """Parallel calls are denied in any order, so denials are held back until the turn is over, and sorted."""
        with self._holding:
            held, self._denials = self._denials, []
        for denial in sorted(held, key=lambda write: digest(write.payload)):
            self.outbox.offer(denial)

    def returned(self, request: dict[str, Any], result: object, *, failed: bool) -> None:
        self._executed(request, status="failed" if failed else "completed", **self._content("result", result))

    def raised(self, request: dict[str, Any], error: BaseException) -> None:
        self._closed = True  # whatever the budget, a retry could pay twice
        self._executed(request, status="effect_unknown", error_type=type(error).__name__)

    def _executed(self, request: dict[str, Any], **ending: object) -> None:
        key = str(request["occurrence"])
        self.outbox.put(Write("tool_executed", {**request, **ending}, "tool", request["tool"], key=key))

    def model_completed(self, model: str | None, response: object, usage: Any, finish_reason: str | None) -> None:
        payload = {
            "framework": self.settings.framework,
            "status": "completed",
            "model": plain(model),
            "usage": token_usage(usage),
            "finish_reason": plain(finish_reason),
            **self._content("response", response),
        }
        self._post_denials()
        self.outbox.offer(Write("model_completed", payload, "agent", self.settings.agent_id))

    def crashed(self, error: BaseException) -> None:
        self._post_denials()
        self.outbox.offer(self._incident({"reason": "run_failed", "error_type": type(error).__name__}))

    def flush(self) -> BridgeError | None:
        """Deliver all that waits. Returns the error to raise if Core still lacks evidence."""
        self._post_denials()
        problem = self.outbox.deliver()
        if problem is None:
            return None
        if isinstance(self._unmet, NotRecorded) and not self.ran:
            return self._unmet  # the write that stopped the action says more than those that failed after it
        return not_recorded(problem, self.id, ran=self.ran)

    def unmet(self) -> BridgeError | None:
        """Why the action has not run although the model asked for a tool. A denial is told once."""
        error = None if self.ran else self._unmet
        # A framework may drop the call after a failed write, and then a second try would look like a success.
        if not isinstance(error, NotRecorded):
            self._unmet = None
        return error

    def _about(self, call: ToolCall) -> dict[str, Any]:
        # Core redacts `tool_name`, which other integrations use, so the name is given as `tool` too.
        return {"framework": self.settings.framework, "tool": call.tool, "tool_name": call.tool}

    def _content(self, field: str, content: object) -> dict[str, Any]:
        return committed(field, content, capture=self.settings.capture_content)

    def _incident(self, payload: dict[str, Any]) -> Write:
        return Write("incident_flagged", payload, "integration", self.settings.agent_id)
