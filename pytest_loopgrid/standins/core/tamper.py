"""Corrupting stored evidence on purpose, so that a test can see verification fail."""

import json
from collections.abc import Mapping
from typing import Any

from pytest_loopgrid.faults import check_choice, check_occurrence
from pytest_loopgrid.standins.core.chain import Signer, canonical, digest, seal
from pytest_loopgrid.standins.core.rules.lifecycle import EVENT_TYPES
from pytest_loopgrid.standins.core.store import Event, Store, StoredDecision, Workspace

MODES = ("edit", "drop", "reorder", "resign")


def tamper(store: Store, event_type: str, mode: str, occurrence: int, changes: Mapping[str, Any] | None) -> None:
    check_choice("an event type", event_type, EVENT_TYPES)
    check_occurrence(occurrence)
    check_choice("a way to tamper", mode, MODES)
    if changes is not None and mode in ("drop", "reorder"):
        raise ValueError(f"payload goes with the modes edit and resign, not with {mode}.")
    stored = sorted((event for each in store.decisions.values() for event in each.events), key=lambda e: e.link.seq)
    candidates = [event for event in stored if event.event_type == event_type]
    if len(candidates) < occurrence:
        raise LookupError(f"Core holds {len(candidates)} {event_type} events, so number {occurrence} is not there.")

    target = candidates[occurrence - 1]
    workspace = store.workspaces[store.decisions[target.decision_id].workspace_id]
    events = [event for event in stored if store.decisions[event.decision_id].workspace_id == workspace.workspace_id]
    index = events.index(target)
    if mode == "drop":
        del events[index]
    elif mode == "reorder":
        _swap(events, index)
    else:
        events[index] = _edited(store, target, {"tampered": True} if changes is None else changes)
        if mode == "resign":
            _resign(events, index)
    _put_back(store, workspace, events)


def _swap(events: list[Event], index: int) -> None:
    if len(events) < 2:
        raise LookupError("The workspace holds one event, so there is none to swap it with.")
    index = min(index, len(events) - 2)
    first, second = events[index : index + 2]
    events[index] = second._replace(link=second.link._replace(seq=first.link.seq))
    events[index + 1] = first._replace(link=first.link._replace(seq=second.link.seq))


def _edited(store: Store, event: Event, changes: Mapping[str, Any]) -> Event:
    """The event with a new payload and a commitment to match, under its old proof."""
    before = store.visible_payload(event)
    payload = before | json.loads(canonical(dict(changes)))
    if canonical(payload) == canonical(before):
        raise ValueError(f"The event's payload already holds {dict(changes)!r}, so this would change nothing.")
    body = json.loads(event.link.content)
    body["payload_commitment"] = digest(payload)
    if vaulted := store.vault.get(event.event_id):
        body["payload"]["payload_sha256"] = body["payload_commitment"]
        store.vault[event.event_id] = vaulted._replace(payload=vaulted.payload and canonical(payload))
    else:
        body["payload"] = payload
        event = event._replace(signed_payload=canonical(payload))
    return event._replace(link=event.link._replace(content=canonical(body)))


def _resign(events: list[Event], start: int) -> None:
    forger, previous_hash = Signer("a forger"), events[start].link.previous_hash
    for index, event in enumerate(events[start:], start):
        link = seal(event.link.seq, event.link.content, previous_hash, forger)
        events[index], previous_hash = event._replace(link=link), link.chain_hash


def _put_back(store: Store, workspace: Workspace, events: list[Event]) -> None:
    """Make these the workspace's events, in the chain and in every index."""
    workspace.chain.rewrite([event.link for event in events])
    for decision_id in workspace.decision_ids:
        store.decisions[decision_id] = StoredDecision(decision_id, workspace.workspace_id)
    for event in events:
        store.decisions[event.decision_id].add(event)
    store.decisions = {name: decision for name, decision in store.decisions.items() if decision.events}
    workspace.decision_ids = [name for name in workspace.decision_ids if name in store.decisions]
    by_id = {event.event_id: event for event in events}
    workspace.by_idempotency_key = {
        key: by_id[event.event_id] for key, event in workspace.by_idempotency_key.items() if event.event_id in by_id
    }
