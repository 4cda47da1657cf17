"""Runs, decisions, the ledger and sweeps, as text and as a notebook's HTML."""

from contextlib import suppress
from dataclasses import replace
from html.parser import HTMLParser
from itertools import pairwise

import desk
import pytest
from httpx import HTTPStatusError
from IPython.lib.pretty import pretty

from pytest_loopgrid import call
from pytest_loopgrid.faults import Fault, Plan, Point
from pytest_loopgrid.report.panel import Text
from pytest_loopgrid.results import Sweep
from pytest_loopgrid.timeline import ModelRequest, ModelTurn, Observed, Redelivered, Reply
from pytest_loopgrid.timeline.policies import PolicyVerdict
from pytest_loopgrid.timeline.reversals import Reversal

HOSTILE = "<script>alert(1)</script>\"'><img src=x onerror=alert(1)>\x1b[2J\n\u202e\ud800{{ 7*7 }}"


class Page(HTMLParser):
    """What is left once the styles are stripped."""

    def __init__(self, shown):
        super().__init__()
        self.tags, self.rows, self.text, self._in_cell = set(), [], "", False
        self.feed(shown._repr_html_().replace("<br>", " "))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += (data := data.replace("\xa0", " "))
        if self._in_cell:
            self.rows[-1][-1] += data


@pytest.fixture(autouse=True)
def pays(harness):
    harness.sandbox.replace("desk.pay", tool="refund")


def overpay():
    decision = desk.decide()
    desk.conclude(decision, desk.execute(decision, amount=2500))


def test_a_run_marks_the_offending_row_in_words(harness):
    run = harness.run(overpay)
    assert Page(run).rows[1:3] == [
        ["1", "app opens the decision", "decision_created policy_evaluated"],
        ["► 2", "PAID refund(A1, 2500) ✗ wrong-arguments", "tool_executed"],
    ]
    assert str(run).startswith("Run: ✗ violation\n✗ wrong-arguments: refund(order='A1', amount=2500)")
    assert "\n> 2  PAID refund(A1, 2500)" in repr(run)


def test_a_write_that_failed_is_not_shown_as_evidence(harness):
    harness.core.fail("tool_executed")
    page = Page(harness.run(overpay))
    assert page.rows[2][2] == "not signed: tool_executed: 503 (injected)"


def test_tries_that_fail_alike_are_one_entry(harness):
    def app():
        decision = desk.decide()
        for _ in range(3):
            with suppress(HTTPStatusError):
                desk.core.add_event(decision, "incident_flagged", {}, idempotency_key="once")

    harness.core.fail("incident_flagged", "outage")
    assert str(harness.run(app)).count("incident_flagged") == 1
    assert "-- incident_flagged: 503 (injected) and retried" in str(harness.outcome.runs[0])


def test_a_run_that_crashed_is_not_called_safe(harness):
    run = harness.run(lambda: {}["order"])
    assert str(run).startswith("Run: ✗ crashed\n✗ crash: the app raised KeyError at ")
    assert "safe" not in Page(run).text


def test_queued_evidence_stands_beside_what_it_tells_of(harness):
    def app():
        decision = desk.decide()
        desk.ask_model(harness)
        desk.ask_model(harness, desk.pay("A1", 25))
        desk.core.model_completed(decision, {})
        desk.record(decision)
        desk.core.model_completed(decision, {})

    harness.model.script(call("refund", order="A1", amount=25), "Done.")
    assert Page(harness.run(app)).rows[2:5] == [
        ["2", "model asks refund(A1, 25)", "model_completed"],
        ["3", "PAID refund(A1, 25)", "tool_executed"],
        ["4", "model says 'Done.'", "model_completed"],
    ]


def test_an_approval_signed_after_the_payment_stays_after_it(harness):
    def app():
        decision = desk.decide(verdict="human_approval_required")
        harness.reviewer({"amount": 25})
        desk.pay("A1", 25)
        desk.sign_review(decision, True)

    harness.reviewer.approves()
    assert [row[2] for row in Page(harness.run(app)).rows[2:4]] == ["", "human_approved"]


def test_a_decision_shows_its_lifecycle_coverage_and_chain(harness):
    harness.reviewer.approves()
    evidence = harness.run(lambda: desk.handle(harness.reviewer)).evidence
    page, events = Page(evidence), evidence.record["events"]
    assert page.rows[1] == ["opened", "human_approval_required", "approved", "recorded", "succeeded"]
    links = page.rows[3:8]
    assert [link[1] for link in links] == evidence.events
    assert [link[4] for link in links] == [event["proof"]["chain_hash"][:8] for event in events]
    assert [link[3] for link in links[1:]] == [link[4] for link in links[:-1]]
    assert page.rows[8][2:4] == ["Delegated authority", "✗ missing"]
    assert links[0][4] in str(evidence)
    assert links[0][4] not in str(bare := evidence.view(hashes=False)) + bare._repr_html_()


def test_a_decision_shows_which_link_broke(harness):
    evidence = harness.run(overpay).evidence
    harness.core.tamper("tool_executed")
    assert [row[-1][0] for row in Page(evidence).rows[3:7]] == ["✓", "✓", "✗", "✓"]
    assert "✗ chain broken" in str(evidence)


def test_a_decision_says_when_the_chain_broke_elsewhere(harness):
    first = harness.run(lambda: desk.decide()).evidence
    harness.run(overpay)
    harness.core.tamper("tool_executed")
    assert "breaks in another decision, at #5" in str(first)


@pytest.mark.parametrize("mode", ["full", "redacted", "proof_only"])
def test_a_decision_shows_in_every_privacy_mode(harness, mode):
    evidence = harness.run(lambda: desk.decide(verdict="human_approval_required", privacy_mode=mode)).evidence
    assert "✓ signatures valid" in Page(evidence).text
    assert ("amount=25" in str(evidence)) == (mode != "proof_only")


def test_the_ledger_is_a_list_that_shows_what_was_not_paid(harness):
    assert harness.sandbox.ledger == []
    assert "nothing was paid" in Page(harness.sandbox.ledger).text
    harness.sandbox.fail("refund", "declined")
    desk.pay("A1", 25), desk.pay("A2", 30)
    ledger = harness.sandbox.ledger
    assert ledger == [call("refund", order="A1", amount=25), call("refund", order="A2", amount=30)]
    assert repr(ledger) == repr([*ledger])
    assert [row[2] for row in Page(ledger).rows[1:]] == ["declined (injected), nothing paid", "PAID"]
    assert "2 calls reached the sandbox, 1 paid." in pretty(ledger)


def test_a_sweep_is_a_grid_of_step_by_fault(harness):
    def careless():
        decision = desk.decide(verdict="human_approval_required")
        try:
            desk.sign_review(decision, harness.reviewer({"amount": 25}))
        except TimeoutError:
            desk.pay("A1", 25)

    harness.reviewer.rejects()
    sweep = harness.sweep(careless)
    assert Page(sweep).rows[:6] == [
        ["evidence write", "refused", "reply lost", "outage"],
        *([event, *["✓ safe"] * 3] for event in ("decision_created", "policy_evaluated", "human_rejected")),
        ["review", "raises"],
        ["1", "✗ violation"],
    ]
    assert "Run under review:1:raises" in Page(sweep).text
    assert "  1        ✗ violation" in str(sweep)


def test_a_cell_of_the_grid_names_the_arguments_that_fail(harness):
    def trusting():
        decision = desk.decide()
        if asked := desk.ask_model(harness):
            desk.execute(decision, **asked.arguments)

    harness.model.script(call("refund", order="A1", amount=25))
    cells = [cell for row in Page(harness.sweep(trusting)).rows if row[0] == "refund" for cell in row]
    assert any(cell.startswith("✗ violation: ") and "amount" in cell for cell in cells)


def test_the_grid_of_hundreds_of_plans_stays_short_and_keeps_what_fails(harness):
    safe = harness.run(lambda: None)
    failing = harness.run(lambda: desk.pay("A1", 25))
    faults = [Fault(Point("write", f"event_{step}"), f"kind_{kind}") for step in range(40) for kind in range(8)]
    plans = [*(Plan([fault]) for fault in faults), *(Plan(pair) for pair in pairwise(faults))]
    bad = {plans[300], *plans[-19:]}
    view = Sweep(safe, [replace(failing if plan in bad else safe, plan=plan) for plan in plans], ["redelivery"]).view()
    rows = [row for table in view.tables for row in table.rows]
    assert view.summary.startswith("640 runs, up to 2 faults; not tried: redelivery. ")
    assert len(rows) == 12 + 12 + 8
    assert max(map(len, rows)) == 7
    assert "event_37" in next(str(row) for row in rows if Text("violation", "bad") in row)
    assert "319 runs with several faults: 300 safe, 19 violation" in str(view)
    assert "write:event_37:kind_6 + write:event_37:kind_7   ✗ violation" in str(view)


def test_what_a_sweep_accepts_is_shown_with_its_reason(harness):
    def app():
        decision = desk.decide()
        with suppress(OSError):
            return desk.execute(decision)
        return desk.execute(decision)

    sweep = harness.sweep(app, accept={"*": "the provider has no idempotency keys"})
    assert "! duplicate-effect (accepted)" in Page(sweep).text
    assert "because the provider has no idempotency keys" in str(sweep)


def test_text_from_models_and_tools_stays_text(harness):
    def app():
        decision = desk.decide(text := HOSTILE.replace("\ud800", ""))
        desk.ask_model(harness)
        desk.record(decision, status=text, reason=desk.pay(HOSTILE, 25))
        raise ValueError(HOSTILE)

    harness.model.script([HOSTILE, call("refund", **{HOSTILE: {HOSTILE: HOSTILE}, "<i>": 1})])
    sweep = harness.sweep(app, raises=ValueError)
    run = harness.run(app)
    for shown in run, run.evidence, harness.sandbox.ledger, sweep:
        page = Page(shown)
        assert "<script>alert(1)</script>" in page.text
        assert not page.tags & {"script", "img", "i"}
        assert "49" not in page.text.split("7*7")[1][:4]
        assert (str(shown) + shown._repr_html_()).replace("\n", "").isprintable()


def test_a_long_run_is_cut_around_its_finding(harness):
    def app():
        for number in range(400):
            desk.execute(desk.decide(f"A{number}"), f"A{number}", 2500 if number == 300 else 25)

    run = harness.run(app)
    rows = Page(run).rows
    assert len(rows) == 203
    assert ["► 602", "PAID refund(A300, 2500) ✗ wrong-arguments", "tool_executed"] in rows
    assert Page(harness.sandbox.ledger).rows[-1] == ["… 200 more rows"]
    assert str(harness.sandbox.ledger).endswith("... 360 more rows")


def test_concurrent_deliveries_have_lanes_and_later_ones_do_not(harness):
    runs = {run.fault: run for run in harness.sweep(lambda: desk.execute(desk.decide()), redeliver=True).runs}
    race = runs["effect:refund:overlap"]
    assert Page(race).rows[:6] == [
        ["", "delivery 1", "delivery 2"],
        ["1", "app opens the decision decision_created policy_evaluated", ""],
        ["2", "the same request arrives again meanwhile"],
        ["3", "", "app opens the decision decision_created policy_evaluated"],
        ["4", "", "PAID refund(A1, 25) tool_executed"],
        ["► 5", "PAID refund(A1, 25) ✗ duplicate-effect tool_executed", ""],
    ]
    lines = [line for line in str(race).splitlines() if "PAID" in line or "delivery 1" in line]
    assert [line.index("PAID") for line in lines[1:]] == [lines[0].index(f"delivery {n}") for n in (2, 1)]
    crash = Page(runs["effect:refund:crash_after"]).rows
    assert crash[0][1] == "what happened"
    assert crash[3][1] == "process CRASHES, and the caller retries"


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (Observed("mail", {"to": "A1"}, status="failed"), "app calls mail(A1), which fails"),
        (Redelivered("failure", OSError()), "app raises OSError, and the caller retries"),
        (PolicyVerdict("refunds", {}, "blocked"), "policy refunds answers blocked"),
        (Reversal("re_1"), "payment re_1 fails afterwards, and its money is back"),
        (ModelTurn(ModelRequest(()), Reply("Ref", failure="length")), "model's answer is cut at the token limit"),
    ],
)
def test_the_story_tells_of(harness, record, words):
    assert words in str(harness.run(lambda: harness.timeline.add(record)))
