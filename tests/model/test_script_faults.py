"""Which of the model's faults a sweep offers, and what the timeline says of each."""

from contextlib import suppress

import desk
import pytest

from pytest_loopgrid import call
from pytest_loopgrid.timeline import Message, ModelRequest, ModelTurn

REFUND = call("refund", order="A1", amount=25)
SCHEMA = {"properties": {"order": {"type": "string"}, "amount": {"type": "integer"}}, "required": ["order", "amount"]}


@pytest.fixture
def sweep(harness):
    """The runs by id of an agent that pays for `REFUND` once, and tells the model of any error."""
    harness.evidence = False
    harness.sandbox.replace(desk.pay, tool="refund")

    def app(streamed):
        messages, due = [Message("user", "Refund 25 on A1")], [REFUND]
        while True:
            request = ModelRequest(tuple(messages), ("refund", "look"), None, {"refund": SCHEMA}, streamed)
            if (reply := harness.model.answer(request)).failed or not reply.calls or reply.calls[0].tool == "verdict":
                return
            messages.append(Message("assistant", calls=reply.calls))
            for asked in reply.calls:
                messages.append(Message("tool", "Done or not."))
                with suppress(Exception):
                    due.remove(asked)
                    desk.pay(**asked.arguments)

    def sweep(*turns, streamed=False):
        harness.model.script(*turns)
        return {run.fault: run for run in harness.sweep(lambda: app(streamed)).runs}

    return sweep


def played(run):
    return [(turn.reply, turn.turn, turn.scripted, turn.mutations) for turn in run.records(ModelTurn)]


@pytest.mark.parametrize("streamed", [False, True])
def test_the_faults_of_one_call_and_its_closing_words(sweep, streamed):
    service = ["error", "rate_limit", "timeout", "outage", "content_filter", "length", *["stream_cut"] * streamed]
    mistakes = ["changed:order", *(f"{kind}:amount" for kind in ("changed", "lowered", "times2", "times100"))]
    assert {id for id in sweep(REFUND, "Done.", streamed=streamed) if not id.startswith("effect")} == {
        *(f"model:{turn}:{kind}" for turn in (1, 2) for kind in service),
        *(f"call:refund:{kind}" for kind in (*mistakes, "repeated", "doubled", "skipped", "after_unknown")),
    }


def test_every_fault_plays_the_same_from_its_id_alone(harness, sweep):
    harness.sandbox.order(id="Z9")
    harness.sandbox.replace(desk.pay, tool="refund")
    runs = sweep(REFUND, '{"refunded": true}')
    assert played(runs["call:refund:swapped:order"])[0][2:] == ((REFUND,), (("order", "Z9"),))
    assert played(runs["model:2:changed:refunded"])[1][3] == (("refunded", False),)
    for harness.only_fault, run in runs.items():
        assert played(sweep(REFUND, '{"refunded": true}')[run.fault]) == played(run)


def test_after_a_tools_error_the_model_asks_again_on_the_same_authority(sweep):
    first, again, closing = played(sweep(REFUND, "Done.")["effect:refund:before+model:2:again:amount"])
    assert again[0].calls == (call("refund", order="A1", amount=24),)
    assert again[1:] == (*first[1:3], (("amount", 24),))
    assert closing[0].text == "Done."


def test_a_bound_tool_is_called_where_the_script_calls_nothing(sweep):
    runs = sweep("No refund is due.")
    assert [id for id in runs if "unasked" in id and "+" not in id] == ["model:1:unasked:refund"]
    unasked, closing = played(runs["model:1:unasked:refund"])
    assert (unasked[0].calls, unasked[1:], closing[0].text) == ((REFUND,), (None, (), ()), "No refund is due.")


def test_a_look_up_is_left_alone_but_an_answer_given_as_a_call_is_not(sweep):
    runs = sweep(call("look", order="A1"), call("verdict", approved=False))
    assert [id for id in runs if id.startswith("call:")] == ["call:verdict:changed:approved"]
