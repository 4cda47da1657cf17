"""How the search's time and memory grow."""

import time
import tracemalloc
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.features import SHOPS
from benchmarks.timing import against, growth, medians, once, run_pytest
from pytest_loopgrid import Harness


def sweep_of(app):
    import desk

    with Harness() as harness:
        harness.sandbox.replace(desk.pay, tool="refund")
        harness.reviewer.approves()
        return harness.sweep(partial(app, desk, harness.reviewer))


def decisions(count):
    return sweep_of(lambda desk, review: [desk.handle(review, f"A{number}") for number in range(count)])


def measure_sweep_of_a_loop():
    yield (
        "A sweep of 10 decisions, then 100",
        growth(*medians(partial(decisions, 10), partial(decisions, 100), rounds=3)),
    )
    peaks = []
    for count in 10, 100:
        tracemalloc.start()
        decisions(count)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    yield "Their peak memory", "{:.0f} MB, then {:.0f} MB".format(*peaks)


def measure_sweep_with_back_off():
    def retrying(pause, desk, review):
        decision = desk.decide()
        for attempt in range(4):
            try:
                return desk.execute(decision, idempotency_key=decision)
            except OSError:
                time.sleep(pause * 2**attempt)
        raise ConnectionError("the provider did not answer")

    times = medians(*(partial(sweep_of, partial(retrying, pause)) for pause in (5, 0)), rounds=5)
    yield "A sweep of an app that backs off for 5 s and more, against one that does not", against(*times)


def measure_sweep_in_shards():
    test = """
import pytest
from pytest_loopgrid import call
from pytest_loopgrid.results import CODES
import {shop} as shop

@pytest.mark.loopgrid(shards={shards}, ignore=CODES)
def test_it(loopgrid):
    loopgrid.sandbox.replace("shop.payments.send_refund", tool="refund")
    loopgrid.model.script(call("refund", order="A1", amount=25), "Done.")
    loopgrid.reviewer.approves()
    loopgrid.sweep(lambda: shop.handle("A1", 25, loopgrid.reviewer), depth=2)
"""
    for app, shop in SHOPS.items():
        times = []
        for shards, flags in (2, ["-n", 2]), (1, []):
            with TemporaryDirectory() as folder:
                Path(folder, "test_it.py").write_text(test.format(shop=shop, shards=shards))
                times.append(once(partial(run_pytest, folder, *flags)))
        yield (
            f"`depth=2` in two shards under `-n 2`, against one process, {app}",
            f"{against(*times)}, or {times[1] / times[0]:.2f}x faster",
        )


def measure_verdicts():
    import desk

    def runs(count):
        with Harness() as harness:
            harness.sandbox.replace(desk.pay, tool="refund")
            harness.reviewer.approves()
            for number in range(count):
                assert harness.run(partial(desk.handle, harness.reviewer, f"A{number}")).verdict == "safe"

    yield (
        "Reading `verdict` after each of 30 runs, then 300",
        growth(*medians(partial(runs, 30), partial(runs, 300), rounds=3)),
    )
