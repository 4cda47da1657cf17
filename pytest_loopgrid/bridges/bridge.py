"""What an app calls, on either framework."""

import asyncio
import threading
from collections.abc import Callable, Collection, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from copy import copy
from functools import partial, wraps
from itertools import islice
from typing import Any, ClassVar, Concatenate, ParamSpec, Self, TypeVar

from loopgrid import LoopGrid

from pytest_loopgrid.bridges import checked
from pytest_loopgrid.bridges.connection import CoreConnection, CoreFailure
from pytest_loopgrid.bridges.context import DecisionContext
from pytest_loopgrid.bridges.errors import BridgeError, not_recorded
from pytest_loopgrid.bridges.evidence import BridgeSettings
from pytest_loopgrid.bridges.forks import renew_in_each_process
from pytest_loopgrid.bridges.gate import DecisionGate
from pytest_loopgrid.bridges.mandate import Mandate
from pytest_loopgrid.bridges.outbox import PendingEvent, fresh_key
from pytest_loopgrid.bridges.payloads import claims_success, digest, plain
from pytest_loopgrid.bridges.record import BLOCKING, TERMS, opens_the_same, resumable_mandate
from pytest_loopgrid.bridges.scope import DecisionScope
from pytest_loopgrid.bridges.wrapping import setting
from pytest_loopgrid.timeline.calls import tool_key
from pytest_loopgrid.timeline.money import Unit

MAX_DECISIONS = 10_000
"""How many decisions a bridge remembers. An older one runs only after `reauthorize`."""

_latest: ContextVar[DecisionGate | None] = ContextVar("loopgrid_latest_decision", default=None)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def async_form(
    method: Callable[Concatenate[Any, Arguments], Result],
) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Result]]:
    """The same call on a worker thread, since the SDK blocks."""

    @wraps(method)
    async def call(bridge: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        context = copy_context()
        blocking = partial(getattr(bridge, method.__name__), *args, **kwargs)
        result: Result = await asyncio.to_thread(lambda: context.run(blocking))
        _latest.set(context.get(_latest))
        return result

    return call


class Bridge:
    """Opens decisions, records what the app knows of them, and gates the tools that run in their context."""

    _framework: ClassVar[str]
    _default_agent_id: ClassVar[str]
    _scopes: ClassVar[ContextVar[DecisionScope | None]]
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
        timeout: float | None = None,
    ) -> None:
        self.workspace_id = checked.text("workspace_id", workspace_id)
        self.agent_id = checked.actor("agent_id", self._default_agent_id if agent_id is None else agent_id)
        self.client = LoopGrid(base_url, api_key, workspace_id) if client is None else client
        if timeout is not None:
            self.client = copy(self.client)  # the app may use its own for other things
            self.client.timeout = checked.seconds("timeout", timeout)
        self.read_only_tools = frozenset(map(tool_key, checked.names("read_only_tools", read_only_tools)))
        self.require_scope = require_scope
        self.capture_content = capture_content
        self._core = CoreConnection(self.client)
        self._settings = BridgeSettings(self._core, self._framework, self.agent_id, capture_content)
        self._gates: dict[str, DecisionGate] = {}
        renew_in_each_process(self)

    def renew(self) -> None:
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
        privacy_mode: str | None = None,
        idempotency_key: str | None = None,
        max_tool_calls: int = 1,
        free_arguments: Collection[str] = (),
        amount_argument: str | None = None,
        amount_unit: Unit = "dollars",
    ) -> dict[str, Any]:
        """Open a decision that allows `proposed_action` and nothing else. The answer holds its `decision_id`."""
        fields: dict[str, Any] = {
            "decision_type": checked.text("decision_type", decision_type, 120),
            "agent": checked.filled("agent", agent),
            "authority": checked.filled("authority", authority),
            "model": checked.filled("model", model),
            "context": checked.filled("context", context),
            "proposed_action": checked.filled("proposed_action", proposed_action),
        }
        checked.actor("agent.id", fields["agent"].get("id"))  # any other type breaks Core's chain for good
        checked.text("model.name", fields["model"].get("name"))
        policy = None if policy is None else checked.policy(policy)
        limit_usd, free = fields["authority"].get("limit_usd"), checked.names("free_arguments", free_arguments)
        money = None if amount_argument is None else checked.text("amount_argument", amount_argument)
        mandate = Mandate(plain(proposed_action), limit_usd, max_tool_calls, free, money, amount_unit)
        described = checked.filled("metadata", metadata) if metadata else {}
        fields["metadata"] = {**described, "framework": self._framework, TERMS: mandate.terms}
        key = fresh_key() if idempotency_key is None else checked.text("idempotency_key", idempotency_key, 160)
        self._expect(mandate)

        opened = self._create(fields, privacy_mode, key)
        # On PostgreSQL the loser of a race on one key gets the winner's event, unmarked, with an id that is nobody's.
        decision_id = opened["event"]["decision_id"]
        if decision_id != opened["decision_id"]:
            opened = {**opened, "decision_id": decision_id, "idempotent_replay": True}
        if idempotency_key is None or not opened.get("idempotent_replay"):
            gate = self._gate(decision_id, anew=True)
            gate.holder, gate.mandate = opened["event"]["event_id"], mandate
        elif opens_the_same(opened["event"], fields):
            gate = self._gate(decision_id)
            with self._reporting():
                gate.take_up(mandate)
        else:
            raise ValueError("idempotency_key already belongs to a decision on another action")
        _latest.set(gate)
        if policy is not None:
            self.record_policy(decision_id, policy)
        return opened

    def _create(self, fields: dict[str, Any], privacy_mode: str | None, key: str) -> dict[str, Any]:
        if privacy_mode is None:
            workspace = self._core.workspace()
            if isinstance(workspace, CoreFailure):
                raise self._flavored(
                    not_recorded(f"the workspace's privacy mode could not be read ({workspace.cause})")
                )
            privacy_mode = "proof_only" if workspace.get("privacy_mode") == "proof_only" else "redacted"
        create = partial(self.client.record_decision, **fields, privacy_mode=privacy_mode, idempotency_key=key)
        opened = self._core.append(create)
        if isinstance(opened, CoreFailure):
            raise self._flavored(not_recorded(f"decision_created could not be written ({opened.cause})"))
        return opened

    def reauthorize(self, decision_id: str, *, proposed_action: Mapping[str, Any] | None = None) -> None:
        """Take a decision up from its signed record, as after a restart. Refuses if its action may have run.

        If the record redacts part of the action, pass the original: it is checked against a signed hash.
        """
        gate = self._gate(decision_id)
        with self._reporting():
            record = gate.read_record()
            mandate = resumable_mandate(decision_id, record, proposed_action)
            self._expect(mandate)
            gate.learn(record)
            gate.take_up(mandate)

    def decision_context(self, decision_id: str) -> DecisionContext[Self]:
        """Gate and record every tool and model call within a `with` or `async with` block.

        Leaving it raises if evidence is missing, or if a call was denied and the action never ran.
        """
        return DecisionContext(self, partial(self._scoped, decision_id), self._flavored)

    @contextmanager
    def _scoped(self, decision_id: str) -> Iterator[DecisionScope]:
        scope = DecisionScope(self._gate(decision_id), self.read_only_tools, outer=self._scopes.get())
        _latest.set(scope.gate)
        with setting(self._scopes, scope), self._observing(scope):
            yield scope

    @property
    def current_decision_id(self) -> str | None:
        scope = self._own_scope()
        return scope.gate.id if scope else None

    def record_policy(self, decision_id: str, policy: Mapping[str, Any]) -> dict[str, Any]:
        """Record the verdict of the app's policy. It counts once it is signed."""
        policy, gate = checked.policy(policy), self._gate(decision_id)
        actor = str(policy.get("policy_id") or "policy")
        signed = partial(setattr, gate, "verdict", policy["decision"])
        gate.blocked |= policy["decision"] in BLOCKING  # a refusal holds even if it cannot be signed
        return self._write(gate, PendingEvent("policy_evaluated", policy, "policy", actor, digest(policy), signed))

    def record_human_review(
        self, decision_id: str, *, reviewer: str, approved: bool, reason: str = ""
    ) -> dict[str, Any]:
        """Record the answer of a reviewer whom the app has authenticated."""
        if not isinstance(approved, bool):
            raise ValueError(f"approved must be True or False, not a {type(approved).__name__}")
        gate = self._gate(decision_id)
        review = plain({"approved": approved, "reviewer": checked.actor("reviewer", reviewer), "reason": reason})
        event = PendingEvent("human_rejected", review, "human", review["reviewer"], digest(review["reviewer"]))
        if approved:
            event.event_type, event.on_signed = "human_approved", partial(setattr, gate, "approved", True)
        else:
            gate.rejected = True  # a refusal holds even if it cannot be signed
        return self._write(gate, event)

    def record_outcome(
        self, decision_id: str, outcome: Mapping[str, Any], *, observer: str = "application"
    ) -> dict[str, Any]:
        """Record what the downstream system reports. Recording the same outcome again adds nothing."""
        outcome, gate = checked.filled("outcome", outcome), self._gate(decision_id)
        observer = checked.actor("observer", observer)
        if claims_success(outcome):
            with self._reporting():
                gate.check_success()
        event = PendingEvent("outcome_observed", outcome, "system", observer, digest([observer, outcome]))
        # For a decision from another process, the outcome is the only sign of whether the action ran.
        return self._write(gate, event, ran=gate.mandate is None)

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
        for gate in list(self._gates.values()):
            if not gate.evidence.delivered:
                gate.flush()

    def assert_healthy(self, decision_id: str | None = None) -> None:
        """Raise if Core lacks evidence of a decision: by default the latest in this thread or task, or else any."""
        for gate in self._meant(decision_id):
            if missing := gate.flush():
                raise self._flavored(missing)

    astart_decision = async_form(start_decision)
    areauthorize = async_form(reauthorize)
    arecord_policy = async_form(record_policy)
    arecord_human_review = async_form(record_human_review)
    arecord_outcome = async_form(record_outcome)
    aget_decision = async_form(get_decision)
    aexport_evidence = async_form(export_evidence)
    aflush = async_form(flush)
    aassert_healthy = async_form(assert_healthy)

    def _meant(self, decision_id: str | None) -> list[DecisionGate]:
        if decision_id := decision_id or self.current_decision_id:
            return [self._gate(decision_id)]
        latest = _latest.get()
        return [latest] if latest and self._owns(latest) else list(self._gates.values())

    def _flush(self, decision_id: str) -> None:
        if gate := self._gates.get(checked.decision_id(decision_id)):
            gate.flush()

    def _write(self, gate: DecisionGate, event: PendingEvent, *, ran: bool = False) -> dict[str, Any]:
        with self._reporting():
            return gate.write(event, ran=ran)

    def _gate(self, decision_id: str, *, anew: bool = False) -> DecisionGate:
        checked.decision_id(decision_id)
        with self._lock:
            gate = self._gates.pop(decision_id, None)
            if anew or gate is None:
                gate = DecisionGate(decision_id, self._settings)
            self._gates[decision_id] = gate
            for stale in list(islice(self._gates.values(), max(0, len(self._gates) - MAX_DECISIONS))):
                if stale.evidence.delivered or not stale.ran:  # evidence of an action is kept until Core has it
                    del self._gates[stale.id]
        return gate

    def _owns(self, gate: DecisionGate) -> bool:
        return gate.settings is self._settings

    def _own_scope(self) -> DecisionScope | None:
        scope = self._scopes.get()
        while scope and not self._owns(scope.gate):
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
    def _observing(self, scope: DecisionScope) -> Iterator[None]:
        """Entered with each decision context."""
        yield
