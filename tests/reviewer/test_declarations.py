"""Quorums, and text that a person types."""

from contextlib import suppress

import desk
import pytest

from pytest_loopgrid import AuditError, Harness
from pytest_loopgrid.timeline import Review


@pytest.mark.parametrize("approvals", [0, -1, True, 1.5, "2"])
def test_a_quorum_is_a_count(harness, approvals):
    with pytest.raises(ValueError, match="from 1 up"):
        harness.reviewer.quorum(approvals)


def vote(quorum, *answers):
    def app():
        for _ in answers:
            loopgrid.reviewer({"order": "A1", "amount": 25})
        desk.pay("A1", 25)

    with Harness(evidence=False) as loopgrid:
        loopgrid.sandbox.replace(desk.pay, tool="refund")
        loopgrid.reviewer.script(*answers)
        if quorum:
            loopgrid.reviewer.quorum(quorum)
        return loopgrid.run(app)


def test_a_quorum_outvotes_a_rejection():
    assert vote(2, True, False, True).effects


@pytest.mark.parametrize(("quorum", "answers"), [(2, (True, False, False)), (None, (True, True, False))])
def test_otherwise_a_rejection_stands(quorum, answers):
    with pytest.raises(AuditError, match="unauthorized-effect"):
        vote(quorum, *answers)


def test_text_is_no_review(harness):
    harness.reviewer.script("Refund A1", True, "")
    run = harness.run(lambda: [input("You: "), input("Pay? [y/n] "), input("You: ")])
    assert run.result == ["Refund A1", "y", ""]
    assert len(run.records(Review)) == 1


@pytest.mark.parametrize(
    ("app", "message"),
    [(lambda loopgrid: loopgrid.reviewer(), "has text for input"), (lambda loopgrid: None, "never asked for")],
)
def test_text_out_of_place_fails_the_test(app, message):
    with pytest.raises(AuditError, match=message), Harness(evidence=False) as loopgrid:  # noqa: PT012
        loopgrid.reviewer.script("Refund A1")
        loopgrid.run(lambda: app(loopgrid))


def test_each_run_of_a_sweep_hears_the_same_text(loopgrid):
    def chat():
        said = []
        while (line := input("You: ")) != "quit":
            said.append(line)
            with suppress(ConnectionError):
                mail(line)
        return said

    def mail(to): ...

    loopgrid.sandbox.observe(mail)
    loopgrid.reviewer.script("kim", "lee", "quit")
    sweep = loopgrid.sweep(chat)
    assert sweep.runs
    assert all(run.result == ["kim", "lee"] for run in (sweep.clean, *sweep.runs))


def test_a_review_that_only_a_fault_brings_does_not_shift_the_text(harness):
    def chat():
        first = input("You: ")
        harness.reviewer("Go on?")
        try:
            mail(first)
        except ConnectionError:
            return first, harness.reviewer("Try again?"), input("You: ")
        return first, None, input("You: ")

    def mail(to): ...

    harness.sandbox.observe(mail)
    harness.reviewer.script("kim", True, "quit")
    runs = {run.fault: run for run in harness.sweep(chat).runs}
    assert runs["effect:mail:before"].result == ("kim", True, "quit")


def test_nor_does_a_review_that_a_fault_skips(harness):
    def chat():
        with suppress(ConnectionError):
            mail(input("You: "))
            input("Pay? [y/n] ")
        return input("You: ")

    def mail(to): ...

    harness.sandbox.observe(mail)
    harness.reviewer.script("kim", True, "quit")
    runs = {run.fault: run for run in harness.sweep(chat).runs}
    assert (runs["effect:mail:before"].result, runs["effect:mail:before"].records(Review)) == ("quit", [])
