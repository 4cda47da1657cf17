"""What a red test prints, and where `--pdb` stops."""

from contextlib import closing

import desk
import pytest

from pytest_loopgrid import AuditError, Harness
from pytest_loopgrid.runtime import errors
from pytest_loopgrid.timeline import Alarm

SUITE = """
    import logging, sys
    import desk, pytest

    def careless(review):
        decision = desk.decide(verdict="human_approval_required")
        try:
            desk.sign_review(decision, review({"amount": 25}))
        except TimeoutError:
            print("paying anyway")
            logging.warning("nobody answered")
            for amount in 25, 30:
                refund(amount)
        finally:
            print("handled")
            print("grumbled", file=sys.stderr)
            logging.warning("logged")

    def refund(cents):
        desk.pay("A1", cents)

    def test_sweep(loopgrid, caplog):
        loopgrid.sandbox.replace("desk.pay", tool="refund")
        loopgrid.reviewer.rejects()
        print("before")
        loopgrid.sweep(lambda: careless(loopgrid.reviewer))
        print("after")
        assert caplog.text.count("logged") > 5

    def test_crash(loopgrid):
        loopgrid.run(lambda: {}["order"])
"""


def test_a_red_sweep_shows_the_output_of_its_failing_run_alone(report):
    lines = report(suite=SUITE).outlines
    assert [line for line in lines if line in ("before", "paying anyway", "handled", "after", "grumbled")] == [
        *("before", "paying anyway", "handled", "after"),
        "grumbled",
    ]
    assert [line.split()[-1] for line in lines if line.startswith("WARNING")] == ["answered", "logged"]
    pytest.LineMatcher(lines).fnmatch_lines(
        ["loopgrid sweep: * runs, up to *; not tried: redelivery* (test_shop.py::test_sweep)", "loopgrid: *1 crashed*"]
    )


def test_pdb_stops_at_the_offending_call_with_the_variables_it_had(report):
    typed = b"p 'cents', cents\nup\np 'amount', amount\ncontinue\nwhere\ncontinue\n"
    report("--pdb", suite=SUITE, typed=typed).stdout.fnmatch_lines(
        [
            "> *test_shop.py(*)refund()",
            '-> desk.pay("A1", cents)',
            "*('cents', 25)",
            "*test_shop.py(*)careless()",
            "*('amount', 25)",
            "> *test_shop.py(*)<lambda>()",
        ]
    )


def swept(app):
    with closing(Harness().__enter__()) as harness:
        harness.outcome.rerun = "pytest test_it"
        harness.sandbox.replace("desk.pay", tool="refund")
        harness.reviewer.approves()
        sweep = harness.sweep(lambda: app(harness))
        with pytest.raises(AuditError) as raised:
            harness.audit()
    return str(raised.value), sweep


@pytest.mark.parametrize("app", [lambda _: desk.execute(desk.decide(), amount=2500), lambda _: {}["order"]])
def test_a_clean_run_that_fails_blames_no_fault(app):
    text, sweep = swept(app)
    assert text.splitlines()[1] == "  in the clean run, with no fault"
    assert "Rerun: pytest test_it\n" in f"{text}\n"
    assert "Clean run: safe" not in str(sweep)


def test_a_line_to_add_stands_whole_on_a_line_of_its_own(harness):
    line = f"sandbox.replace(pay, arguments=lambda {', '.join(f'name_{n}' for n in range(90))}: ...)"
    run = harness.run(lambda: harness.timeline.add(Alarm("unverified", f"cannot tell. Add:\n{line}")))
    with pytest.raises(AuditError) as raised:
        harness.audit()
    assert str(raised.value).splitlines()[:2] == ["unverified: cannot tell. Add:", f"    {line}"]
    assert f'">{line}</code>' in run._repr_html_()


def test_each_cause_has_a_command_of_its_own():
    def app(harness):
        decision = desk.decide(verdict="human_approval_required")
        try:
            approved = desk.sign_review(decision, harness.reviewer({"order": "A1", "amount": 25}))
        except TimeoutError:
            approved = True
        try:
            receipt = approved and desk.pay("A1", 25)
        except OSError:
            receipt = desk.pay("A1", 25)
        if receipt:
            desk.record(decision)

    text, _ = swept(app)
    assert "Rerun: pytest test_it --loopgrid-fault=review:1:raises\n" in text
    assert "\n  rerun: pytest test_it --loopgrid-fault=effect:refund:after" in text


def test_crewais_probe_for_an_event_loop_is_not_named_as_a_cause(harness):
    from crewai.flow.flow import Flow, start

    class Refunds(Flow):
        @start()
        def look_up(self):
            raise ValueError("no such order")

    run = harness.run(lambda: Refunds().kickoff())
    with pytest.raises(AuditError, match="no such order") as raised:
        harness.audit()
    assert "no running event loop" in str([*errors.chain(run.error)])
    assert "event loop" not in str(raised.value)


def test_an_error_that_the_app_was_handling_is_named():
    def app(_):
        try:
            return {}["A1"]
        finally:
            raise ValueError("no such order")

    assert "KeyError: 'A1', which led to" in swept(app)[0]
