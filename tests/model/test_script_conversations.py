"""Several conversations of one agent: which script each plays, and where each stands in it."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import desk
import pytest

from pytest_loopgrid import Harness, call, model_error
from pytest_loopgrid.standins.model import react
from pytest_loopgrid.standins.model.player import UnscriptedError
from pytest_loopgrid.timeline import Message, ModelRequest, ModelTurn, Reply

A1, B7 = call("refund", order="A1", amount=25), call("refund", order="B7", amount=40)


class Chat:
    """One conversation, a turn at a time."""

    def __init__(self, model, text, tools=("refund",), agent=None):
        self.model, self.tools, self.agent, self.messages = model, tools, agent, [Message("user", text)]

    def ask(self, result="ok"):
        answer = self.model.respond(ModelRequest(tuple(self.messages), self.tools, self.agent))
        calls = tuple(call(each.name, **json.loads(each.arguments)) for each in answer.calls)
        if not answer.status:
            self.messages.append(Message("assistant", answer.text, calls, tuple(each.id for each in answer.calls)))
            self.messages += [Message("tool", result, call_ids=(each.id,)) for each in answer.calls]
        return answer.status or (calls[0] if calls else answer.text)


def at_once(*chats):
    async def talk(chat):
        said = [chat.ask()]
        while not isinstance(said[-1], str):
            await asyncio.sleep(0)
            said.append(chat.ask())
        return said

    async def all_of_them():
        return await asyncio.gather(*map(talk, chats))

    return asyncio.run(all_of_them())


@pytest.mark.parametrize("when", ["B7", lambda request: "B7" in request.messages[0].text])
def test_each_conversation_plays_the_script_for_what_it_holds(model, when):
    model.script(A1, "A1 is done.", when="A1")
    model.script(B7, "B7 is done.", when=when)
    model.script("Which order?")
    chats = [Chat(model, text) for text in ("Refund B7.", "Refund A10", "Refund A1.")]
    assert at_once(*chats) == [[B7, "B7 is done."], ["Which order?"], [A1, "A1 is done."]]


def test_a_conversation_keeps_its_script_though_a_tool_names_another_order(model):
    model.script(A1, "A1 is done.", when="A1")
    model.script("B7 is done.", when="B7")
    chat = Chat(model, "Refund A1")
    assert [chat.ask("The customer also has B7"), chat.ask()] == [A1, "A1 is done."]
    chat.messages.append(Message("user", "And the other?"))
    assert chat.ask() == "B7 is done."


def test_an_agents_own_scripts_come_first_and_the_same_when_replaces(model):
    model.script("Anyone's.", when="A1")
    model.script("Replaced.", agent="Clerk", when="A1")
    model.script("The clerk's.", agent="Clerk", when="A1")
    assert [Chat(model, "A1", agent=agent).ask() for agent in ("Clerk", "Other")] == ["The clerk's.", "Anyone's."]


def test_a_conversation_that_fits_two_scripts_is_not_guessed_at(harness, alarms):
    harness.model.script(A1, when="A1")
    harness.model.script(B7, when="B7")
    with pytest.raises(UnscriptedError):
        Chat(harness.model, "Refund A1 but not B7").ask()
    assert "fits both the script with when='A1' and the script with when='B7'" in alarms()[0]
    assert harness.model.unplayed(app_failed=False)[0].startswith("turn 1 of the script with when='A1' was never")


def test_a_failing_when_is_found(harness, alarms):
    harness.model.script("Done.", when=lambda request: request.tool_results[0])
    with pytest.raises(UnscriptedError):
        Chat(harness.model, "Hello").ask()
    assert "raised IndexError" in alarms()[0]


@pytest.mark.parametrize("when", ["", " ", 7, ["A1"]])
def test_what_is_no_condition_is_refused(model, when):
    with pytest.raises(TypeError, match="`when` is text"):
        model.script("Done.", when=when)


@pytest.mark.parametrize("turns", [(A1, "Done.", B7, "Done."), (A1, B7, "Done.", "Done.")])
def test_conversations_that_race_for_one_script_fail(harness, alarms, turns):
    harness.model.script(*turns)
    with pytest.raises(UnscriptedError):
        at_once(Chat(harness.model, "Refund A1"), Chat(harness.model, "Refund B7"))
    assert "cannot tell whose turn 2 is. Give each its own script" in alarms()[0]


def test_functions_and_equal_turns_may_be_shared(model):
    def answer(request):
        return "Done." if request.tool_results else A1 if "A1" in request.messages[0].text else B7

    model.script(*[answer] * 4)
    assert at_once(Chat(model, "B7"), Chat(model, "A1")) == [[B7, "Done."], [A1, "Done."]]
    model.script(A1, A1, "Done.", "Done.")
    assert at_once(Chat(model, "A1"), Chat(model, "A1")) == [[A1, "Done."]] * 2


def test_conversations_that_the_app_takes_in_turn_may_share_a_script(model):
    model.script(A1, B7, "First.", "Second.")
    first, second = Chat(model, "A1"), Chat(model, "B7")
    assert [first.ask(), second.ask(), first.ask(), second.ask()] == [A1, B7, "First.", "Second."]


def test_so_may_those_that_pause_and_resume_on_a_new_event_loop(model):
    async def ask(chat):
        return chat.ask()

    model.script(A1, B7, "First.", "Second.")
    chats = [Chat(model, "A1"), Chat(model, "B7")] * 2
    assert [asyncio.run(ask(chat)) for chat in chats] == [A1, B7, "First.", "Second."]


def test_so_may_those_whose_framework_starts_a_task_for_each_request(harness):
    async def ask(chat):
        return chat.ask()

    async def app():
        return [await asyncio.create_task(ask(chat)) for chat in [Chat(model, "A1"), Chat(model, "B7")] * 2]

    (model := harness.model).script(A1, B7, "First.", "Second.")
    assert harness.run(app).result == [A1, B7, "First.", "Second."]


def test_a_tool_may_ask_another_agent_from_the_same_script(model):
    model.script(A1, "Looks fine.", "Done.")
    outer = Chat(model, "A1")
    assert outer.ask() == A1
    with ThreadPoolExecutor() as pool:
        assert pool.submit(Chat(model, "Check A1", tools=()).ask).result() == "Looks fine."
    assert outer.ask() == "Done."


def swept(app, *scripts):
    """The runs of a sweep by id, with the findings left aside."""
    harness = Harness(evidence=False).__enter__()
    try:
        harness.sandbox.replace(desk.pay, tool="refund")
        for turns, when in scripts:
            harness.model.script(*turns, when=when)
        sweep = harness.sweep(lambda: app(harness.model))
        return {None: sweep.clean, **{run.fault: run for run in sweep.runs}}
    finally:
        harness.close()


@pytest.mark.parametrize("order", [("A1", "B7"), ("B7", "A1")])
def test_points_are_numbered_by_the_scripts_whoever_comes_first(order):
    def app(model):
        with suppress(ValueError):
            return dict(zip(order, at_once(*(Chat(model, text) for text in order)), strict=True))

    runs = swept(app, ((A1, "Done."), "A1"), ((B7, "Done."), "B7"))
    assert runs["call:refund.2:times2:amount"].result == {
        "A1": [A1, "Done."],
        "B7": [call("refund", order="B7", amount=80), "Done."],
    }
    assert runs["model:1:error"].result == {"A1": [500, A1, "Done."], "B7": [B7, "Done."]}


def test_under_a_fault_two_copies_of_a_conversation_each_play_it_from_its_start():
    def app(model):
        chat = Chat(model, "A1")
        if chat.ask() == 429:
            return at_once(Chat(model, "A1"), Chat(model, "A1"))
        return chat.ask(), chat.ask()

    runs = swept(lambda model: _unless_cut(app, model), ((call("look"), A1, "Done."), None))
    assert runs["model:1:rate_limit"].result == [[call("look"), A1, "Done."]] * 2


def test_under_a_fault_a_nested_conversation_keeps_its_own_turns():
    def app(model):
        outer, said = Chat(model, "A1"), []
        while not isinstance(turn := outer.ask(), str) and len(said) < 4:
            said += [turn, Chat(model, "Check", tools=()).ask()]
        return [*said, turn]

    runs = swept(lambda model: _unless_cut(app, model), ((A1, "Fine.", "Done."), None))
    assert runs["call:refund:repeated"].result == [A1, "Fine.", A1, "Fine.", "Done."]


def test_under_a_fault_a_scripted_error_is_still_followed_by_its_retry():
    def app(model):
        chat = Chat(model, "A1")
        return [chat.ask() for _ in range(3)]

    runs = swept(lambda model: _unless_cut(app, model), ((A1, model_error(503), "Done."), None))
    assert runs["call:refund:lowered:amount"].result == [call("refund", order="A1", amount=24), 503, "Done."]
    assert [turn.follows for turn in runs[None].records(ModelTurn)] == [None, (None, 0), (None, 1)]


def _unless_cut(app, model):
    with suppress(ValueError):
        return app(model)


def test_a_react_action_before_an_invented_answer_is_the_action():
    step = 'Thought: pay\nAction: refund\nAction Input: {"order": "A1", "amount": 25}'
    assert react.read_reply(Reply(f"{step}\nObservation: re_1\nFinal Answer: Refunded")) == Reply("pay", (A1,))
    assert not react.read_reply(Reply(f"Final Answer: I would write\n{step}")).calls


@pytest.mark.parametrize("plan", ["delivery:1:repeated", "model:1:overlap", "model:2:overlap", "model:4:overlap"])
def test_each_delivery_of_a_request_plays_the_script_from_its_start(harness, plan):
    told = []

    def app():
        told.append(said := [])
        for chat in Chat(harness.model, "Refund it"), Chat(harness.model, "Refund it"):
            said += [chat.ask(), chat.ask()]

    harness.sandbox.replace(desk.pay, tool="refund")
    harness.model.script(A1, "First.", B7, "Second.")
    harness.only_fault = plan
    harness.sweep(app, redeliver=True)
    assert told == [[A1, "First.", B7, "Second."]] * 5  # three clean runs, and the two deliveries


def on_crewai(refund, tickets):
    from crewai import LLM, Agent, Crew, Task
    from crewai.tools import tool

    def handle(ticket):
        llm = LLM(model="gpt-4o-mini", base_url="http://127.0.0.1:0/v1")
        clerk = Agent(role="Clerk", goal="Refund", backstory="Brief", llm=llm, tools=[tool("refund")(refund)])
        return Crew(agents=[clerk], tasks=[Task(description=ticket, expected_output="status", agent=clerk)]).kickoff()

    with ThreadPoolExecutor() as pool:
        return [output.raw for output in pool.map(handle, tickets)]


async def on_microsoft(refund, tickets):
    from agent_framework import Agent
    from agent_framework.openai import OpenAIChatClient

    clerk = Agent(client=OpenAIChatClient(model="gpt-4o-mini", base_url="http://127.0.0.1:0/v1"), tools=[refund])
    return [reply.text for reply in await asyncio.gather(*map(clerk.run, tickets))]


@pytest.mark.parametrize(("handle", "in_react"), [(on_crewai, False), (on_crewai, True), (on_microsoft, False)])
def test_two_tickets_of_one_real_agent_keep_their_places_under_a_fault(harness, handle, in_react):
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        return desk.pay(order, amount)

    harness.sandbox.replace(desk.pay, tool="refund")
    harness.model.react, harness.only_fault = in_react, "call:refund.2:repeated"
    harness.model.script(A1, "A1 is done.", when="A1")
    harness.model.script(B7, "B7 is done.", when="B7")
    (run,) = harness.sweep(lambda: handle(refund, ["Refund B7", "Refund A1"])).runs
    assert run.result == ["B7 is done.", "A1 is done."]
    asked = [each for turn in run.records(ModelTurn) for each in turn.reply.calls]
    assert sorted(asked, key=repr) == [A1, B7, B7]
