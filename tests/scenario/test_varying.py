"""Changing a scenario from Python, and what a failing one says."""

import pytest

from pytest_loopgrid import AuditError, Harness, call
from pytest_loopgrid.report.artifact import entry
from pytest_loopgrid.scenario import load

FILE = """\
app: desk:handle
inject: {review: reviewer}
replace: {desk.pay: refund}
input: {amount: 25}
reviewer: approves
expect:
  effects: [{call: refund, arguments: {order: A1, amount: 25}}]
  events: [human_approved]
"""


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def written(text=FILE):
        (path := tmp_path / "a.loopgrid.yaml").write_text(text)
        return load(path)

    return written


def test_a_preview_shows_a_varied_run_that_breaks_expectations(written):
    scenario = written()
    cheaper, rejected = scenario.vary(input={"amount": 19.99}).preview(), scenario.vary(reviewer="rejects").preview()
    assert cheaper.ledger == [call("refund", order="A1", amount=19.99)]
    assert "PAID refund(A1, 19.99)" in cheaper._repr_html_()
    assert rejected.ledger == []
    assert [line.partition(":")[0] for line in rejected.mismatches] == ["effects", "events"]
    assert "! not as the scenario expects: events: the evidence has no human_approved" in str(rejected)
    assert scenario.preview().mismatches == []


def test_a_preview_shows_a_sweep_and_a_finding_that_did_not_come(written):
    preview = written().vary(sweep=True, expect={"findings": ["false-review"]}).preview()
    assert str(preview).startswith("Sweep: ")
    assert preview.mismatches == ["findings: expected false-review, but the audit found nothing"]


def test_a_variation_is_checked_like_the_file(written):
    with pytest.raises(ValueError, match=r"a.loopgrid.yaml:5: reviewer: 'reject' is not allowed.*'rejects'"):
        written().vary(reviewer="reject")
    with pytest.raises(ValueError, match="Did you mean 'reviewer'"):
        written().vary(reviwer="rejects")
    assert written().vary(reviewer=None).keys.reviewer is None


@pytest.mark.parametrize(
    ("key", "set_up"),
    [
        ("5: reviewer", lambda harness: harness.reviewer.rejects()),
        ("9: model", lambda harness: harness.model.script("No.")),
        ("10: agents.clerk", lambda harness: harness.model.script("No.", agent="clerk")),
    ],
)
def test_set_up_that_the_file_would_undo_is_an_error(written, harness, key, set_up):
    set_up(harness)
    with pytest.raises(ValueError, match=f"a.loopgrid.yaml:{key}: the harness has this set already"):
        written(FILE + "model: [Done.]\nagents: {clerk: [Done.]}").play(harness)
    assert harness.sandbox.ledger == []


def test_set_up_that_the_file_leaves_out_is_used(written):
    with Harness() as harness:
        harness.reviewer.approves()
        assert written().vary(reviewer=None).play(harness).effects


def test_a_failure_has_the_findings_every_mismatch_and_the_command(written, harness):
    harness.outcome.rerun = "pytest a.loopgrid.yaml::app"
    harness.core.fail("incident_flagged")
    with pytest.raises(AuditError) as raised:
        written().vary(reviewer="rejects").play(harness)
    for shown in str(raised.value), entry(harness.outcome, raised.value)["html"]:
        for part in "unplayed", "yaml:7: expect.effects", "yaml:8: expect.events", "pytest a.loopgrid.yaml::app":
            assert part in shown


def test_calls_count_those_that_did_not_pay(written):
    asked = [{"call": "refund", "arguments": {"order": "A1", "amount": 25}}]
    failing = written().vary(fail={"tool": "refund"})
    assert failing.vary(expect={"calls": asked, "effects": []}).preview().mismatches == []
    assert failing.vary(expect={"calls": []}).preview().mismatches[0].startswith("calls: expected [], but the calls")


@pytest.mark.parametrize("entry", ['"A=B": c', '"A\\0": b', 'A: "b\\0"', '"": b'])
def test_a_variable_that_cannot_be_set_has_its_line(written, entry):
    with pytest.raises(ValueError, match=r"^a.loopgrid.yaml:11: env\S*: an environment variable") as raised:
        written(f"{FILE}env:\n  FINE: a=b\n  {entry}")
    assert str(raised.value).isprintable()


def test_shards_are_tests_that_share_a_sweep(pytester):
    def runs(keys):
        pytester.makefile(".loopgrid.yaml", a=f"{FILE}sweep: true\n{keys}")
        reports = pytester.inline_run("-pno:asyncio").getreports("pytest_runtest_logreport")
        return {report.nodeid: report.loopgrid["swept"] for report in reports if report.when == "call"}

    [whole], shards = runs("").values(), runs("shards: 2")
    assert [*shards] == ["a.loopgrid.yaml::app[shard1]", "a.loopgrid.yaml::app[shard2]"]
    assert sum(shards.values()) == whole
    assert min(shards.values()) > 0


def test_a_scenarios_sweep_redelivers_and_accepts(written):
    redelivered = written().vary(sweep=True, redeliver=True, expect={})
    assert "duplicate-effect" in {finding.code for finding in redelivered.preview().sweep.findings}
    accepted = redelivered.vary(accept={"*": "known"}).preview().sweep
    assert (accepted.findings, accepted.accepted[0][1]) == ([], "known")
