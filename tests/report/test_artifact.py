"""What `--loopgrid-report` leaves in its folder."""

import re
import subprocess
import sys
from base64 import b64decode
from dataclasses import dataclass
from html import unescape
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import desk
import pytest

from pytest_loopgrid import Core
from pytest_loopgrid.report.artifact import bundles, entry


def words(html):
    return " ".join(unescape(re.sub(r"(?s)<style>.*</style>|<[^>]*>", " ", html)).split())


def page():
    return Path("out/index.html").read_text(encoding="utf-8")


def saved():
    return {path.relative_to("out").as_posix() for path in Path("out").rglob("*") if path.is_file()}


def unzipped(made):
    archives = [ZipFile(BytesIO(b64decode(content))) for content in made["bundles"].values()]
    return "".join(archive.read(name).decode() for archive in archives for name in archive.namelist())


@pytest.mark.parametrize("workers", ["0", "2"])
def test_it_saves_one_page_and_each_decisions_bundle(report, workers):
    result = report("-n", workers)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["loopgrid report: *out/index.html"])
    text = words(page())
    assert "✗ 1 failed ✓ 2 passed" in text
    assert [*dict.fromkeys(re.findall(r"test_(\w)_", text))] == ["c", "a", "b"]
    assert "► 2 PAID refund(../../<img src=x onerror=a…(1)</script>, 2500)" in text
    assert "tool_executed ! reported ✓ safe ! reported" in text
    links = set(re.findall(r'href="([^"#]*)"', page()))
    assert saved() == {"index.html", *links}
    assert len(links) == len(set(re.findall(r"dec_\w+", text))) > 15
    verify = [Path(sys.executable).with_name("loopgrid-verify"), f"out/{min(links)}"]
    assert subprocess.run([*verify, "--expected-key-id", Core().key_id], capture_output=True).returncode == 0


def test_a_red_run_never_gives_a_green_page(report, pytester):
    pytester.makepyfile(test_broken="import missing")
    report(
        "--continue-on-collection-errors",
        suite="""
        import pytest

        @pytest.fixture
        def untidy():
            yield
            raise OSError

        def test_teardown(loopgrid, untidy): ...
        def test_setup(loopgrid, absent): ...
        def test_plain(): assert False
        def test_body(loopgrid): assert loopgrid.sandbox.ledger, "no refund"
        def test_crash(loopgrid): loopgrid.run(lambda: {}["order"])
        def test_missing(loopgrid): loopgrid.expect("false-review")
        @pytest.mark.xfail
        def test_known(loopgrid): assert False
        def test_skipped(loopgrid): pytest.skip("later")
        def test_unrelated(): ...
        """,
    )
    text = words(page())
    assert "✗ 7 failed ! 1 known failure ! 1 skipped Failed" in text
    for reason in "in collection", "in setup", "in teardown", "no refund", "KeyError", "expected false-review":
        assert reason in text


def test_a_scenario_goes_by_its_title(report, pytester):
    scenario = """
        title: A <b>small</b> refund is paid
        app: test_shop:app
        replace: {desk.pay: refund}
        fail: {write: tool_executed}
        expect: {verdict: reported}
    """
    pytester.makefile(".loopgrid.yaml", small=scenario)
    report(suite="import desk\ndef app(): desk.execute(desk.decide())").assert_outcomes(passed=1)
    assert "A <b>small</b> refund is paid 1 payment, missing evidence reported small.loopgrid.yaml" in words(page())


def test_a_run_that_stops_early_says_so(report):
    report("-x", suite="def test_a(loopgrid): assert False\ndef test_b(loopgrid): ...")
    assert "The test run stopped early" in page()
    report(suite="import os\ndef test_a(loopgrid): os._exit(1)")
    assert "The test run has not finished" in page()


def test_it_replaces_an_earlier_report_and_nothing_else(report):
    report()
    Path("out/evidence/0123456789abcdef0123.zip").write_text("mine")
    before = saved()
    report("--collect-only")
    assert saved() == before
    report("-k", "a_pays")
    assert len(saved()) == 3
    assert "evidence/0123456789abcdef0123.zip" in saved()


@pytest.mark.parametrize("taken", ["out", "out/index.html"])
def test_it_refuses_to_overwrite_another_file(report, taken):
    Path(taken).parent.mkdir(exist_ok=True)
    Path(taken).write_text("mine")
    result = report()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["ERROR: --loopgrid-report: *out*"])
    assert Path(taken).read_text() == "mine"


def test_bundles_hold_no_payloads(harness):
    harness.run(lambda: desk.decide(input={"prompt": "the customer's letter"}))
    made = entry(harness.outcome, None)
    assert "decision_created" in unzipped(made)
    assert "customer's letter" not in unzipped(made) + made["html"]


def test_secrets_are_masked(harness, monkeypatch):
    def app():
        desk.decide(action={"tool": "refund", "apiKey": "sk-live-123"}, privacy_mode="redacted")
        desk.pay("A1", 25, note={"password": "swordfish", "headers": {"Authorization": "Bearer eyJhbGci.eyJzdWIi"}})
        raise ConnectionError("https://pay.test/?key=whsec_456789")

    monkeypatch.setenv("WEBHOOK_SECRET", "whsec_456789")
    harness.sandbox.replace("desk.pay", tool="refund")
    harness.run(app)
    made = entry(harness.outcome, ValueError("sk-live-123 was refused"))
    assert not re.search("sk-live|swordfish|eyJ|whsec", made["html"])
    assert "PAID refund(A1, 25, {'password': '***'" in words(made["html"])
    assert "withheld: holds a secret" in made["html"]
    assert made["bundles"] == {}


def test_an_exception_that_is_a_dataclass_is_not_rebuilt(harness):
    @dataclass(init=False)
    class FilteredError(Exception):
        code: str = "hate"

    def app():
        raise FilteredError

    harness.run(app)
    assert "app raises FilteredError" in entry(harness.outcome, None)["html"]


def test_each_of_several_runs_has_its_own_timeline(harness):
    harness.sandbox.replace("desk.pay", tool="refund")
    harness.expect("wrong-arguments")
    harness.run(lambda: desk.execute(desk.decide()))
    harness.run(lambda: desk.execute(desk.decide("A2"), "A2", 30))
    made = entry(harness.outcome, None)
    assert re.search(r"Run 1 ✓ safe .* refund\(A1, 25\) .* Run 2 ✗ violation .* refund\(A2, 30\)", words(made["html"]))
    assert (made["gist"], made["findings"]) == ("2 payments", {"wrong-arguments": "expected"})


def test_bundles_of_overlapping_decisions_have_a_limit(harness, monkeypatch):
    monkeypatch.setattr(bundles, "_FOREIGN_PROOFS", 20)
    harness.run(lambda: [desk.record(decision) for decision in [desk.decide() for _ in range(10)]])
    made = entry(harness.outcome, None)
    assert 0 < len(made["bundles"]) == 10 - made["html"].count("left out") < 10


def test_evidence_that_cannot_be_read_does_not_end_the_run(harness):
    harness.run(lambda: desk.decide(verdict=None))
    harness.core.tamper("decision_created", "drop")
    assert "the evidence could not be read" in entry(harness.outcome, None)["html"]
