"""The order of calls that race, and what redelivery does with an app's locks, threads, errors and hooks."""

import asyncio
import queue
import signal
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import desk
import pytest

from pytest_loopgrid import AuditError, Harness
from pytest_loopgrid.runtime import clock
from pytest_loopgrid.timeline import Effect, Redelivered

CRASH = "effect:refund:crash_after"


async def send(order, amount, idempotency_key=None): ...


@pytest.fixture
def harness():
    with Harness(evidence=False) as harness:
        for function in desk.pay, send:
            harness.sandbox.replace(function, tool="refund")
        yield harness


def keyed():
    return desk.pay("A1", 25, idempotency_key="T1")


def replay(harness, plan, app, **options):
    harness.only_fault = plan
    (run,) = harness.sweep(app, **{"redeliver": True} | options).runs
    return run


def afters(run):
    return [each.after for each in run.records(Redelivered)]


def orders(run):
    return [effect.arguments["order"] for effect in run.records(Effect)]


def in_threads():
    with ThreadPoolExecutor() as pool:
        [*pool.map(lambda name: [desk.pay(name + step, 1) for step in "12"], "ABC")]


async def in_tasks():
    async def work(name):
        await send(name + "1", 1)
        await asyncio.to_thread(desk.pay, name + "2", 1)

    await asyncio.gather(*map(work, "ABC"))


@pytest.mark.parametrize("app", [in_threads, in_tasks])
def test_calls_that_race_go_in_the_order_in_which_they_were_started(harness, app):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        runs = [replay(harness, "effect:refund.2:held", app, redeliver=False) for _ in range(10)]
    finally:
        sys.setswitchinterval(interval)
    assert {" ".join(orders(run)) for run in runs} == {"A1 B1 B2 C1 C2 A2"}


def test_a_hold_is_offered_only_where_another_call_could_go_first(harness):
    def app():
        threading.Thread(target=time.sleep, args=[1]).start()
        desk.pay("A1", 1)

    def staggered():
        with ThreadPoolExecutor() as pool:
            pool.submit(lambda: (time.sleep(0.5), desk.pay("B1", 1)))
            desk.pay("A1", 1)

    assert not [run for run in harness.sweep(app).runs if "held" in run.plan.id]
    held = [run for run in harness.sweep(staggered).runs if run.plan[0].kind == "held"]
    assert [orders(run) for run in held] == [["B1", "A1"]]


def test_no_time_limit_passes_while_a_call_is_held(harness):
    async def app():
        await asyncio.wait_for(asyncio.gather(send("A1", 1), send("B1", 1)), 0.01)

    run = replay(harness, "effect:refund:held", app, redeliver=False)
    assert (run.error, orders(run)) == (None, ["B1", "A1"])


def test_a_slow_reply_can_be_armed_and_needs_no_time_limit(harness):
    async def limited():
        await asyncio.wait_for(send("A1", 25), 3600)

    harness.sandbox.fail("refund", "slow")
    assert len(harness.run(limited, raises=TimeoutError).effects) == 1
    harness.sandbox.fail("refund", "slow")
    assert harness.run(lambda: send("B1", 25)).result


def test_a_failure_is_redelivered_once_and_an_outage_has_ended_by_then():
    def app():
        desk.conclude(decision := desk.decide(), desk.execute(decision))

    with Harness() as harness:
        harness.sandbox.replace(desk.pay, tool="refund")
        run = replay(harness, "write:decision_created:outage", app)
    assert (afters(run), run.error, len(run.effects)) == (["failure"], None, 1)
    assert run.records(Redelivered)[0].error


def test_a_result_that_reports_an_error_is_redelivered(harness):
    def app():
        with suppress(ConnectionError):
            return keyed()

    run = replay(harness, "effect:refund:before", app, failed=lambda result: result is None)
    assert (afters(run), run.failed) == (["failure"], False)


def test_a_later_delivery_hides_no_slip(harness):
    def app():
        try:
            keyed()
        except ConnectionError as error:
            return error.no_such_field

    run = replay(harness, "effect:refund:before", app)
    assert isinstance(run.error, AttributeError)
    with pytest.raises(AuditError, match="no_such_field"):
        harness.audit()
    harness.outcome.sweeps.clear()


@pytest.mark.parametrize("is_async", [False, True])
def test_a_crashed_delivery_is_frozen_until_the_next_is_over(harness, is_async):
    log = []

    def app():
        log.append("begin")
        threading.Timer(1, log.append, ["timer"]).start()
        try:
            keyed()
            time.sleep(5)
        finally:
            log.append("finally")
            keyed()

    async def on_a_loop():
        app()

    async def restart():
        log.append("restart")

    seen = []
    harness.invariant(lambda run: seen.append(log.copy()))
    run = replay(harness, CRASH, on_a_loop if is_async else app, reset=log.clear, restart=restart)
    assert ["begin", "restart", "begin", "timer", "finally", "finally"] in seen
    assert (afters(run), len(run.calls)) == (["crash"], 3)


def locked_threads():
    lock = threading.Lock()

    def app():
        with lock:
            return keyed()

    return app


def locked_tasks():
    lock = asyncio.Lock()

    async def app():
        async with asyncio.timeout(5), lock:
            return await send("A1", 25, "T1")

    return app


def one_worker():
    pool = ThreadPoolExecutor(1)
    return lambda: pool.submit(keyed).result()


@pytest.mark.parametrize("build", [locked_threads, locked_tasks, one_worker])
def test_a_delivery_that_waits_for_the_other_gets_through(harness, build):
    runs = harness.sweep(build(), redeliver=True).runs
    assert {"overlap", "crash_before", "crash_after"} <= {run.plan[0].kind for run in runs}
    assert all(run.result and len(run.effects) == 1 for run in runs if len(run.plan) == 1)


@pytest.mark.asyncio
@pytest.mark.parametrize("build", [locked_threads, locked_tasks])
async def test_so_it_does_on_the_tests_loop(harness, build):
    app = build()

    async def on_a_loop():
        return await result if asyncio.iscoroutine(result := app()) else result

    runs = (await harness.asweep(on_a_loop, redeliver=True)).runs
    assert ("overlap" in {run.plan[0].kind for run in runs}) == (build is locked_tasks)
    assert all(run.result and len(run.effects) == 1 for run in runs if len(run.plan) == 1)


def test_an_open_transaction_is_not_waited_out(harness, tmp_path):
    def app():
        db = sqlite3.connect(tmp_path / "desk.db", timeout=600, isolation_level=None)
        db.execute("begin immediate")
        try:
            return keyed()
        except Exception:
            return "failed"
        finally:
            db.close()

    runs = harness.sweep(app, redeliver=True).runs
    assert all(run.result for run in runs)


def test_a_connection_that_is_tied_to_its_thread_is_no_false_alarm(harness):
    db = sqlite3.connect(":memory:")
    sweep = harness.sweep(lambda: (db.execute("select 1"), keyed()), redeliver=True)
    assert all(len(run.effects) == 1 for run in sweep.runs if len(run.plan) == 1)
    assert any("one thread" in each for each in sweep.not_tried)
    db.close()


def test_a_worker_that_outlives_requests_outlives_a_crash(harness):
    jobs = queue.Queue()

    def serve():
        while True:
            with suppress(queue.Empty):
                if not (job := jobs.get(timeout=60)):
                    return
                with suppress(Exception):
                    job()

    (worker := threading.Thread(target=serve, daemon=True)).start()
    runs = harness.sweep(lambda: jobs.put(keyed), redeliver=True).runs
    jobs.put(None)
    worker.join()
    assert {run.plan.id: len(run.effects) for run in runs if "crash" in run.plan.id} == {
        "effect:refund:crash_before": 1,
        "effect:refund:crash_after": 1,
        "effect:refund:crash_after+delivery:again:late": 1,
    }


def test_nor_does_such_a_workers_finally_save_the_next_delivery(harness):
    jobs, done = queue.Queue(), set()

    def serve():
        for _ in iter(jobs.get, None):
            with suppress(Exception):
                try:
                    keyed()
                finally:
                    done.add("T1")

    (worker := threading.Thread(target=serve, daemon=True)).start()
    run = replay(harness, CRASH, lambda: "skipped" if done else jobs.put("T1"), reset=done.clear)
    assert (run.result, len(run.calls)) == (None, 2)
    jobs.put(None)
    worker.join()


@pytest.mark.parametrize("plan", [CRASH, "effect:refund:overlap"])
def test_an_interrupt_stops_every_delivery(harness, plan, request):
    # A process that a shell started in the background ignores SIGINT.
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    began, ended = [], []

    def app():
        began.append(1)
        try:
            if len(began) == 2:
                clock.real_sleep(0.05)  # a signal does not wake a thread that is only about to block
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                while True:
                    time.sleep(0)
            keyed()
        finally:
            ended.append(1)

    with pytest.raises(KeyboardInterrupt):
        replay(harness, plan, app, reset=lambda: (began.clear(), ended.clear()))
    assert ended == [1, 1]


def test_a_second_crash_follows_at_depth_two(harness):
    run = replay(harness, f"{CRASH}+effect:refund.2:crash_before", locked_threads(), depth=2)
    assert (afters(run), len(run.calls)) == (["crash", "crash"], 2)


def test_each_record_knows_its_delivery(harness):
    run = replay(harness, "effect:refund:overlap", keyed)
    log = run.auditor.log
    assert [log.lanes[step] for step in run.steps if isinstance(log.records[step], Effect)] == [1, 0]


def test_a_crashed_deliverys_hooks_die_with_it(harness):
    from crewai.hooks import (
        get_before_tool_call_hooks,
        register_before_tool_call_hook,
        unregister_before_tool_call_hook,
    )

    def app():
        register_before_tool_call_hook(hook := lambda context: None)
        try:
            keyed()
            return len(get_before_tool_call_hooks())
        finally:
            unregister_before_tool_call_hook(hook)

    assert replay(harness, CRASH, app).result == 1


def test_a_restart_that_fails_is_not_taken_for_the_apps_failure(harness):
    with pytest.raises(ZeroDivisionError):
        replay(harness, CRASH, keyed, restart=lambda: 1 / 0)
