"""Bundles, and what verification makes of tampering."""

import io
import zipfile

import pytest
from core.support import decide, event_types, pay, status_of
from loopgrid_verify import verify_bundle

from pytest_loopgrid.standins.core import Core
from pytest_loopgrid.standins.core.chain import Chain, Signer


def bundle_of(core):
    client = core.client()
    decision = pay(client)
    decide(client)
    client.checkpoint()
    return client.export_evidence(decision)


def test_a_bundle_is_attested_under_the_pinned_key_and_no_other():
    core = Core()
    bundle = io.BytesIO(bundle_of(core))
    verdict = verify_bundle(bundle, expected_key_id=core.key_id)

    assert (verdict["valid"], verdict["bundle_integrity"]["status"], verdict["warnings"]) == (True, "attested", [])
    assert not verify_bundle(bundle, expected_key_id=Core(seed=1).key_id)["valid"]


def test_the_same_seed_and_calls_give_the_same_bytes():
    assert bundle_of(Core(seed=7)) == bundle_of(Core(seed=7)) != bundle_of(Core(seed=8))


def test_a_bundle_says_that_it_is_test_evidence_and_keeps_text_as_text():
    client = Core().client()
    decision = client.record_decision(decision_type="<script>", agent={"id": "<img>"})["decision_id"]
    archive = zipfile.ZipFile(io.BytesIO(client.export_evidence(decision)))
    report = archive.read("report.html")

    assert b"test evidence" in archive.read("README.txt")
    assert b"test evidence" in report
    assert b"&lt;script&gt;" in report
    assert b"<img>" not in report


def test_a_bundle_without_payloads_holds_none():
    client = Core().client()
    decision = client.record_decision(decision_type="hush", input={"note": "hush"})["decision_id"]
    archive = zipfile.ZipFile(io.BytesIO(client.export_evidence(decision, include_payloads=False)))

    assert [name for name in archive.namelist() if b"hush" in archive.read(name)] == []


@pytest.mark.parametrize("privacy_mode", ["full", "redacted", "proof_only"])
@pytest.mark.parametrize("event_type", ["decision_created", "model_completed"])
@pytest.mark.parametrize(
    ("mode", "reason"),
    [
        ("edit", "content_hash_mismatch"),
        ("drop", "previous_chain_hash_mismatch"),
        ("reorder", "previous_chain_hash_mismatch"),
        ("resign", "signing_key_not_loaded"),
    ],
)
def test_tampering_is_caught_after_a_verification_has_passed(privacy_mode, event_type, mode, reason):
    core = Core()
    client = core.client()
    decision = decide(client, privacy_mode=privacy_mode)
    client.model_completed(decision, {"text": "pay"})
    client.tool_executed(decision, {"amount": 25})
    assert client.verify_workspace()["valid"]
    assert core.chain_failures() == []

    core.tamper(event_type, mode)
    client.outcome_observed(decision, {})

    assert reason in client.verify_workspace()["failures"][0]["reasons"]
    assert client.get_decision(decision)["coverage"]["state"] == "integrity_alert"
    assert reason in core.chain_failures()[0]
    # A bundle holds one stretch of the chain, so it cannot show that events before that stretch are gone.
    unseen = (event_type, mode) == ("decision_created", "drop")
    assert verify_bundle(io.BytesIO(client.export_evidence(decision)))["valid"] == unseen


@pytest.mark.parametrize("privacy_mode", ["full", "redacted"])
def test_an_edit_shows_in_the_evidence_and_fails_that_event_alone(privacy_mode):
    core = Core()
    client = core.client()
    pay(client)
    decision = pay(client, privacy_mode=privacy_mode)

    core.tamper("tool_executed", occurrence=2, payload={"amount": 7})

    assert client.get_decision(decision)["summary"]["tool"] == {"tool": "refund", "amount": 7}
    assert [failure["seq"] for failure in client.verify_workspace()["failures"]] == [9]


def test_only_a_checkpoint_shows_a_cut_tail():
    plain, checkpointed = Core(), Core()
    decision = pay(plain.client())
    pay(checkpointed.client())
    checkpointed.client().checkpoint()

    for core in (plain, checkpointed):
        core.tamper("outcome_observed", "drop")
        assert "outcome_observed" not in event_types(core.client(), decision)
        decide(core.client())
        assert core.client().verify_workspace()["valid"]

    assert plain.chain_failures() == []
    assert "no longer holds event number 5" in checkpointed.chain_failures()[0]


def test_dropping_a_decisions_only_event_drops_the_decision_and_fails_its_workspace():
    core = Core()
    client = core.client(workspace_id="blue")
    dropped, _ = decide(client, idempotency_key="k"), decide(client)

    core.tamper("decision_created", "drop")

    assert status_of(client.get_decision, dropped) == 404
    assert decide(client, idempotency_key="k") != dropped
    assert "workspace 'blue'" in core.chain_failures()[0]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["tool_executed"], {}, "holds 0 tool_executed events"),
        (["decision_created", "burn"], {}, "Choose from edit, drop, reorder, resign"),
        (["decision_created", "reorder"], {}, "none to swap it with"),
        (["decision_created", "drop"], {"payload": {}}, "goes with the modes edit and resign"),
        (["decision_created"], {"payload": {"decision_type": "refund"}}, "would change nothing"),
    ],
)
def test_tampering_that_would_do_nothing_is_refused(arguments, options, message):
    core = Core()
    decide(core.client())

    with pytest.raises((LookupError, ValueError), match=message):
        core.tamper(*arguments, **options)
    assert core.chain_failures() == []


def test_a_chain_checks_signatures():
    chain = Chain(Signer("ours"))
    link = chain.append({"n": 1}, 1)

    chain.rewrite([link._replace(signature=Signer("theirs").sign(link.chain_hash))])

    assert [failure.reasons for failure in chain.failures()] == [("signature_invalid",)]
