"""Bugs that show only once time has passed, each beside its correct twin."""

import datetime
import sys
import time
from contextlib import suppress

import pytest

TIMES = {
    "time": lambda: int(time.time()),
    "now": lambda: f"{datetime.datetime.now():%X}",
    "now in a zone": lambda: f"{datetime.datetime.now(tz=datetime.UTC):%X}",
}


def pay(order, amount, idempotency_key=None): ...


def wrong(harness, app, **options):
    harness.evidence = False
    harness.sandbox.replace(pay, tool="refund")
    return {run.fault: run.findings[0].code for run in harness.sweep(app, **options).runs if run.findings}


@pytest.mark.parametrize("is_buggy", [True, False])
@pytest.mark.parametrize("now", TIMES.values(), ids=TIMES)
def test_a_key_made_from_the_time_is_another_on_the_next_try(harness, now, is_buggy):
    def app():
        once = now()
        for _ in range(2):
            with suppress(OSError):
                return pay("A1", 25, f"T1-{now() if is_buggy else once}")
        raise ConnectionError

    found = wrong(harness, app)
    assert found.get("effect:refund:after") == "duplicate-effect" if is_buggy else found == {}


@pytest.mark.parametrize("key", [None, "T1"])
def test_only_a_late_redelivery_outlasts_a_lease(harness, key):
    ticket = {}

    def app():
        if not ticket.get("done") and ticket.get("leased until", 0) < time.time():
            ticket["leased until"] = time.time() + 30
            pay("A1", 25, key)
            ticket["done"] = True

    found = wrong(harness, app, reset=ticket.clear, redeliver=True)
    assert [plan for plan in found if not plan.endswith("+delivery:again:late")] == []
    assert found.get("effect:refund:crash_after+delivery:again:late") == (None if key else "duplicate-effect")


@pytest.mark.parametrize(("remembered", "found"), [(60, True), (3600, False)])
def test_a_request_is_repeated_after_a_short_memory_of_it_has_gone(harness, remembered, found):
    seen = []

    def app():
        if not seen or datetime.datetime.now() > seen[0] + datetime.timedelta(seconds=remembered):
            seen[:] = [datetime.datetime.now()]
            pay("A1", 25)

    plans = wrong(harness, app, reset=seen.clear, redeliver=True)
    assert plans.get("delivery:1:repeated+delivery:again:late") == ("duplicate-effect" if found else None)
    assert bool(plans) == found
    late = next(run for run in harness.outcome.sweeps[0].runs if run.fault.endswith("repeated+delivery:again:late"))
    assert "the same request arrives again, 15 minutes later" in repr(late)


def test_the_date_moves_for_the_app_alone_and_stays_a_plain_datetime(harness):
    real = vars(datetime.datetime)["now"]

    def app():
        time.sleep(86_400)
        return datetime.datetime.now()

    later = harness.run(app).result
    assert type(later) is datetime.datetime
    assert round((later - datetime.datetime.now()) / datetime.timedelta(hours=1)) == 24
    assert vars(datetime.datetime)["now"] is real


def test_the_date_is_left_to_time_machine(harness, monkeypatch):
    monkeypatch.setitem(sys.modules, "time_machine", sys)
    assert harness.run(lambda: vars(datetime.datetime)["now"]).result is vars(datetime.datetime)["now"]
