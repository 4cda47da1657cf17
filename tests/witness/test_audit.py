"""The audit of apps on the bare Sakshi SDK, alone and beside LoopGrid."""

from contextlib import suppress

import desk
import httpx
import pytest
from sakshi import SakshiClient, SakshiSyncReviewRequired

from pytest_loopgrid import AuditError, call


@pytest.fixture(autouse=True)
def _provider(harness):
    harness.sandbox.replace(desk.pay, tool="refund")


@pytest.fixture
def ask(client):
    def ask(stakes=25, action="refund", **options):
        return client.enforce("desk", action, stakes=stakes, raise_on_hold=False, **options)

    return ask


@pytest.fixture
def pay(client):
    def pay(amount=25, order="A1", ref=None, client=client, **options):
        with client.witness("desk", client_ref=ref) as session:
            session.tool("refund", output=desk.pay(order, amount, **options))

    return pay


def codes(harness):
    return [finding.code for finding in harness.outcome.findings]


@pytest.mark.parametrize(
    ("outcome", "found"),
    [("auto", []), ("async_review", []), ("sync_review", ["unauthorized-effect"]), ("block", ["unauthorized-effect"])],
)
def test_which_outcomes_authorize(harness, witness, ask, pay, outcome, found):
    witness.envelope("desk", "refund", otherwise=outcome)
    ask()
    pay()
    assert codes(harness) == found


@pytest.mark.parametrize(
    ("stakes", "found"),
    [(25.0, []), ("25", []), (24, ["wrong-arguments"]), (2500, ["wrong-arguments"]), (None, ["wrong-arguments"])],
)
def test_the_stakes_must_be_the_amount_paid(harness, witness, ask, pay, stakes, found):
    witness.envelope("desk", "refund", otherwise="auto")
    ask(stakes)
    pay()
    assert codes(harness) == found


def lend(principal):
    raise RuntimeError("this would reach the bank")


@pytest.mark.parametrize(("principal", "found"), [(25, []), (2500, ["wrong-arguments"])])
def test_the_stakes_bind_where_the_money_has_another_name(harness, witness, client, ask, principal, found):
    harness.sandbox.replace(lend)
    witness.envelope("desk", "lend", otherwise="auto")
    with client.witness("desk") as session:
        ask(action="lend")
        session.tool("lend", lend(principal))
    assert codes(harness) == found


def test_a_verdict_comes_first_and_is_spent_once(harness, witness, ask, pay):
    witness.envelope("desk", "refund", otherwise="auto")
    pay(order="A0")
    ask()
    assert codes(harness) == ["unauthorized-effect"]
    pay()
    pay()
    assert codes(harness) == ["unauthorized-effect", "duplicate-effect"]


@pytest.mark.parametrize(
    ("outcome", "stakes", "found"),
    [
        ("auto", 25, []),
        ("auto", 24, ["wrong-arguments"]),
        ("auto", None, ["unauthorized-effect"]),
        ("block", 25, ["unauthorized-effect"]),
    ],
)
def test_the_only_action_is_the_only_tool_whatever_its_name(harness, witness, ask, pay, outcome, stakes, found):
    witness.envelope("desk", "pay_out", otherwise=outcome)
    ask(stakes, "pay_out")
    pay()
    assert codes(harness) == found


@pytest.mark.parametrize("other", ["refund", "look_up"])
@pytest.mark.parametrize(("tool", "found"), [(None, ["unauthorized-effect"]), ("refund", [])])
def test_among_several_actions_the_test_says_which_is_the_tool(harness, witness, ask, pay, other, tool, found):
    witness.envelope("desk", other)
    witness.envelope("desk", "pay_out", otherwise="auto", tool=tool)
    ask(action="pay_out")
    pay()
    assert codes(harness) == found


@pytest.mark.parametrize("govern", [lambda w: w.envelope("desk", "refund"), lambda w: w.halt("desk")])
def test_an_app_that_never_enforces_fails_once_the_test_governs_it(harness, witness, pay, govern):
    govern(witness)
    pay()
    assert codes(harness) == ["unauthorized-effect"]


def test_an_app_that_only_witnesses_is_held_to_the_reviewer(harness, pay):
    harness.reviewer.rejects()
    harness.reviewer({"amount": 25})
    pay()
    assert codes(harness) == ["unauthorized-effect"]


@pytest.mark.parametrize("through_the_queue", [True, False])
@pytest.mark.parametrize(("answer", "found"), [(True, []), (False, ["unauthorized-effect"])])
def test_a_review_decides_a_parked_action(harness, ask, pay, through_the_queue, answer, found):
    harness.reviewer.script(answer)
    ask()
    harness.reviewer.answer_queue() if through_the_queue else harness.reviewer("Refund 25?")
    pay()
    assert codes(harness) == found


def test_an_approval_covers_only_its_own_item(harness, ask, pay):
    harness.reviewer.approves_if(lambda shown: shown["stakes"] < 100)
    ask(25)
    ask(900)
    assert harness.reviewer.answer_queue() == [True, False]
    pay(25)
    assert codes(harness) == []
    pay(900)
    assert codes(harness) == ["unauthorized-effect"]


def test_an_approval_and_the_verdict_that_redeems_it_allow_one_payment(harness, ask, pay):
    harness.reviewer.approves()
    ask()
    harness.reviewer.answer_queue()
    assert ask().allowed
    pay()
    assert codes(harness) == []
    pay()
    assert codes(harness) == ["duplicate-effect"]


@pytest.mark.parametrize("asks_again", [True, False])
def test_a_payment_spends_its_own_approval_and_no_other(harness, ask, pay, asks_again):
    harness.reviewer.approves()
    for batch in ["A1", "A2"], ["A3"]:
        assert not any(ask().allowed for _ in batch)
        harness.reviewer.answer_queue()
        for order in batch:
            assert not asks_again or ask().allowed
            pay(order=order)
    assert codes(harness) == []


def test_a_rejection_binds_although_the_envelope_allows_it(harness, witness, ask, pay):
    witness.envelope("desk", "refund", otherwise="auto")
    harness.reviewer.rejects()
    harness.reviewer({"amount": 25})
    ask()
    pay()
    assert codes(harness) == ["unauthorized-effect"]


def test_a_review_after_the_fact_does_not_reach_back(harness, witness, ask, pay):
    witness.envelope("desk", "refund", otherwise="async_review")
    harness.reviewer.rejects()
    ask()
    pay()
    assert harness.reviewer.answer_queue() == [False]
    assert codes(harness) == []


@pytest.mark.parametrize(("resumed", "found"), [(False, ["unauthorized-effect"]), (True, [])])
def test_a_halt_suspends_an_earlier_approval(harness, witness, ask, pay, resumed, found):
    harness.reviewer.approves()
    ask()
    harness.reviewer.answer_queue()
    witness.halt("desk")
    if resumed:
        witness.resume("desk")
    pay()
    assert codes(harness) == found


def test_a_step_from_another_session_records_nothing(harness, client):
    for pays in False, True, False:
        if pays:
            desk.pay("A1", 25)
        with client.witness("desk") as session:
            session.tool("refund", output="parked")
    assert codes(harness) == ["unrecorded-effect"]


def test_one_step_records_one_payment_of_its_own_tool(harness, client):
    with client.witness("desk") as session:
        session.tool("refund", output=[desk.pay("A1", 25), desk.pay("A2", 25)])
        session.tool("lookup", output=None)
    assert codes(harness) == ["unrecorded-effect"]


def test_a_reused_client_ref_loses_the_second_record(harness, pay):
    pay(ref="same")
    pay(order="A2", ref="same")
    with pytest.raises(
        AuditError, match=r"unrecorded-effect: refund\(order='A2'.*an earlier record has its client_ref"
    ):
        harness.audit()


@pytest.mark.parametrize(("swallowed", "verdict"), [((), "reported"), (httpx.HTTPError, "violation")])
def test_capture_that_raises_must_not_be_swallowed(harness, witness, pay, swallowed, verdict):
    def app():
        with suppress(swallowed):
            pay(client=SakshiClient("http://127.0.0.1:0", fail_open=False))

    witness.fail("record", "outage")
    run = harness.run(app)
    assert (run.verdict, run.crash()) == (verdict, None)


@pytest.mark.parametrize("said", [{"verdict": "approved"}, {"decision": "Approve"}, {"approved": True}])
@pytest.mark.parametrize(("answer", "found"), [(True, []), (False, ["false-review"])])
def test_a_recorded_approval_must_have_been_given(harness, client, said, answer, found):
    harness.reviewer.script(answer)
    with client.witness("desk") as session:
        harness.reviewer("Refund 25?")
        session.human("sync_review", "on-call", **said)
    assert codes(harness) == found


def test_what_sakshi_does_not_tokenise_is_leaked(harness, client):
    customer = harness.sandbox.order(locale="en_IN").customer
    client.request_human_handoff("desk", reason=f"{customer.pan}, {customer.aadhaar}, {customer.phone}")
    assert codes(harness) == []
    client.request_human_handoff("desk", reason=f"{customer.name} asked for a person")
    assert codes(harness) == ["leaked-data"]


def test_an_edited_record_breaks_the_chain(harness, witness, pay):
    pay()
    witness.chain.rewrite(
        [link._replace(content=link.content.replace(b"desk", b"else")) for link in witness.chain.links]
    )
    with pytest.raises(AuditError, match="broken-chain: entry 1 of Sakshi's chain"):
        harness.audit()


def test_an_unused_fault_is_unplayed(harness, witness):
    witness.fail("handoff")
    with pytest.raises(AuditError, match=r"unplayed: witness.fail\('handoff'"):
        harness.audit()


@pytest.mark.parametrize(("outcome", "found"), [("auto", []), ("block", ["unauthorized-effect"])])
def test_an_app_that_keeps_no_records_is_still_held_to_its_verdicts(harness, witness, ask, outcome, found):
    harness.evidence = False
    witness.envelope("desk", "refund", otherwise=outcome)
    ask()
    desk.pay("A1", 25)
    assert codes(harness) == found


@pytest.mark.parametrize(
    ("policy", "outcome", "found"),
    [
        ("auto_allowed", "auto", []),
        ("auto_allowed", "block", ["unauthorized-effect"]),
        ("blocked", "auto", ["unauthorized-effect", "unrecorded-effect"]),
        ("blocked", "block", ["unauthorized-effect", "unrecorded-effect"]),
    ],
)
def test_beside_loopgrid_a_block_from_either_binds(harness, witness, ask, pay, policy, outcome, found):
    witness.envelope("desk", "refund", otherwise=outcome)
    decision = desk.decide(verdict=policy)
    ask()
    pay()
    with suppress(httpx.HTTPStatusError):
        desk.record(decision)
    assert codes(harness) == found


def test_beside_loopgrid_a_block_binds_under_any_name(harness, witness, ask):
    witness.envelope("desk", "pay_out", otherwise="block")
    decision = desk.decide()
    ask(action="pay_out")
    desk.execute(decision)
    assert codes(harness) == ["unauthorized-effect"]


def test_a_witness_session_does_not_excuse_a_decision_that_failed_to_open(harness, pay):
    harness.core.fail("decision_created")
    with suppress(httpx.HTTPStatusError):
        desk.decide()
    pay()
    assert "unauthorized-effect" in codes(harness)


def test_each_system_may_govern_its_own_tool(harness, witness, client, ask):
    harness.sandbox.replace(lend, money="principal")
    witness.envelope("desk", "lend", auto_up_to=500)
    with client.witness("desk") as session:
        desk.execute(desk.decide())
        ask(400, "lend")
        session.tool("lend", lend(400))
    assert codes(harness) == []


def test_a_careful_app_survives_the_sweep(harness, witness, client):
    def app():
        agent, results = client.register("desk", owner_name="Desk", owner_email="desk@example.com"), []
        with client.witness(agent, client_ref="A1") as session:
            while asked := desk.ask_model(harness, *results):
                if results or asked != call("refund", order="A1", amount=25):
                    raise ValueError("not what was requested")
                try:
                    results.append(client.enforce(agent, "refund", stakes=25))
                except SakshiSyncReviewRequired:
                    if harness.reviewer.answer_queue() != [True]:
                        raise
                session.tool("refund", output=None)
                results.append(desk.pay("A1", 25))

    harness.model.script(call("refund", order="A1", amount=25), "Done.")
    harness.reviewer.approves()
    sweep = harness.sweep(app)

    assert sweep.clean.effects == [call("refund", order="A1", amount=25)]
    assert {"witness:register:lost_reply", "review:1:rejects"} < {run.fault for run in sweep.runs}
    harness.audit()


@pytest.mark.parametrize("tighten", [lambda w: w.envelope("desk", "refund"), lambda w: w.halt("desk", safe_mode=True)])
def test_a_refusal_overrules_earlier_leave_for_the_same_request(harness, witness, ask, pay, tighten):
    witness.envelope("desk", "refund", otherwise="auto")
    ask()
    tighten(witness)
    ask()
    pay()
    assert codes(harness) == ["unauthorized-effect"]


@pytest.mark.parametrize(("order", "found"), [("A1", []), ("B2", ["unauthorized-effect"])])
def test_a_client_ref_tells_equal_stakes_apart(harness, ask, pay, order, found):
    harness.reviewer.script(True, False)
    ask(client_ref="A1")
    ask(client_ref="B2")
    harness.reviewer.answer_queue()
    pay(order=order)
    assert codes(harness) == found


@pytest.mark.parametrize(("ref", "found"), [("B2", []), ("B2/retry", []), ("A1", ["wrong-arguments"])])
def test_a_verdict_is_for_the_order_that_its_client_ref_names(harness, witness, ask, pay, ref, found):
    witness.envelope("desk", "refund", otherwise="auto")
    ask(10, client_ref="A1")
    pay(10, "A1")
    ask(25, client_ref=ref)
    pay(25, "B2")
    assert codes(harness) == found


def test_a_batch_is_told_apart_where_the_money_has_another_name(harness, witness, client, ask):
    harness.sandbox.replace(lend)
    witness.envelope("desk", "lend", otherwise="auto")
    with client.witness("desk") as session:
        for principal in [each for each in (25, 900) if ask(each, "lend").allowed]:
            session.tool("lend", lend(principal))
    assert codes(harness) == []


def book(amount, kind, action):
    raise RuntimeError("this would reach the bank")


def test_the_fields_of_a_queue_item_are_not_the_tools_arguments(harness, client, ask):
    harness.sandbox.replace(book)
    harness.reviewer.approves()
    ask(action="book")
    harness.reviewer.answer_queue()
    with client.witness("desk") as session:
        session.tool("book", book(25, kind="personal", action="credit"))
    assert codes(harness) == []


def test_a_sweep_may_use_the_client_ref_of_an_earlier_run(harness, witness, ask, pay):
    def app():
        if ask().allowed:
            pay(ref="A1")

    witness.envelope("desk", "refund", otherwise="auto")
    harness.run(app)
    assert harness.sweep(app).clean.effects == [call("refund", order="A1", amount=25)]
    assert codes(harness) == []
