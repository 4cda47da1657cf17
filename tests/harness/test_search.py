import os
from contextlib import suppress
from pathlib import Path

import desk
import pytest
from httpx import HTTPError

from pytest_loopgrid import AuditError
from pytest_loopgrid.harness.search import Shard


@pytest.fixture(autouse=True)
def _set_up(harness):
    harness.sandbox.replace(desk.pay, tool="refund")


def ids(sweep):
    return [run.fault for run in sweep.runs]


def paying_with(*keys):
    def app():
        decision = desk.decide()
        for key in keys:
            with suppress(OSError):
                return desk.conclude(decision, desk.execute(decision, idempotency_key=key))
        raise ConnectionError("the provider did not answer")

    return app


def test_a_fallback_after_two_failures_is_found_with_its_fewest_faults(harness):
    sweep = harness.sweep(paying_with("T1", "T1", "fallback"))
    finding = sweep.findings[0]
    assert (finding.code, finding.faults[0].count("+")) == ("duplicate-effect", 1)

    harness.only_fault = finding.faults[0]
    [run] = harness.sweep(paying_with("T1", "T1", "fallback")).runs
    assert (run.fault, run.verdict) == (finding.faults[0], "violation")


def test_follow_ups_end_at_three_faults(harness):
    sweep = harness.sweep(paying_with(*["T1"] * 9))
    assert not sweep.findings
    lengths = [len(run.plan) for run in sweep.runs]
    assert (lengths, lengths[-1]) == (sorted(lengths), 3)
    assert sweep.extent == f"{len(lengths) + 1} runs, up to 3 faults; not tried: redelivery, unrelated faults together"


def test_a_follow_up_is_replayed_only_after_its_cause(harness):
    harness.only_fault = "write:outcome_observed:refused+effect:refund.2:after"
    with pytest.raises(AuditError, match=r"no fault 'effect:refund.2:after' after write:outcome_observed:refused"):
        harness.sweep(paying_with("T1", "T1"))


def degrading():
    decision, degraded = desk.decide(), 0
    for kind in "model_completed", "tool_requested":
        try:
            desk.core.add_event(decision, kind, {"tool": "refund"})
        except HTTPError:
            degraded += 1
    desk.core.get_decision(decision)
    desk.execute(decision, amount=2500 if degraded == 2 else 25)


def test_two_unrelated_faults_need_depth_two(harness):
    harness.ignore("lost-evidence")
    assert {finding.code for finding in harness.sweep(degrading).findings} == {"lost-evidence"}
    finding = harness.sweep(degrading, depth=2).findings[0]
    assert (finding.code, finding.faults[0]) == (
        "wrong-arguments",
        "write:model_completed:refused+write:tool_requested:refused",
    )


def test_shards_share_the_plans(harness):
    whole, parts = ids(harness.sweep(degrading, depth=2)), []
    for place in range(3):
        harness.shard = Shard(place, 3)
        parts += ids(harness.sweep(degrading, depth=2))
    assert sorted(parts) == sorted(whole)


def test_a_loop_is_swept_at_its_first_second_and_last_iteration(harness):
    def app():
        for number in range(7):
            desk.execute(desk.decide(f"A{number}"), f"A{number}")

    sweep = harness.sweep(app)
    assert {(run.plan[0].point.name, run.plan[0].point.number) for run in sweep.runs} == {
        (name, number)
        for name in ("decision_created", "policy_evaluated", "refund", "tool_executed")
        for number in (1, 2, 7)
    }
    assert "the middle of loops" in sweep.extent


def test_an_iteration_that_differs_is_swept_too(harness):
    harness.reviewer.approves()

    def app():
        for number in range(9):
            if number == 4:
                desk.handle(harness.reviewer, "B7")
            else:
                desk.execute(desk.decide(f"A{number}"), f"A{number}")

    assert {"effect:refund.5:after", "review:1:rejects"} <= {*ids(harness.sweep(app))}


def forgetful(tries=1, then=lambda: None):
    def app():
        decision = desk.decide()
        receipt = desk.execute(decision)
        for _ in range(tries):
            with suppress(HTTPError):
                return desk.conclude(decision, receipt)
        return then()

    return app


NIGHTLY = {"write:outcome_observed:*": "the nightly job sends it"}


@pytest.mark.parametrize("tries", [1, 2])
def test_a_known_fault_is_accepted_with_its_retries(harness, tries):
    sweep = harness.sweep(forgetful(tries), accept=NIGHTLY)
    assert {(finding.code, reason) for finding, reason in sweep.accepted} == {
        ("lost-evidence", "the nightly job sends it")
    }
    harness.audit()


def test_an_accepted_fault_excuses_nothing_that_takes_another_fault(harness):
    def then():
        try:
            desk.core.add_event(desk.decide("B7", verdict=None), "incident_flagged", {})
        except HTTPError:
            desk.pay("A1", 25)

    sweep = harness.sweep(forgetful(then=then), accept={"write:outcome_observed:refused": "known"})
    assert [finding.code for finding, _ in sweep.accepted] == ["lost-evidence"]
    assert "write:outcome_observed:refused+write:incident_flagged:refused" in sweep.findings[0].faults


def test_an_entry_that_matches_no_finding_fails(harness):
    harness.sweep(forgetful(), accept=NIGHTLY | {"write:decision_created:*": "long mended"})
    with pytest.raises(AuditError, match=r"accept names 'write:decision_created:\*', which matches no finding"):
        harness.audit()


@pytest.mark.parametrize("place", range(4))
def test_an_entry_may_match_in_another_shard(harness, place):
    harness.shard = Shard(place, 4)
    harness.sweep(forgetful(), accept={f"write:outcome_observed:{kind}": "known" for kind in ("refused", "outage")})
    harness.audit()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"depth": 0}, "depth is a number"),
        ({"accept": ["write:*"]}, "maps each pattern to a reason"),
        ({"accept": {"write:*": ""}}, "maps each pattern to a reason"),
        ({"restart": print}, "needs redeliver=True"),
    ],
)
def test_bad_options(harness, options, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        harness.sweep(forgetful(), **options)


def test_the_marker_splits_a_test_and_the_option_sets_the_depth(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(desk.__file__).parent), prepend=os.pathsep)
    pytester.makepyfile("""
        import pytest
        from harness.test_search import degrading, desk

        @pytest.mark.loopgrid(shards=3, expect="wrong-arguments", ignore=["lost-evidence", "phantom-evidence"])
        def test_it(loopgrid):
            loopgrid.sandbox.replace(desk.pay, tool="refund")
            loopgrid.sweep(degrading)
    """)
    pytester.runpytest_subprocess("--loopgrid-depth=2").assert_outcomes(passed=3)
    pytester.runpytest_subprocess().assert_outcomes(passed=2, failed=1)
