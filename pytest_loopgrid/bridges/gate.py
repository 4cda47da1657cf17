"""The gate of one decision. It knows no framework."""

import threading
from collections import Counter
from decimal import Decimal
from typing import Any

from pytest_loopgrid.bridges import record
from pytest_loopgrid.bridges.connection import CoreFailure
from pytest_loopgrid.bridges.errors import ActionDenied, BridgeError, NotRecorded, denied, not_recorded
from pytest_loopgrid.bridges.evidence import BridgeSettings, EvidenceWriter
from pytest_loopgrid.bridges.forks import renew_in_each_process
from pytest_loopgrid.bridges.mandate import Mandate, MandatedCall, Objection
from pytest_loopgrid.bridges.outbox import PendingEvent
from pytest_loopgrid.bridges.payloads import digest
from pytest_loopgrid.bridges.tool_call import ToolCall

_NEEDS_APPROVAL = "human_approval_required"


class DecisionGate:
    """What this process knows of a decision. Without a mandate it records evidence and allows nothing."""

    def __init__(self, decision_id: str, settings: BridgeSettings) -> None:
        self.id = decision_id
        self.settings = settings
        self.evidence = EvidenceWriter(decision_id, settings)
        self.mandate: Mandate | None = None
        self.verdict: str | None = None
        self.blocked = False
        self.approved = False
        self.rejected = False
        self.ran = False
        """Whether a tool's code has started in this process."""
        self._is_shared = False
        self._calls: Counter[int] = Counter()
        """By the number of the step."""
        self._closed: set[int] = set()
        self._spent = Decimal(0)
        self._refusals: dict[str, BridgeError] = {}
        """The latest for each tool, in order."""
        renew_in_each_process(self)

    def renew(self) -> None:
        self._lock = threading.Lock()
        self.holder: str | None = None
        """The signed event by which this process came to hold the mandate. It tells its requests from others'."""

    def proposes(self, tool: str) -> bool:
        return self.mandate is not None and bool(self.mandate.steps_of(tool))

    def take_up(self, mandate: Mandate) -> None:
        """Sign that this process holds the decision too."""
        self._is_shared |= self.holder is None
        self.holder = self.holder or self.write(self.evidence.taken_up())["event_id"]
        self.mandate = self.mandate or mandate

    def write(self, event: PendingEvent, *, ran: bool = False) -> dict[str, Any]:
        """Have an event signed after all earlier ones, or raise."""
        # A request signed after its call was refused would bar other processes from an action that never ran.
        problem = self.evidence.outbox.deliver(event, now_or_never=event.event_type == "tool_requested")
        if not isinstance(event.answer, CoreFailure):
            return event.answer
        if event.answer.final:
            problem = f"Core refused {event.event_type} ({event.answer.cause})"
        raise not_recorded(str(problem), self.id, ran=ran or self.ran)

    def read_record(self) -> dict[str, Any]:
        return record.read(self.settings.connection, self.id)

    def learn(self, signed: dict[str, Any]) -> None:
        """Take in the verdict and the review that are signed, by whichever process. No refusal is ever lifted."""
        if self.verdict is None and record.hides_verdict(signed):
            raise record.unreadable("the verdict is proof-only, erased or redacted", self.id)
        review = record.last_review(signed)
        self.verdict = self.verdict or record.verdict_of(signed)
        self.blocked |= self.verdict in record.BLOCKING
        self.approved |= review is True
        self.rejected |= review is False

    def check_success(self) -> None:
        """Raise if the action cannot have succeeded, or if there is no telling."""
        if self.ran:
            return
        if self._is_undecided():
            signed = self.read_record()
            if record.shows_execution(signed):
                return
            self.learn(signed)
        if self.blocked or self.rejected:  # Otherwise Core itself asks for an execution.
            raise denied("false_outcome", "the action was refused and never ran, so it cannot have succeeded", self.id)

    def admit(self, call: ToolCall) -> PendingEvent:
        """Spend one call of the budget and return its signed request, or raise."""
        with self._lock:
            try:
                return self._admit(call)
            except BridgeError as error:
                self._refusals.pop(call.tool, None)
                self._refusals[call.tool] = error
                self.evidence.turned_away(call, error)
                raise

    def _admit(self, call: ToolCall) -> PendingEvent:
        if problem := self.evidence.outbox.deliver():
            raise not_recorded(problem, self.id, ran=self.ran)
        if (mandate := self.mandate) is None:
            raise denied("unknown_decision", "this bridge did not open the decision (call reauthorize)", self.id)
        steps = mandate.match(call)
        if isinstance(steps, tuple):
            raise denied(*steps, self.id)
        for step in steps:
            if step.number in self._closed or self._calls[step.number] >= mandate.max_tool_calls:
                continue
            if objection := mandate.over_limit(step, call, self._spent) or self._lacking_authority():
                raise denied(*objection, self.id)
            if request := self._claim(mandate, step, call):
                return request
        raise denied(
            "already_attempted", "the action has already been attempted as often as the decision allows", self.id
        )

    def _is_undecided(self) -> bool:
        return self.verdict in (None, _NEEDS_APPROVAL) and not (self.blocked or self.approved or self.rejected)

    def _lacking_authority(self) -> Objection | None:
        # The policy or the reviewer may have answered through another process, or in Core's own queue.
        if self._is_undecided() or (self.verdict is None and self.approved):
            self.learn(self.read_record())
        if self.blocked:
            return "blocked_by_policy", "the policy blocks the action"
        if self.rejected:
            return "rejected", "the reviewer rejected the action"
        if self.verdict == _NEEDS_APPROVAL:
            return None if self.approved else ("approval_missing", "the action needs an approval, and none is signed")
        return None if self.verdict == "auto_allowed" else ("policy_missing", "no signed policy allows the action")

    def _claim(self, mandate: Mandate, step: MandatedCall, call: ToolCall) -> PendingEvent | None:
        """The signed request for the step's next call. None if another process has made it."""
        self.take_up(mandate)
        occurrence = self._calls[step.number] + 1
        place = {"step": step.number, "occurrence": occurrence} if mandate.has_steps else {"occurrence": occurrence}
        # Every process uses the same key here, so Core keeps one request and answers the others with it.
        request = self.evidence.request(call, ".".join(map(str, place.values())), holder=self.holder, **place)
        if self.write(request)["payload_commitment"] != digest(request.payload):
            return None
        self._calls[step.number] = occurrence
        self._spent += mandate.cost(step, call) or 0
        return request

    def close_step(self, request: PendingEvent) -> None:
        """Nobody knows what this call did, so whatever the budget, a retry could pay twice."""
        self._closed.add(request.payload.get("step", 1))

    def finish(self, error: BaseException | None) -> BridgeError | None:
        """Flush at the end of a block. If the model asked for nothing, no denial tells of a holder that died paying."""
        if error is None and self._is_shared and not self.ran and not self._refusals:
            try:
                if record.awaits_result(self.read_record()):
                    self.evidence.left_open()
            except BridgeError as unread:
                return self.flush() or unread
        return self.flush()

    def flush(self) -> BridgeError | None:
        """Deliver all that waits. Returns the error to raise if Core still lacks evidence."""
        problem = self.evidence.deliver()
        if problem is None:
            return None
        unwritten = [error for error in list(self._refusals.values()) if isinstance(error, NotRecorded)]
        if unwritten and not self.ran:
            return unwritten[-1]  # the write that stopped the action says more than those that failed after it
        return not_recorded(problem, self.id, ran=self.ran)

    def unmet(self) -> BridgeError | None:
        """Why the action, or a step of it, has not run although the model asked for it. A denial is told once."""
        standing = {tool: error for tool, error in list(self._refusals.items()) if self._stands(tool, error)}
        # A framework may drop the call after a failed write, and then a second try would look like a success.
        self._refusals = {tool: error for tool, error in standing.items() if not isinstance(error, ActionDenied)}
        return next(reversed(standing.values()), None)

    def _stands(self, tool: str, error: BridgeError) -> bool:
        if not self.ran or self.mandate is None:
            return True
        is_done_elsewhere = isinstance(error, ActionDenied) and error.reason == "already_attempted"
        return not is_done_elsewhere and any(not self._calls[step.number] for step in self.mandate.steps_of(tool))
