"""Stored evidence as Core answers it. Every view is built afresh, so a caller may do what it likes with one."""

import json

from pytest_loopgrid.standins.core.chain import Link
from pytest_loopgrid.standins.core.messages import Doc
from pytest_loopgrid.standins.core.rules import lifecycle
from pytest_loopgrid.standins.core.store import Checkpoint, Event, Store, StoredDecision, db_time

DECISION_OBJECTS = ("agent", "authority", "model", "context", "input", "proposed_action", "metadata")


def proof(link: Link) -> Doc:
    return {
        "content_hash": link.content_hash,
        "previous_chain_hash": link.previous_hash,
        "chain_hash": link.chain_hash,
        "signature": link.signature,
        "key_id": link.key_id,
        "signature_algorithm": "Ed25519",
    }


def signed_event(stored: Event) -> Doc:
    """An event with its signed payload."""
    link = stored.link
    view: Doc = json.loads(link.content)
    if stored.signed_payload:
        view["payload"] = json.loads(stored.signed_payload)
    view["proof"] = proof(link)
    view["seq"] = link.seq
    return view


def event(store: Store, stored: Event) -> Doc:
    """An event with its visible payload."""
    view = signed_event(stored)
    if vaulted := store.vault.get(stored.event_id):
        signed = view["payload"]
        if vaulted.payload:
            view["payload"], view["signed_payload"] = json.loads(vaulted.payload), signed
        view["payload_available"] = available = vaulted.payload is not None
        view["payload_status"] = {
            "mode": "encrypted_vault",
            "payload_id": signed["payload_ref"],
            "available": available,
            "sha256": signed["payload_sha256"],
            "expires_at": vaulted.expires_at,
            "erased_at": vaulted.erased_at,
            "erasure_reason": vaulted.erasure_reason,
        }
    return view


def summary(store: Store, decision: StoredDecision) -> Doc:
    first = decision.events[0]
    opening = store.visible_payload(first)
    progress = store.progress(decision)
    view = {
        "decision_id": decision.decision_id,
        "workspace_id": decision.workspace_id,
        "privacy_mode": first.privacy_mode,
        "decision_type": "protected_decision" if first.privacy_mode == "proof_only" else opening.get("decision_type"),
        "service_name": opening.get("service_name"),
        "created_at": json.loads(first.link.content)["occurred_at"],
        "approval_event": progress.review,
        "event_count": len(decision.events),
        "lifecycle": lifecycle.describe(progress),
    }
    for name in DECISION_OBJECTS:
        view[name] = opening.get(name, {})
    for role in ("policy", "approval", "tool", "outcome", "last_replay"):
        view[role] = store.visible_payload(decision.latest[role]) if role in decision.latest else None
    return view


def verification(store: Store, workspace_id: str, decision: StoredDecision | None = None) -> Doc:
    """The state of the whole workspace's chain. A decision only narrows the count of checked events."""
    chain = store.workspace(workspace_id).chain
    failures = []
    for link, reasons in chain.failures():
        body = json.loads(link.content)
        ids = {"event_id": body["event_id"], "decision_id": body["decision_id"]}
        failures.append({"seq": link.seq, **ids, "reasons": list(reasons)})
    return {
        "valid": not failures,
        "checked_events": len(decision.events if decision else chain.links),
        "total_ledger_events": len(chain.links),
        "failures": failures,
        "key_id": store.signer.key_id,
        "signature_algorithm": "Ed25519",
        "signer_provider": "local_ed25519",
        "workspace_id": workspace_id,
        "algorithm": "Ed25519 + SHA-256 workspace hash chain",
        "chain_scope": "workspace",
    }


def failure_sentences(verified: Doc) -> list[str]:
    """A verification's failures, for people."""
    return [
        f"event {failure['event_id']} of decision {failure['decision_id']} (number {failure['seq']}, workspace "
        f"{verified['workspace_id']!r}) does not verify: {', '.join(failure['reasons'])}"
        for failure in verified["failures"]
    ]


def signer(store: Store) -> Doc:
    return {
        "provider": "local_ed25519",
        "algorithm": "Ed25519",
        "key_id": store.signer.key_id,
        "hardware_backed": False,
        "production_recommendation": "Never trust this key outside tests: anyone can derive it from the test's seed.",
    }


def checkpoint(workspace_id: str, stored: Checkpoint) -> Doc:
    return {
        "checkpoint_id": stored.checkpoint_id,
        "workspace_id": workspace_id,
        "ledger_seq": stored.head.seq,
        "chain_hash": stored.head.chain_hash,
        "created_at": db_time(stored.created_at),
        "signature": stored.head.signature,
        "key_id": stored.head.key_id,
        "signature_algorithm": "Ed25519",
        "timestamp_provider": "not_configured",
        "timestamp_status": "not_configured",
        "external_timestamp": False,
    }


def timestamping() -> Doc:
    note = "A test Core has no timestamp authority, and its clock follows from the seed."
    return {"configured": False, "external_timestamp": False, "provider": "not_configured", "note": note}
