"""Appending evidence: idempotency, the lifecycle's gate, the privacy modes and the signature."""

import json
from collections.abc import Iterator
from datetime import timedelta
from hashlib import sha256
from typing import NamedTuple

from pytest_loopgrid.standins.core.chain import canonical
from pytest_loopgrid.standins.core.errors import Conflict, Crash
from pytest_loopgrid.standins.core.messages import Doc
from pytest_loopgrid.standins.core.rules import hazards, lifecycle
from pytest_loopgrid.standins.core.rules.privacy import redact
from pytest_loopgrid.standins.core.settings import CoreSettings
from pytest_loopgrid.standins.core.store import Event, Store, StoredDecision, Vaulted, Workspace, db_time
from pytest_loopgrid.timeline.writes import Write


class Draft(NamedTuple):
    """An event as it is submitted."""

    event_type: str
    actor_type: str
    actor_id: str
    payload: Doc
    privacy_mode: str | None = None
    idempotency_key: str | None = None


class Appender:
    """Appends the events of one request, and remembers them for the watchers."""

    def __init__(self, store: Store, settings: CoreSettings) -> None:
        self._store = store
        self._settings = settings
        self._journal: list[tuple[Draft, Event, bool]] = []
        self.breaks: list[str] = []

    def open_decision(self, workspace_id: str, draft: Draft) -> tuple[Event, bool]:
        """The decision's first event, and whether it is an earlier event that has the same idempotency key."""
        store = self._store
        workspace = store.open_workspace(workspace_id)
        if known := _known(workspace, draft):
            self._journal.append((draft, known, False))
            return known, True
        decision_id = store.ids.new("dec_", 24, store.salt)
        return self._seal(workspace, decision_id, draft, draft.privacy_mode or workspace.privacy_mode), False

    def append(self, decision: StoredDecision, draft: Draft) -> Event:
        workspace = self._store.workspaces[decision.workspace_id]
        if known := _known(workspace, draft):
            if known.decision_id != decision.decision_id:
                raise Conflict("idempotency_conflict", "This idempotency key belongs to another decision.")
            self._journal.append((draft, known, False))
            return known
        if self._settings.enforce_lifecycle:
            lifecycle.admit(draft.event_type, self._store.progress(decision))
        return self._seal(workspace, decision.decision_id, draft, draft.privacy_mode or decision.events[0].privacy_mode)

    def writes(self) -> Iterator[Write]:
        for draft, event, stored in self._journal:
            yield Write(
                draft.event_type,
                event.decision_id,
                draft.payload,
                draft.actor_id,
                draft.idempotency_key,
                stored=stored,
                seq=event.link.seq,
                signed=event.link.content,
            )

    def _seal(self, workspace: Workspace, decision_id: str, draft: Draft, mode: str) -> Event:
        store = self._store
        if draft.idempotency_key == "" and "" in workspace.by_idempotency_key:
            raise Crash("idempotency_key", "is empty for the second time in this workspace")
        event_id, now = store.ids.new("evt_", 24), store.clock.tick()
        submitted = canonical(draft.payload)
        commitment = sha256(submitted).hexdigest()

        signed: Doc
        if mode == "full":
            signed = {"disclosure": "encrypted", "payload_ref": store.ids.new("pld_", 24), "payload_sha256": commitment}
            store.vault[event_id] = Vaulted(submitted, db_time(now + timedelta(workspace.retention_days)))
        elif mode == "redacted":
            signed = redact(draft.payload, workspace.redaction_fields)
        else:
            signed = {"proof_only": True, "payload_sha256": commitment}
        if harm := hazards.damage(draft.event_type, draft.payload, draft.payload if mode == "full" else signed):
            self.breaks.append(harm)

        body = {
            "actor": {"id": draft.actor_id, "type": draft.actor_type},
            "decision_id": decision_id,
            "event_id": event_id,
            "event_type": draft.event_type,
            "occurred_at": now.isoformat(),
            "payload": signed,
            "payload_commitment": commitment,
            "privacy_mode": mode,
            "workspace_id": workspace.workspace_id,
        }
        store.seq += 1
        link = workspace.chain.append(body, store.seq)
        as_given = None if mode == "full" else json.dumps(signed).encode()
        event = Event(event_id, draft.event_type, decision_id, mode, link, as_given)
        store.add(event, workspace)
        if draft.idempotency_key is not None:
            workspace.by_idempotency_key[draft.idempotency_key] = event
        self._journal.append((draft, event, True))
        return event


def _known(workspace: Workspace, draft: Draft) -> Event | None:
    return workspace.by_idempotency_key.get(draft.idempotency_key) if draft.idempotency_key else None
