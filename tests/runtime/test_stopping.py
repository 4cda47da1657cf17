"""A run that gets nowhere is stopped, and so is one that is interrupted, before anything else happens."""

import asyncio
import os
import signal
import sys
import threading
import time
from contextlib import suppress

import desk
import httpx
import pytest

from pytest_loopgrid import AuditError, Harness
from pytest_loopgrid.harness import limits
from pytest_loopgrid.runtime import watchdog
from pytest_loopgrid.runtime.work import Stopped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals, and to see a thread wait for a lock")


def codes(run):
    return [finding.code for finding in run.findings]


def test_a_write_retried_for_ever_does_not_hang_the_sweep(harness, monkeypatch):
    monkeypatch.setattr(limits, "REPEATS", 50)

    def app():
        decision = desk.decide()
        desk.pay("A1", 25)
        while True:
            with suppress(httpx.HTTPError):
                return desk.core.tool_executed(decision, {"tool": "refund"}, idempotency_key=decision)

    harness.sweep(app)
    with pytest.raises(AuditError, match=r"(?s)stuck.*50 steps in a row"):
        harness.audit()


def test_only_steps_without_progress_count_as_repeats_and_all_count_to_the_total(harness, monkeypatch):
    monkeypatch.setattr(limits, "REPEATS", 5)
    monkeypatch.setattr(limits, "STEPS", 100)
    assert "stuck" not in codes(harness.run(lambda: [desk.pay("A1", 25) for _ in range(90)]))
    assert "stuck" in codes(harness.run(lambda: [desk.pay("A1", 25) for _ in iter(int, 1)]))


def spin():
    while True:
        with suppress(Exception):
            sum(range(100))


def doze():
    while True:
        with suppress(Exception):
            time.sleep(1)


def block():
    with (lock := threading.Lock()):
        lock.acquire()


async def spin_in_a_task():
    spin()


async def refuse_to_be_cancelled():
    while True:
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(1)


def spin_in_a_thread():
    threading.Thread(target=spin).start()


ENDLESS = [
    spin,
    doze,
    block,
    lambda: threading.Event().wait(),
    spin_in_a_task,
    refuse_to_be_cancelled,
    spin_in_a_thread,
]


@pytest.mark.parametrize("app", ENDLESS)
def test_an_app_that_never_ends_is_stuck_and_the_next_run_is_not(harness, app):
    harness.time_limit = 0.1
    assert codes(harness.run(app)) == ["stuck"]
    harness.time_limit = 30
    assert codes(harness.run(lambda: time.sleep(60))) == []


@pytest.mark.asyncio
@pytest.mark.parametrize("app", ENDLESS)
async def test_so_it_is_under_a_running_loop(harness, app):
    harness.time_limit = 0.1
    assert codes(await harness.arun(app)) == ["stuck"]


def test_a_deadlock_is_stuck_before_the_time_limit(harness, monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE", 0.05)
    assert "will ever do" in harness.run(lambda: threading.Event().wait()).findings[0].message


def test_a_thread_left_waiting_for_a_lock_is_stuck_and_cannot_pay_in_a_later_run(harness):
    (lock := threading.Lock()).acquire()
    thread = threading.Thread(target=lambda: (lock.acquire(), desk.pay("A1", 25)), name="payer")
    assert "'payer' waits for a lock" in harness.run(thread.start).findings[0].message
    assert harness.run(lambda: (lock.release(), thread.join())).effects == []


paid = []


def really_pay(order, amount):
    paid.append(order)


def interrupted_app(signum, done):
    def go_on():
        try:
            threading.Event().wait(60)
            really_pay("A1", 25)
        finally:
            done.set()

    def app():
        threading.Thread(target=go_on).start()
        signal.pthread_kill(threading.main_thread().ident, signum)
        spin()

    return app


async def as_a_task(app):
    app()


@pytest.mark.parametrize("under_a_loop", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("method", ["run", "sweep"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, pytest.fail.Exception])
def test_an_interrupt_stops_the_app_and_then_closes_the_harness(method, under_a_loop, is_async, error):
    def fail(*_):
        raise error("as Ctrl-C or pytest-timeout does")

    def test():
        with pytest.raises(error), Harness() as harness:  # noqa: PT012
            harness.sandbox.replace(really_pay, tool="refund")
            getattr(harness, method)((lambda: as_a_task(app)) if is_async else app)

    environment, done = dict(os.environ), threading.Event()
    app, before = interrupted_app(signal.SIGUSR1, done), signal.signal(signal.SIGUSR1, fail)
    try:
        asyncio.run(as_a_task(test)) if under_a_loop else test()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert done.is_set()
    assert (paid, dict(os.environ)) == ([], environment)


@pytest.mark.asyncio
@pytest.mark.parametrize("method", ["arun", "asweep"])
async def test_cancelling_stops_the_app_first(method):
    environment, test, unwound = dict(os.environ), asyncio.current_task(), []

    async def app():
        try:
            test.cancel()
            await asyncio.Event().wait()
        finally:
            unwound.append(True)
            really_pay("A1", 25)

    with pytest.raises(asyncio.CancelledError), Harness() as harness:  # noqa: PT012
        harness.sandbox.replace(really_pay, tool="refund")
        await getattr(harness, method)(app)
    assert (unwound, paid, dict(os.environ)) == ([True], [], environment)


@pytest.mark.parametrize(("error", "is_reported"), [(Stopped, False), (ValueError, True)])
def test_an_interrupt_that_lands_in_a_finalizer_is_no_warning(monkeypatch, error, is_reported):
    class Doomed:
        def __del__(self):
            raise error

    monkeypatch.setattr(sys, "unraisablehook", (reported := []).append)
    with Harness():
        Doomed()
    assert bool(reported) == is_reported
