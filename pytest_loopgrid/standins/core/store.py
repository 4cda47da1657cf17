"""What an in-memory Core holds. Records are immutable, so a copy only has to duplicate the indexes."""

import json
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from pytest_loopgrid.standins.core.chain import Chain, Link, Signer, canonical, digest
from pytest_loopgrid.standins.core.messages import Doc
from pytest_loopgrid.standins.core.rules.lifecycle import ADJUDICATED, APPROVED, REJECTED, Progress
from pytest_loopgrid.standins.core.seeded import Clock, Ids

# The member of a decision's summary that shows the latest event of each type.
ROLES = {
    "policy_evaluated": "policy",
    APPROVED: "approval",
    REJECTED: "approval",
    ADJUDICATED: "approval",
    "tool_requested": "tool",
    "tool_executed": "tool",
    "mcp_tool_requested": "tool",
    "outcome_observed": "outcome",
    "replay_executed": "last_replay",
}

_REFUND_RULE = canonical(
    {"type": "amount_threshold", "field": "amount", "auto_approve_max": 500, "hard_limit": 1500, "currency": "USD"}
)


def db_time(moment: datetime) -> str:
    """A time as the real Core gives it on anything but an event: with no offset."""
    return moment.isoformat().removesuffix("+00:00")


class Event(NamedTuple):
    """A link of the chain, with the parts of its content that the indexes need."""

    event_id: str
    event_type: str
    decision_id: str
    privacy_mode: str
    link: Link
    signed_payload: bytes | None
    """Unless the mode is `full`. Answers keep its key order, which the link's canonical content has lost."""


class Vaulted(NamedTuple):
    """The payload of a `full` event, kept apart from the chain so that it can be erased."""

    payload: bytes | None
    expires_at: str
    erased_at: str | None = None
    erasure_reason: str | None = None


class Policy(NamedTuple):
    workspace_id: str
    policy_id: str
    name: str
    version: str
    rule: bytes
    active: bool
    created_at: datetime

    def describe(self) -> Doc:
        identity = {
            "workspace_id": self.workspace_id,
            "policy_id": self.policy_id,
            "version": self.version,
            "rule": json.loads(self.rule),
        }
        described = {"name": self.name, "active": self.active, "created_at": db_time(self.created_at)}
        return identity | described | {"policy_digest": digest(identity)}


class Key(NamedTuple):
    key_id: str
    secret: str
    workspace_id: str
    name: str
    description: str
    scopes: tuple[str, ...]
    created_at: datetime
    expires_at: datetime | None
    rotated_from_key_id: str | None = None
    last_used_at: datetime | None = None
    revoked: bool = False

    def status(self, now: datetime) -> str:
        return "revoked" if self.revoked else "expired" if self.expired(now) else "active"

    def expired(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now


class Checkpoint(NamedTuple):
    checkpoint_id: str
    head: Link
    created_at: datetime


@dataclass(slots=True)
class StoredDecision:
    decision_id: str
    workspace_id: str
    events: list[Event] = field(default_factory=list)
    types: set[str] = field(default_factory=set)
    latest: dict[str, Event] = field(default_factory=dict)
    """By role."""

    def add(self, event: Event) -> None:
        self.events.append(event)
        self.types.add(event.event_type)
        if role := ROLES.get(event.event_type):
            self.latest[role] = event

    def copy(self) -> "StoredDecision":
        return StoredDecision(
            self.decision_id, self.workspace_id, self.events.copy(), self.types.copy(), self.latest.copy()
        )


@dataclass(slots=True)
class Workspace:
    workspace_id: str
    chain: Chain
    created_at: datetime
    name: str = "Acme Support"
    environment: str = "development"
    privacy_mode: str = "full"
    retention_days: int = 90
    redaction_fields: tuple[str, ...] = ()
    checkpoints: list[Checkpoint] = field(default_factory=list)
    decision_ids: list[str] = field(default_factory=list)
    by_idempotency_key: dict[str, Event] = field(default_factory=dict)

    def copy(self) -> "Workspace":
        return replace(
            self,
            chain=self.chain.copy(),
            checkpoints=self.checkpoints.copy(),
            decision_ids=self.decision_ids.copy(),
            by_idempotency_key=self.by_idempotency_key.copy(),
        )


class Store:
    def __init__(self, seed: int) -> None:
        self.signer = Signer(f"pytest-loopgrid core {seed}")
        self.ids = Ids(seed)
        self.clock = Clock(seed)
        self.salt = ""
        self.seq = 0
        self.workspaces: dict[str, Workspace] = {}
        self.decisions: dict[str, StoredDecision] = {}
        self._unshared: set[str] = set()  # Decisions that no copy of this store holds, so they may change in place.
        self.vault: dict[str, Vaulted] = {}  # By event id.
        self.keys: dict[str, Key] = {}  # By secret.
        refunds = Policy("default", "refund-policy", "Refund authority", "17.3", _REFUND_RULE, True, self.clock.now)
        self.policies: dict[str, tuple[Policy, ...]] = {"default": (refunds,)}  # By workspace, which need not exist.
        self.open_workspace("default")

    def copy(self) -> "Store":
        twin = copy(self)
        twin.ids, twin.clock = self.ids.copy(), copy(self.clock)
        twin.workspaces = {name: workspace.copy() for name, workspace in self.workspaces.items()}
        twin.decisions, twin._unshared, self._unshared = self.decisions.copy(), set(), set()
        twin.vault, twin.keys, twin.policies = self.vault.copy(), self.keys.copy(), self.policies.copy()
        return twin

    def workspace(self, workspace_id: str) -> Workspace:
        """The workspace, or an empty one that is not kept: reading creates nothing."""
        return self.workspaces.get(workspace_id) or Workspace(workspace_id, Chain(self.signer), self.clock.now)

    def open_workspace(self, workspace_id: str) -> Workspace:
        """The workspace, created if need be."""
        return self.workspaces.setdefault(workspace_id, self.workspace(workspace_id))

    def add(self, event: Event, workspace: Workspace) -> None:
        """Index an event under its decision, which it opens if it is the first."""
        name = event.decision_id
        if name not in self.decisions:
            self.decisions[name] = StoredDecision(name, workspace.workspace_id)
            workspace.decision_ids.append(name)
        elif name not in self._unshared:
            self.decisions[name] = self.decisions[name].copy()
        self._unshared.add(name)
        self.decisions[name].add(event)

    def visible_payload(self, event: Event) -> Any:
        """A fresh copy of the payload as answers show it: the vault's if it is there, else the signed one."""
        vaulted = self.vault.get(event.event_id)
        if vaulted and vaulted.payload:
            return json.loads(vaulted.payload)
        return json.loads(event.signed_payload) if event.signed_payload else json.loads(event.link.content)["payload"]

    def progress(self, decision: StoredDecision) -> Progress:
        policy, review = decision.latest.get("policy"), decision.latest.get("approval")
        verdict = self.visible_payload(policy).get("decision") if policy else None
        return Progress(decision.types, verdict, review.event_type if review else None)

    def erase(self, events: list[Event], reason: str) -> int:
        """Empty these events' vault entries, and count those that held something."""
        held = [event.event_id for event in events if (entry := self.vault.get(event.event_id)) and entry.payload]
        now = db_time(self.clock.tick())
        for event_id in held:
            self.vault[event_id] = Vaulted(None, self.vault[event_id].expires_at, now, reason)
        return len(held)
