import desk
import pytest

from pytest_loopgrid import AuditError, Harness, call

REFUND = call("refund", order_id="A1", amount=25)


def test_standing_answers(harness):
    harness.reviewer.approves_if(lambda shown: shown["amount"] < 100)
    assert [harness.reviewer({"amount": amount}) for amount in (25, 250, 5)] == [True, False, True]


def test_a_strict_script(harness):
    harness.reviewer.script(True, False, TimeoutError())
    assert [harness.reviewer(), harness.reviewer()] == [True, False]
    with pytest.raises(TimeoutError):
        harness.reviewer()
    with pytest.raises(TypeError, match="True, False, an exception or text"):
        harness.reviewer.script(1)


@pytest.mark.parametrize(
    ("set_up", "message"),
    [
        (lambda reviewer: None, "has no answer"),
        (lambda reviewer: reviewer.script(), "beyond its script"),
        (lambda reviewer: reviewer.approves_if(lambda shown: shown["total"]), "KeyError"),
    ],
)
def test_a_question_with_no_answer_fails_the_test_though_the_app_swallows_it(harness, set_up, message):
    set_up(harness.reviewer)
    with pytest.raises(RuntimeError):
        harness.reviewer({})
    with pytest.raises(AuditError, match=f"unscripted: .*{message}"):
        harness.audit()


def test_an_unused_answer_fails_the_test():
    with pytest.raises(AuditError, match="unplayed: answer 1"), Harness() as harness:
        harness.reviewer.script(True)


@pytest.mark.parametrize(
    "test", [lambda order, amount: amount < 100, lambda amount, order: amount < 100, lambda which, due: due < 100]
)
def test_it_stands_in_for_the_apps_own_function(harness, test):
    async def ask(order, amount):
        raise AssertionError

    harness.reviewer.replace(ask, approved="go", rejected="stop")
    harness.reviewer.approves_if(test)
    assert [harness.run(lambda n=n: ask(amount=n, order="A1")).result for n in (25, 250)] == ["go", "stop"]


@pytest.mark.parametrize(
    ("prompt", "yes", "no"),
    [
        ("Approve refund? [y/N] ", "y", "n"),
        ("Approve? (yes/no): ", "yes", "no"),
        ("Type 'approve' to go on: ", "approve", "reject"),
        ("Type YES to pay: ", "YES", "no"),
        ("Approve refund? ", "y", "n"),
    ],
)
def test_it_answers_input_in_the_prompts_own_words(harness, prompt, yes, no):
    harness.reviewer.script(True, False)
    assert [input(prompt), input(prompt)] == [yes, no]


def test_it_answers_cores_queue(loopgrid):
    loopgrid.reviewer.approves_if(lambda shown: shown["amount"] < 100)
    run = loopgrid.run(lambda: [desk.decide(amount=n, verdict="human_approval_required") for n in (25, 250)])
    assert loopgrid.reviewer.answer_queue() == [True, False]
    assert [each.state for each in run.decisions] == ["approved_awaiting_execution", "rejected"]


@pytest.fixture
def shop(loopgrid):
    loopgrid.evidence = False
    loopgrid.sandbox.order(id="A1")
    loopgrid.model.script(REFUND, "Done.")
    return loopgrid


@pytest.mark.parametrize(("answer", "effects"), [(True, [REFUND]), (False, [])])
def test_it_resumes_a_paused_microsoft_run(shop, answer, effects):
    from agent_framework import Agent

    shop.reviewer.approves_if(lambda shown: answer and shown == {"tool": "refund", **REFUND.arguments})
    agent = Agent(client=shop.model.chat_client(), tools=[shop.sandbox.microsoft_tool(approval_mode="always_require")])
    session = agent.create_session()
    paused = shop.run(lambda: agent.run("Refund A1", session=session))
    assert paused.effects == []
    resumed = shop.run(lambda: agent.run(shop.reviewer.answer_microsoft(paused.result), session=session))
    assert resumed.effects == effects
    if not answer:
        resumed.assert_blocked("refund")


def kickoff(shop, **options):
    from crewai import Agent, Crew, Task

    agent = Agent(role="r", goal="g", backstory="b", llm=shop.model.crewai_llm(), tools=[shop.sandbox.crewai_tool()])
    return Crew(agents=[agent], tasks=[Task(description="d", expected_output="e", agent=agent, **options)]).kickoff()


@pytest.mark.parametrize(
    ("answer", "then", "error"),
    [
        (True, None, None),
        (False, None, None),
        (TimeoutError(), None, TimeoutError),
        (True, lambda _: 1 / 0, ZeroDivisionError),
    ],
)
def test_its_crewai_hook_cannot_fail_open(shop, answer, then, error):
    shop.reviewer.script(answer)

    def app():
        with shop.reviewer.crewai_hook("refund", then=then):
            kickoff(shop)

    assert shop.run(app, raises=error).effects == ([REFUND] if answer is True and not error else [])


def test_it_answers_crewais_human_input(shop):
    shop.model.script("No refund is due.")
    shop.reviewer.script(True)
    assert shop.run(lambda: kickoff(shop, human_input=True)).result.raw == "No refund is due."


def test_it_is_shown_what_was_printed_before_the_prompt(harness, capsys):
    harness.reviewer.approves_if(lambda shown: "25" in shown)
    print("Refund", 25, sep=": ")
    assert [input("OK? "), input("OK? ")] == ["y", "n"]
    assert capsys.readouterr().out == "Refund: 25\n"


@pytest.mark.parametrize(("answer", "typed"), [(True, "approved"), (False, "rejected")])
def test_it_answers_a_flows_request_for_feedback_in_words(harness, answer, typed):
    from crewai.flow import Flow, human_feedback, start

    class Refunds(Flow):
        @start()
        @human_feedback(message="Refund?")
        def propose(self):
            return "Refund 25"

    harness.reviewer.script(answer)
    assert harness.run(lambda: Refunds().kickoff()).result.feedback == typed
