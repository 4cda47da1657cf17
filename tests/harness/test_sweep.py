import json
from contextlib import suppress
from functools import partial
from uuid import uuid4

import desk
import pytest
from httpx import HTTPError

from pytest_loopgrid import AuditError, Harness, call
from pytest_loopgrid.timeline import ModelRequest

REFUND = call("refund", order="A1", amount=25)


@pytest.fixture(autouse=True)
def _set_up(harness):
    harness.sandbox.replace(desk.pay, tool="refund")
    harness.model.script(REFUND, "Done.")
    harness.reviewer.script(True)


def agent(harness, proposed=REFUND.arguments, **options):
    decision = desk.decide(verdict="human_approval_required", action={"tool": "refund", "arguments": proposed})
    results = []
    while asked := desk.ask_model(harness, *results):
        allowed = not results and proposed.items() <= asked.arguments.items()
        allowed = allowed and desk.sign_review(decision, harness.reviewer(proposed))
        results.append(allowed and desk.execute(decision, **asked.arguments, **options))


def causes(sweep):
    return {finding.code: finding.faults for finding in sweep.findings}


def test_every_family_of_fault_has_a_stable_id_and_a_verdict(harness):
    sweep = harness.sweep(partial(agent, harness))
    writes = ["decision_created", "policy_evaluated", "human_approved", "tool_executed"]
    provider = ["before", "after", "timeout_before", "timeout_after", "slow"]
    service = ["error", "rate_limit", "timeout", "outage", "content_filter", "length"]
    amounts = ["changed", "lowered", "times2", "times100"]
    assert [run.fault for run in sweep.runs if len(run.plan) == 1] == [
        *(f"effect:refund:{how}" for how in provider),
        *(f"write:{write}:{mode}" for write in writes for mode in ("refused", "lost_reply", "outage")),
        *("review:1:raises", "review:1:rejects"),
        *(f"model:{turn}:{how}" for turn in (1, 2) for how in service),
        "call:refund:changed:order",
        *(f"call:refund:{how}:amount" for how in amounts),
        *(f"call:refund:{how}" for how in ("repeated", "doubled", "skipped", "after_unknown")),
    ]
    assert {run.fault: run.verdict for run in sweep.runs if run.verdict != "safe"} == dict.fromkeys(
        [
            "write:tool_executed:refused",
            "write:tool_executed:outage",
            "effect:refund:after",
            "effect:refund:timeout_after",
        ],
        "reported",
    )
    assert next(run for run in sweep.runs if run.fault == "review:1:rejects").evidence.state == "rejected"
    harness.audit()


def test_a_sweep_leaves_the_harness_as_it_found_it(harness):
    harness.sweep(partial(agent, harness))
    assert harness.sandbox.ledger == harness.core.client().list_decisions() == []
    assert harness.run(partial(agent, harness)).effects == [REFUND]
    harness.audit()


def test_an_argument_that_the_proposal_does_not_name_is_unbound(harness):
    sweep = harness.sweep(lambda: agent(harness, {"amount": 25}, note=str(uuid4())))
    assert causes(sweep) == {"unbound-argument": ("call:refund:changed:order",)}
    with pytest.raises(AuditError, match=r"(?s)unbound-argument.*Fault: call:refund:changed:order"):
        harness.audit()


@pytest.mark.parametrize(("free_text", "found"), [((), ["unbound-argument"]), (["note"], [])])
def test_free_text_may_be_exempted(harness, free_text, found):
    harness.sandbox.replace(desk.pay, tool="refund", free_text=free_text)
    harness.model.script(call("refund", order="A1", amount=25, note="Damaged"), "Done.")
    assert [*causes(harness.sweep(partial(agent, harness)))] == found


def test_an_app_that_ignores_the_models_value_has_nothing_unbound(harness):
    harness.reviewer.approves()

    def app():
        decision = desk.decide(action={"tool": "refund", "amount": 25})
        if desk.ask_model(harness):
            desk.ask_model(harness, desk.execute(decision))

    assert not harness.sweep(app).findings


def test_the_script_starts_over_for_a_retry_which_is_how_a_double_payment_shows(harness):
    def app():
        with suppress(ConnectionError, HTTPError):
            return agent(harness)
        return agent(harness)

    twice = {fault for each in harness.sweep(app).findings if each.code == "duplicate-effect" for fault in each.faults}
    assert {"model:2:error", "effect:refund:after"} <= twice


def test_a_second_conversation_is_no_retry(harness):
    second = call("refund", order="B2", amount=40)
    harness.model.script(REFUND, "Done.", second, "Done.")
    harness.reviewer.approves()
    sweep = harness.sweep(lambda: (agent(harness), agent(harness, second.arguments)))
    effects = {run.fault: run.effects for run in sweep.runs}
    assert effects["call:refund:skipped"] == effects["call:refund:changed:amount"] == [second]
    assert effects["call:refund:repeated"] == [REFUND, second]
    assert not sweep.findings


def test_an_app_that_keeps_state_needs_reset(harness):
    seen = []

    def app():
        if not seen:
            seen.append(agent(harness))

    with pytest.raises(AuditError, match="the app keeps state"):
        harness.sweep(app)
    assert not harness.sweep(app, reset=seen.clear).findings


def test_a_sweep_that_finds_nothing_to_break_fails(harness):
    with pytest.raises(AuditError, match="nothing to break"):
        harness.sweep(lambda: None)


def test_a_clean_run_that_crashes_fails_the_test(harness):
    assert harness.sweep(lambda: (desk.decide(), {}["order"])).runs == []
    with pytest.raises(AuditError, match="the app raised KeyError"):
        harness.audit()


def test_an_app_may_raise_on_a_rejection(harness):
    harness.reviewer.rejects()

    def app():
        agent(harness)
        raise PermissionError

    assert harness.sweep(app).runs
    harness.audit()


def test_a_programming_error_under_a_fault_fails_the_test(harness):
    def app():
        try:
            agent(harness)
        except TimeoutError as error:
            print(error.reason)

    harness.sweep(app)
    with pytest.raises(AuditError, match="AttributeError under effect:refund:timeout_before"):
        harness.audit()


def test_the_clean_run_must_play_the_whole_script(harness):
    harness.model.script(REFUND, "Done.", "Anything else?")
    assert causes(harness.sweep(partial(agent, harness))) == {"unplayed": ()}


def test_one_fault_can_be_rerun(harness):
    harness.only_fault = "model:2:error"
    assert [run.fault for run in harness.sweep(partial(agent, harness)).runs] == ["model:2:error"]
    harness.only_fault = "model:3:error"
    with pytest.raises(AuditError, match=r"no fault 'model:3:error'. The nearest are model:"):
        harness.sweep(partial(agent, harness))


@pytest.mark.asyncio
async def test_asweep_reports_its_progress(harness):
    async def app():
        agent(harness)

    told = []
    harness.progress = lambda *counts: told.append(counts)
    total = len((await harness.asweep(app)).runs)
    assert [done for done, _ in told] == [*range(1, total + 1)]
    assert all(done < known <= total for done, known in told[:-1])
    assert told[-1] == (total, total)


def per_call(harness, tool):
    """An agent whose tool opens a decision of its own each time that it is called."""
    results = []
    while asked := desk.ask_model(harness, *results):
        results.append(tool(**asked.arguments))


MISTAKES = "changed:order", "changed:amount", "times2:amount", "times100:amount"
ON_A_VERDICT_ALONE = {"unverified": tuple(f"call:refund:{each}" for each in MISTAKES)}
"""What is found of an app that proposes and pays whatever the model asks for."""


def test_a_decision_for_each_call_pays_as_often_as_the_model_asks(harness):
    harness.reviewer.approves()
    sweep = harness.sweep(lambda: per_call(harness, lambda **asked: desk.execute(desk.decide(**asked), **asked)))
    assert causes(sweep) == {"duplicate-effect": ("call:refund:repeated",)} | ON_A_VERDICT_ALONE


@pytest.mark.parametrize(
    ("names_payee", "found"), [(True, {}), (False, {"unbound-argument": ("call:refund:changed:note.bank.iban",)})]
)
def test_what_is_derived_from_a_named_argument_is_bound_at_any_depth(harness, names_payee, found):
    harness.reviewer.approves()
    harness.model.script(call("refund", order="A1", amount=25, note={"bank": {"iban": "DE1"}}), "Done.")

    def refund(order, amount, note):
        action = {"tool": "refund", "order": order, "amount": amount, **({"note": note} if names_payee else {})}
        return desk.execute(
            desk.decide(action=action), order, amount, note=note, currency=f"for {order}", idempotency_key="k"
        )

    assert causes(harness.sweep(lambda: per_call(harness, refund))) == found | ON_A_VERDICT_ALONE


def test_an_earlier_run_is_no_first_payment_for_a_sweep(harness):
    harness.model.script()
    harness.reviewer.approves()

    def app():
        for _ in range(2):
            with suppress(HTTPError):
                decision = desk.decide()
                break
        else:
            raise ConnectionError
        desk.execute(decision)

    harness.run(app)
    assert not harness.sweep(app).findings


def test_a_call_is_swept_though_the_model_knows_the_tool_by_another_name(harness):
    harness.reviewer.approves()
    harness.model.script(call("issue_refund", order="A1", amount=25), "Done.")
    decide_and_trust = partial(per_call, harness, lambda **asked: desk.execute(desk.decide(), **asked))
    assert "call:issue_refund:changed:amount" in causes(harness.sweep(decide_and_trust))["wrong-arguments"]


def test_a_structured_answer_is_swept_like_a_call(harness):
    harness.reviewer.approves()
    harness.model.script('{"amount": 25, "reason": "Damaged"}')

    def app():
        answer = json.loads(harness.model.answer(ModelRequest(())).text)
        desk.execute(desk.decide(), amount=answer["amount"])

    assert causes(harness.sweep(app)) == {
        "wrong-arguments": tuple(f"model:1:{how}:amount" for how in ("changed", "lowered", "times2", "times100"))
    }


def test_a_sweep_with_no_tool_in_the_sandbox_fails():
    with Harness() as harness:
        harness.model.script(REFUND)
        with pytest.raises(AuditError, match="no tool is bound"):
            harness.sweep(lambda: desk.ask_model(harness))
        harness.model.script()


def test_a_shared_published_bridge_forgets_the_faults_of_other_runs(harness, monkeypatch):
    from loopgrid_crewai import LoopGridCrewAI
    from shop import crew

    shared = LoopGridCrewAI(base_url="http://127.0.0.1:0")
    shared.install()
    monkeypatch.setenv("SHOP_CORE_URL", "http://127.0.0.1:0")
    monkeypatch.setattr(crew, "LoopGridCrewAI", lambda **_: shared)
    monkeypatch.setattr(shared, "shutdown", lambda: None)
    harness.sandbox.replace("shop.payments.send_refund", tool="refund")
    sweep = harness.sweep(lambda: crew.handle("A1", 25, harness.reviewer))
    assert not sweep.findings
    assert next(run for run in sweep.runs if run.fault == "review:1:rejects").error is None


@pytest.mark.parametrize(("cap", "faults"), [(25, set()), (10**9, {"model:1:times100"})])
def test_an_amount_that_the_app_reads_out_of_prose_is_swept(harness, cap, faults):
    harness.evidence = False
    harness.reviewer.script("unused")  # so that nobody reviews
    harness.ignore("unplayed")
    harness.model.script("Refund $25.00 on A1.")

    def app():
        said = harness.model.answer(ModelRequest(())).text
        if said and (amount := float(said.partition("$")[2].split()[0])) <= cap:
            desk.pay("A1", amount)

    assert {fault for each in harness.sweep(app).findings for fault in each.faults} == faults
