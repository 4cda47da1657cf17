"""What an app calls, on either framework."""

import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any, ClassVar, Self

from loopgrid import LoopGrid

from pytest_loopgrid.bridges import checked
from pytest_loopgrid.bridges.decision import Decision, Settings
from pytest_loopgrid.bridges.errors import BridgeError, denied, not_recorded
from pytest_loopgrid.bridges.mandate import Mandate
from pytest_loopgrid.bridges.outbox import Failure, Write, fresh_key, in_turn, retried
from pytest_loopgrid.bridges.payloads import digest, plain
from pytest_loopgrid.bridges.record import BLOCKING, TERMS, opens_the_same, resumable_mandate
from pytest_loopgrid.bridges.scope import Scope, setting
from pytest_loopgrid.timeline.calls import tool_key

MAX_DECISIONS = 10_000
"""How many decisions a bridge remembers. An older one runs only after `reauthorize`."""

_SUCCESSES = ("succeeded", "success", "successful", "completed", "paid", "ok")
_latest: ContextVar[Decision | None] = ContextVar("loopgrid_latest_decision", default=None)


class Bridge:
    """Opens decisions, records what the app knows of them, and gates the tools that run in their context."""

    _framework: ClassVar[str]
    _default_agent_id: ClassVar[str]
    _scopes: ClassVar[ContextVar[Scope | None]]
    """The innermost scope of any bridge for this framework."""

    def __init__(
        self,
        *,
        client: LoopGrid | None = None,
        base_url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        workspace_id: str = "default",
        agent_id: str | None = None,
        read_only_tools: Collection[str] = (),
        require_scope: bool = True,
        capture_content: bool = False,
    ) -> None:
        self.workspace_id = checked.text("workspace_id", workspace_id)
        self.agent_id = checked.text("agent_id", self._default_agent_id if agent_id is None else agent_id)
        self.client = LoopGrid(base_url, api_key, workspace_id) if client is None else client
        self.read_only_tools = frozenset(map(tool_key, checked.names("read_only_tools", read_only_tools)))
        self.require_scope = require_scope
        self.capture_content = capture_content
        self._settings = Settings(self.client, self._framework, self.agent_id, capture_content)
        self._decisions: dict[str, Decision] = {}
        self._lock = threading.Lock()

    def start_decision(
        self,
        *,
        decision_type: str,
        agent: Mapping[str, Any],
        authority: Mapping[str, Any],
        model: Mapping[str, Any],
        context: Mapping[str, Any],
        proposed_action: Mapping[str, Any],
        policy: Mapping[str, Any] | None = None,
        metadata: Mapping[str, Any] | None = None,
        privacy_mode: str = "redacted",
        idempotency_key: str | None = None,
        max_tool_calls: int = 1,
        free_arguments: Collection[str] = (),
    ) -> dict[str, Any]:
        """Open a decision that allows `proposed_action` and nothing else. The answer holds its `decision_id`."""
        fields: dict[str, Any] = {
            "decision_type": checked.text("decision_type", decision_type),
            "agent": checked.filled("agent", agent),
            "authority": checked.filled("authority", authority),
            "model": checked.filled("model", model),
            "context": checked.filled("context", context),
            "proposed_action": checked.filled("proposed_action", proposed_action),
        }
        checked.text("agent.id", fields["agent"].get("id"))  # any other type breaks Core's chain for good
        checked.text("model.name", fields["model"].get("name"))
        policy = None if policy is None else checked.policy(policy)
        limit_usd, free = fields["authority"].get("limit_usd"), checked.names("free_arguments", free_arguments)
        mandate = Mandate(plain(proposed_action), limit_usd, max_tool_calls, free)
        fields["metadata"] = {**plain(metadata or {}), "framework": self._framework, TERMS: mandate.terms}
        self._expect(mandate)

        key = fresh_key() if idempotency_key is None else checked.text("idempotency_key", idempotency_key)
        create = partial(self.client.record_decision, **fields, privacy_mode=privacy_mode, idempotency_key=key)
        opened = retried(partial(in_turn, self.client, create))
        if isinstance(opened, Failure):
            raise self._flavored(not_recorded(f"decision_created could not be written ({opened.cause})"))

        decision_id = opened["decision_id"]
        if idempotency_key is None or not opened.get("idempotent_replay"):
            decision = self._decision(decision_id, anew=True)
            decision.mandate, decision.holder = mandate, opened["event"]["event_id"]
        elif opens_the_same(opened["event"], fields):
            decision = self._decision(decision_id)
            self._take_over(decision, mandate)
        else:
            raise ValueError("idempotency_key already belongs to a decision on another action")
        _latest.set(decision)
        if policy is not None:
            self.record_policy(decision_id, policy)
        return opened

    def reauthorize(self, decision_id: str, *, proposed_action: Mapping[str, Any] | None = None) -> None:
        """Take a decision up from its signed record, as after a restart. Refuses if its action may have run.

        If the record redacts part of the action, pass the original: it is checked against a signed hash.
        """
        decision = self._decision(decision_id)
        record = retried(partial(self.client.get_decision, decision_id))
        with self._reporting():
            if isinstance(record, Failure):
                raise denied("unreadable_record", f"the record could not be read ({record.cause})", decision_id)
            mandate = resumable_mandate(decision_id, record, proposed_action)
        self._expect(mandate)
        decision.learn(record)
        self._take_over(decision, mandate)

    def _take_over(self, decision: Decision, mandate: Mandate) -> None:
        """Sign that this process now holds the decision too, which tells its requests from those of the others."""
        if decision.mandate is None:
            note = Write("telemetry_ingested", {"note": "reauthorized"}, "integration", self.agent_id)
            decision.holder = self._write(decision, note)["event_id"]
            decision.mandate = mandate

    @contextmanager
    def decision_context(self, decision_id: str) -> Iterator[Self]:
        """Gate and record every tool and model call within the block.

        Leaving it raises if evidence is missing, or if a call was denied and the action never ran.
        """
        decision = self._decision(decision_id)
        scope = Scope(decision, self.read_only_tools, outer=self._scopes.get())
        _latest.set(decision)
        try:
            with setting(self._scopes, scope), self._observing(scope):
                yield self
        except BaseException as error:
            scope.abandoned = True
            if decision.ran and not isinstance(error, BridgeError):
                decision.crashed(error)
            missing = decision.flush()
            decision.unmet()
            # The app must learn that the action ran, or it may take the error as a reason to start again.
            if missing and decision.ran and isinstance(error, Exception) and not isinstance(error, type(missing)):
                raise self._flavored(missing) from error
            raise
        if problem := decision.flush() or decision.unmet():
            raise self._flavored(problem)

    @property
    def current_decision_id(self) -> str | None:
        scope = self._own_scope()
        return scope.decision.id if scope else None

    def record_policy(self, decision_id: str, policy: Mapping[str, Any]) -> dict[str, Any]:
        """Record the verdict of the app's policy. It counts once it is signed."""
        policy, decision = checked.policy(policy), self._decision(decision_id)
        actor = str(policy.get("policy_id") or "policy")
        signed = partial(setattr, decision, "verdict", policy["decision"])
        decision.blocked |= policy["decision"] in BLOCKING  # a refusal holds even if it cannot be signed
        return self._write(decision, Write("policy_evaluated", policy, "policy", actor, digest(policy), signed))

    def record_human_review(
        self, decision_id: str, *, reviewer: str, approved: bool, reason: str = ""
    ) -> dict[str, Any]:
        """Record the answer of a reviewer whom the app has authenticated."""
        if not isinstance(approved, bool):
            raise ValueError(f"approved must be True or False, not a {type(approved).__name__}")
        decision = self._decision(decision_id)
        review = plain({"approved": approved, "reviewer": checked.text("reviewer", reviewer), "reason": reason})
        write = Write("human_rejected", review, "human", review["reviewer"], digest(review["reviewer"]))
        if approved:
            write.event_type, write.on_signed = "human_approved", partial(setattr, decision, "approved", True)
        else:
            decision.rejected = True  # a refusal holds even if it cannot be signed
        return self._write(decision, write)

    def record_outcome(
        self, decision_id: str, outcome: Mapping[str, Any], *, observer: str = "application"
    ) -> dict[str, Any]:
        """Record what the downstream system reports. Recording the same outcome again adds nothing."""
        outcome, decision = checked.filled("outcome", outcome), self._decision(decision_id)
        if str(outcome.get("status")).lower() in _SUCCESSES and decision.refused_and_never_ran():
            why = "the action was refused and never ran, so it cannot have succeeded"
            raise self._flavored(denied("false_outcome", why, decision_id))
        write = Write(
            "outcome_observed", outcome, "system", checked.text("observer", observer), digest([observer, outcome])
        )
        # For a decision from another process, the outcome is the only sign of whether the action ran.
        return self._write(decision, write, ran=decision.mandate is None)

    def get_decision(self, decision_id: str) -> dict[str, Any]:
        self._flush(decision_id)
        record: dict[str, Any] = self.client.get_decision(decision_id)
        return record

    def export_evidence(self, decision_id: str, include_payloads: bool = True) -> bytes:
        self._flush(decision_id)
        bundle: bytes = self.client.export_evidence(decision_id, include_payloads=include_payloads)
        return bundle

    def flush(self) -> None:
        """Try to deliver all evidence that waits, also what failed before. `assert_healthy` tells the result."""
        for decision in list(self._decisions.values()):
            if not decision.delivered:
                decision.flush()

    def assert_healthy(self, decision_id: str | None = None) -> None:
        """Raise if Core lacks evidence of a decision: by default the latest in this thread or task, or else any."""
        for decision in self._meant(decision_id):
            if missing := decision.flush():
                raise self._flavored(missing)

    def _meant(self, decision_id: str | None) -> list[Decision]:
        if decision_id := decision_id or self.current_decision_id:
            return [self._decision(decision_id)]
        latest = _latest.get()
        return [latest] if latest and self._owns(latest) else list(self._decisions.values())

    def _flush(self, decision_id: str) -> None:
        if decision := self._decisions.get(checked.decision_id(decision_id)):
            decision.flush()

    def _write(self, decision: Decision, write: Write, *, ran: bool = False) -> dict[str, Any]:
        with self._reporting():
            return decision.write(write, ran=ran)

    def _decision(self, decision_id: str, *, anew: bool = False) -> Decision:
        checked.decision_id(decision_id)
        with self._lock:
            decision = self._decisions.pop(decision_id, None)
            if anew or decision is None:
                decision = Decision(decision_id, self._settings)
            self._decisions[decision_id] = decision
            for stale in list(islice(self._decisions.values(), max(0, len(self._decisions) - MAX_DECISIONS))):
                if stale.delivered or not stale.ran:  # evidence of an action is kept until Core has it
                    del self._decisions[stale.id]
        return decision

    def _owns(self, decision: Decision) -> bool:
        return decision.settings is self._settings

    def _own_scope(self) -> Scope | None:
        scope = self._scopes.get()
        while scope and not self._owns(scope.decision):
            scope = scope.outer
        return scope

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except BridgeError as error:
            raise self._flavored(error) from None

    def _flavored(self, error: BridgeError) -> BridgeError:
        """The error as this framework's users catch it."""
        return error

    def _expect(self, mandate: Mandate) -> None:
        """Called before a decision on this mandate is opened."""

    @contextmanager
    def _observing(self, scope: Scope) -> Iterator[None]:
        """Entered with each decision context."""
        yield
