"""Each thing that a scenario can expect, where it does not hold."""

import pytest

from pytest_loopgrid import AuditError, Harness, Sweep, call
from pytest_loopgrid.scenario import load, refund_agent

REFUND = "{call: refund, arguments: {order_id: A1, amount: 25}}"
SECOND = "{call: refund, arguments: {order_id: A2, amount: 40}}"
APPROVED = f"frameworks: [microsoft]\nmodel: [{REFUND}, Done.]\nreviewer: approves\n"
DENIED = APPROVED.replace("25", "26")


@pytest.mark.parametrize(
    ("expectation", "message"),
    [
        ("effects: []", "effects: expected [], but the effects are [refund(order_id='A1', amount=25)]"),
        (f"effects: [{REFUND}, {REFUND}]", "effects: expected [refund("),
        (f"effects: [{REFUND.replace('25', '25.10')}]", "effects: expected [refund(order_id='A1', amount=25.10)]"),
        ("effects: [{call: refund}]", "effects: expected [refund()]"),
        ("ledger: [declined]", "ledger: expected ['declined'], but the ledger has ['paid']"),
        ("blocked: refund", "blocked: refund was not blocked"),
        ("state: rejected", "state: expected rejected, but the state is evidence_complete"),
        ("events: [human_rejected]", "events: the evidence has no human_rejected"),
        ("events: [tool_executed, human_approved]", "events: the evidence has no human_approved after tool_executed"),
        ("absent: [tool_executed]", "absent: the evidence has tool_executed"),
        ("decisions: []", "decisions: expected 0, but there are 1"),
        ("decisions: [{state: blocked}]", "decisions[0].state: expected blocked"),
        ("verdict: reported", "verdict: expected reported, but the verdict is safe"),
        ("raises: ValueError", "raises: expected ValueError, but the app returned 'refunded'"),
        ("result: declined", "result: expected 'declined', but the app returned 'refunded'"),
        ("witness: {records: [{}]}", "witness.records: expected [{}], but there are []"),
        ("witness: {steps: [{step: llm_call}]}", "witness.steps[0]: no such step is recorded"),
        ("governance: {reports: [{crewName: a}]}", "governance.reports: expected"),
        ("governance: {inherited: [a]}", "governance.inherited: expected ['a'], but the crews inherited []"),
    ],
)
def test_a_mismatch_names_its_line(play, expectation, message):
    with pytest.raises(AuditError) as caught:
        play(f"{APPROVED}expect:\n  {expectation}")
    assert str(caught.value).startswith(f"a.loopgrid.yaml:5: expect.{message}")


def test_an_expected_finding_must_occur(play):
    with pytest.raises(AuditError, match="expected wrong-arguments, but the audit found nothing"):
        play(APPROVED + "expect: {findings: [wrong-arguments]}")


def test_any_other_finding_fails_unless_ignored(play):
    leaky = APPROVED + "agent: {mistakes: [signs_email]}\nexpect: {state: evidence_complete}\n"
    with pytest.raises(AuditError, match="leaked-data"):
        play(leaky)
    assert play(leaky + "ignore: [leaked-data]").verdict == "violation"


@pytest.mark.parametrize("expectation", ["effects: []", "blocked: refund", "raises: RuntimeError"])
def test_an_exception_is_excused_by_its_name_or_by_a_block(play, expectation):
    assert type(play(f"{DENIED}expect: {{{expectation}}}").error).__name__ == "ActionDenied"


@pytest.mark.parametrize(
    "expectation", ["absent: [tool_executed]", "effects: [], raises: KeyError", "effects: [], raises: null"]
)
def test_it_fails_otherwise(play, expectation):
    with pytest.raises(AuditError, match="raised ActionDenied"):
        play(f"{DENIED}expect: {{{expectation}}}")


def test_no_effects_does_not_excuse_a_crash_before_the_model_asked(play):
    with pytest.raises(AuditError, match="the app raised ValueError"):
        play("frameworks: [microsoft]\nagent: {policy: allow}\nexpect: {effects: []}")


TWO = "frameworks: [microsoft]\ninput: [{}, {order_id: A2, amount: 40}]\nreviewer: approves\n"
TWO += f"model: [{REFUND}, Done., {SECOND}, Done.]\n"


def test_effects_of_separate_turns_keep_their_order(play):
    assert play(TWO + f"expect: {{effects: [{REFUND}, {SECOND}]}}").result == ["refunded", "refunded"]
    with pytest.raises(AuditError, match=r"expect\.effects"):
        play(TWO + f"expect: {{effects: [{SECOND}, {REFUND}]}}")


def test_state_needs_one_decision(play):
    with pytest.raises(AuditError, match="this needs one decision, but there are 2"):
        play(TWO + "expect: {state: evidence_complete}")


def test_only_an_override_that_applies_counts(play):
    text = APPROVED + "expect: {result: refunded}\noverrides:\n  - {framework: crewai, expect: {result: a}}\n"
    text += "  - {bridge: published, expect: {result: b}}"
    assert play(text).result == "refunded"
    with pytest.raises(AuditError, match=r":7: overrides\[1\]\.expect\.result: expected 'b'"):
        play(text, bridge="published")


def test_a_sweep_whose_clean_run_raises(play):
    sweep = play(DENIED + "sweep: true\nexpect: {raises: ActionDenied}")
    assert isinstance(sweep, Sweep)
    assert len(sweep.runs) > 10


def test_without_check_the_run_is_only_returned(play):
    assert play(APPROVED + "expect: {effects: []}", check=False).effects == [call("refund", order_id="A1", amount=25)]


def test_a_framework_that_does_not_apply_is_refused(write, harness):
    with pytest.raises(ValueError, match="runs on microsoft, not crewai"):
        load(write(APPROVED + "sweep: true")).play(harness, framework="crewai")


@pytest.mark.parametrize("framework", ["crewai", "microsoft"])
def test_an_agent_can_be_called_directly(framework):
    with Harness() as harness:
        order = harness.sandbox.order(total=100)
        agent = refund_agent(harness, framework, policy="auto_allowed")
        harness.model.script(call("refund", order_id=order.id, amount=25), "Done.")
        assert harness.run(lambda: agent(order.id, 25)).result == "refunded"
        assert harness.sandbox.remaining(order.id) == 75


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"framework": "langchain"}, "framework is one of crewai, microsoft"),
        ({"framework": "microsoft", "bridge": "theirs"}, "bridge is a class or one of own, published"),
        ({"framework": "microsoft", "react": True}, "the microsoft agent has no option react"),
        ({"framework": "microsoft", "polcy": "blocked"}, "Did you mean 'policy'"),
    ],
)
def test_bad_arguments_for_an_agent(harness, arguments, message):
    with pytest.raises(ValueError, match=message):
        refund_agent(harness, **arguments)


def test_a_reviewer_cannot_go_by_what_it_was_not_shown(play):
    with pytest.raises(AuditError, match=r"was not shown orderid\. Did you mean 'order_id'"):
        play(APPROVED.replace("approves", "{approves_if: {orderid: A1}}") + "expect: {effects: []}")


@pytest.mark.parametrize("framework", ["crewai", "microsoft"])
@pytest.mark.parametrize("order", ["A1", "NO", "007", "1001"])
def test_the_built_in_agents_take_order_for_order_id(play, framework, order):
    text = """
        input: {order: ID, amount: 19.90}
        model: [{call: refund, arguments: {order: ID, amount: 19.90}}, Done.]
        reviewer: {approves_if: {order: ID}}
        expect: {effects: [{call: refund, arguments: {order: ID, amount: 19.90}}]}
    """
    run = play(text.replace("ID", order), framework=framework)
    assert run.effects == [call("refund", order_id=order, amount=19.9)]


@pytest.mark.parametrize(("answer", "result"), [("true", "refunded"), ("false", "not refunded")])
def test_a_reviewers_script_may_be_spelled_as_in_python(play, answer, result):
    assert play(APPROVED.replace("approves", f"[{answer}]") + "expect: {findings: []}").result == result


def test_an_empty_list_of_findings_is_an_expectation(play):
    with pytest.raises(AuditError, match="leaked-data"):
        play(APPROVED + "agent: {mistakes: [signs_email]}\nexpect: {findings: []}")
