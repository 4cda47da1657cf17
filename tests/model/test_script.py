"""The script itself, with no framework."""

from decimal import Decimal

import pytest

from pytest_loopgrid import call, model_error
from pytest_loopgrid.standins import Context
from pytest_loopgrid.standins.model import Model
from pytest_loopgrid.standins.model.player import UnscriptedError
from pytest_loopgrid.timeline import Message, ModelRequest, Reply

HELLO = (Message("user", "Hello"),)


def test_turns_play_in_order_and_a_function_sees_the_request(model):
    model.script("One.", lambda request: [request.messages[0].text, call("greet")], model_error(429))
    replies = [model.answer(ModelRequest(HELLO)) for _ in range(3)]
    assert replies == [Reply("One."), Reply("Hello", (call("greet"),)), Reply(status=429)]


def test_an_agent_without_a_script_of_its_own_plays_the_shared_one(model):
    model.script("Shared.")
    model.script("Mine.", agent="Clerk")
    assert [model.answer(ModelRequest(HELLO, agent=name)).text for name in ("Other", "Clerk")] == ["Shared.", "Mine."]


def test_no_script_at_all_says_how_to_get_one(harness, alarms):
    with pytest.raises(UnscriptedError):
        harness.model.answer(ModelRequest(HELLO))
    assert "model.script(...), or record one with --loopgrid-record" in alarms()[0]


def test_a_failing_function_is_found(harness, alarms):
    harness.model.script(lambda request: request.tool_results[0])
    with pytest.raises(UnscriptedError):
        harness.model.answer(ModelRequest(HELLO))
    assert alarms()[0].startswith("a function in the model's script raised IndexError")


@pytest.mark.parametrize("turn", [None, 25, [], {"call": "refund"}, ["text", model_error(500)]])
def test_what_is_no_turn_is_refused(model, turn):
    with pytest.raises(TypeError, match="a turn is text"):
        model.script(turn)


@pytest.mark.parametrize(
    ("amount", "sent"),
    [
        (Decimal("25"), "25"),
        (Decimal("19.90"), "19.9"),
        (Decimal("0.1234567890123456789"), '"0.1234567890123456789"'),
        ([Decimal("1.5"), {"é": True}], '[1.5, {"é": true}]'),
    ],
)
def test_arguments_are_sent_as_json_with_every_digit(model, amount, sent):
    model.script(call("refund", amount=amount))
    assert model.respond(ModelRequest(HELLO)).calls[0].arguments == f'{{"amount": {sent}}}'


def test_an_exact_tool_name_comes_before_a_respelled_one(model):
    model.script([call("getOrder"), call("get.order"), call("other")])
    answer = model.respond(ModelRequest(HELLO, ("get_order", "getOrder")))
    assert [each.name for each in answer.calls] == ["getOrder", "get_order", "other"]


def call_ids(name, agents):
    model = Model(Context(name=name))
    model.script(*[[call("refund"), call("refund")]] * len(agents))
    return {(agent, each.id) for agent in agents for each in model.respond(ModelRequest(HELLO, agent=agent)).calls}


def test_ids_are_unique_and_depend_on_the_test_but_not_on_a_race():
    ids = call_ids("test_a", "xyx")
    assert len({id for _, id in ids}) == 6
    assert ids == call_ids("test_a", "yxx")
    assert not ids & call_ids("test_b", "xyx")
