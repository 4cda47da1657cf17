"""The evidence bundle: a ZIP of one decision that `loopgrid-verify` can check offline."""

import io
import json
import zipfile
from hashlib import sha256
from html import escape
from typing import Any

from pytest_loopgrid.standins.core import views
from pytest_loopgrid.standins.core.chain import Signer, digest
from pytest_loopgrid.standins.core.messages import Doc
from pytest_loopgrid.standins.core.rules.coverage import coverage, member
from pytest_loopgrid.standins.core.settings import EVIDENCE_PROFILE, VERSION
from pytest_loopgrid.standins.core.store import Store, StoredDecision

_BUNDLE_SCHEMA = "loopgrid/evidence-bundle/2"
_ATTESTATION_SCHEMA = "loopgrid/bundle-attestation/1"
_NOTICE = (
    "This is test evidence from pytest-loopgrid's in-memory Core. Its signing key is derived from a seed and is "
    "public knowledge: anyone can forge such a bundle, and it proves nothing about a real decision."
)
_FILES = {
    "decision": "decision.json",
    "signed_events": "events.jsonl",
    "chain_witnesses": "chain-witness.jsonl",
    "signer": "signer.json",
    "verification": "verification.json",
    "lifecycle": "lifecycle.json",
    "public_key": "public-key.pem",
    "report": "report.html",
    "readme": "README.txt",
    "policy": "policy/policy.json",
    "disclosures": "disclosures.jsonl",
}
_ATTESTATION_FILE = "bundle-attestation.json"
_NEVER_WITHHELD = ("decision_id", "workspace_id", "privacy_mode", "created_at", "event_count", "lifecycle")


def export(store: Store, decision: StoredDecision, *, include_payloads: bool) -> bytes:
    ids = {"decision_id": decision.decision_id, "workspace_id": decision.workspace_id}
    summary = views.summary(store, decision)
    integrity = views.verification(store, decision.workspace_id, decision)
    covered = coverage(summary, chain_valid=integrity["valid"])
    events = [views.signed_event(event) for event in decision.events]
    checkpoint, witnesses = _surroundings(store, decision)
    command = f"loopgrid-verify loopgrid-evidence-{decision.decision_id}.zip --expected-key-id {store.signer.key_id}"

    if include_payloads:
        shown, disclosures = summary, _disclosures(store, decision)
    else:
        withheld = {"decision_type": "withheld", "payload_disclosure": "withheld_by_export_option"}
        shown, disclosures = {name: summary[name] for name in _NEVER_WITHHELD} | withheld, []
    policy = shown.get("policy")

    contents = {
        "decision": _json(shown),
        "signed_events": _json_lines(events),
        "chain_witnesses": _json_lines(witnesses),
        "signer": _json(views.signer(store) | {"trust_model": _NOTICE, "public_key_file": _FILES["public_key"]}),
        "verification": _json(
            {
                **ids,
                "verified_at_export": integrity["valid"],
                "integrity": integrity,
                "coverage": covered,
                "lifecycle": summary["lifecycle"],
                "offline_command": command,
            }
        ),
        "lifecycle": _json(summary["lifecycle"]),
        "public_key": store.signer.public_pem,
        "report": _report(shown, events, covered),
        "readme": f"TEST EVIDENCE\n\n{_NOTICE}\n\nTo check that the bundle is intact:\n\n    {command}\n",
    }
    if policy:
        contents["policy"] = _json(policy)
    if disclosures:
        contents["disclosures"] = _json_lines(disclosures)

    manifest = {
        "format": "LoopGrid Decision Evidence Bundle",
        "bundle_schema": _BUNDLE_SCHEMA,
        "version": EVIDENCE_PROFILE,
        "software_version": VERSION,
        **ids,
        "privacy_mode": summary["privacy_mode"],
        "decision_type": summary["decision_type"] if include_payloads else None,
        "capture_source": member(shown.get("metadata"), "capture_source"),
        "policy": _policy_reference(policy) if policy else None,
        "lifecycle": summary["lifecycle"],
        "event_count": len(events),
        "disclosure_count": len(disclosures),
        "payloads_included": include_payloads,
        "ledger_span": {
            "first_seq": events[0]["seq"],
            "last_seq": events[-1]["seq"],
            "witness_count": len(witnesses),
            "scope": "workspace-isolated chain segment",
        },
        "integrity": integrity,
        "evidence_coverage": covered,
        "signer": views.signer(store),
        "checkpoint": checkpoint,
        "files": {role: name if role in contents else None for role, name in _FILES.items()}
        | {"bundle_attestation": _ATTESTATION_FILE, "timestamp": None},
        "bundle_integrity": {
            "mode": "signed_file_attestation",
            "attestation_schema": _ATTESTATION_SCHEMA,
            "attestation_file": _ATTESTATION_FILE,
            "hash_algorithm": "SHA-256",
        },
        "independent_verification": command,
        "cryptographic_profile": f"LoopGrid Evidence Profile {EVIDENCE_PROFILE}",
        "legal_note": _NOTICE,
    }
    members = {"manifest.json": _json(manifest)} | {_FILES[role]: text for role, text in contents.items()}
    return _zip(members | {_ATTESTATION_FILE: _json(_attestation(members, ids, store.signer))})


def _surroundings(store: Store, decision: StoredDecision) -> tuple[Doc | None, list[Doc]]:
    """The newest checkpoint that covers the decision, and the proofs of other decisions' events up to there."""
    workspace = store.workspaces[decision.workspace_id]
    first, last = decision.events[0].link.seq, decision.events[-1].link.seq
    checkpoint = next((each for each in reversed(workspace.checkpoints) if each.head.seq >= last), None)
    span = workspace.chain.between(first, checkpoint.head.seq if checkpoint else last)
    own = {event.link.seq for event in decision.events}
    witnesses = [{"seq": link.seq, "opaque": True, "proof": views.proof(link)} for link in span if link.seq not in own]
    return views.checkpoint(workspace.workspace_id, checkpoint) if checkpoint else None, witnesses


def _disclosures(store: Store, decision: StoredDecision) -> list[Doc]:
    events = (views.event(store, event) for event in decision.events)
    return [
        {name: event[name] for name in ("event_id", "payload_commitment", "payload")}
        for event in events
        if event.get("payload_available")
    ]


def _policy_reference(policy: Doc) -> Doc:
    copied = {name: policy.get(name) for name in ("version", "policy_digest", "input_commitment")}
    return {"id": policy.get("policy_id"), **copied}


def _attestation(members: dict[str, str], ids: Doc, signer: Signer) -> Doc:
    statement = {
        "attestation_schema": _ATTESTATION_SCHEMA,
        "bundle_schema": _BUNDLE_SCHEMA,
        **ids,
        "hash_algorithm": "SHA-256",
        "files": {name: sha256(text.encode()).hexdigest() for name, text in members.items()},
        "signer": {"key_id": signer.key_id, "algorithm": "Ed25519"},
    }
    sealed = digest(statement)
    return statement | {"attestation_digest": sealed, "signature": signer.sign(sealed)}


def _report(summary: Doc, events: list[Doc], covered: Doc) -> str:
    title = escape(f"Test evidence for {summary['decision_id']}")
    standing = f"{summary['decision_type']}: {summary['lifecycle']['label']}. {covered['label']}, {covered['score']}%."
    rows = [(event["seq"], event["occurred_at"], event["event_type"], event["actor"]["id"]) for event in events]
    table = "\n".join("<tr>" + "".join(f"<td>{escape(str(cell))}</td>" for cell in row) + "</tr>" for row in rows)
    return (
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{title}</title>\n<h1>{title}</h1>\n'
        f"<p><strong>{escape(_NOTICE)}</strong></p>\n<p>{escape(standing)}</p>\n"
        f"<table>\n<tr><th>Number</th><th>Time</th><th>Event</th><th>Actor</th></tr>\n{table}\n</table>\n</html>\n"
    )


def _json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _json_lines(rows: list[Doc]) -> str:
    return "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)


def _zip(members: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in members.items():
            entry = zipfile.ZipInfo(name)  # Undated and always marked as from Unix, so that the bytes never vary.
            entry.create_system, entry.external_attr = 3, 0o644 << 16
            archive.writestr(entry, text, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
