"""Work is known by who started it or handed it over, also after its harness has closed."""

import asyncio
import queue
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from textwrap import dedent

import pytest

from pytest_loopgrid import Harness
from pytest_loopgrid.runtime import clock, handovers
from pytest_loopgrid.runtime.scheduler import scheduler
from pytest_loopgrid.runtime.work import outlived


def in_a_thread(job):
    threading.Thread(target=job).start()


def in_a_grandchild(job):
    in_a_thread(lambda: in_a_thread(job))


def in_a_pool(job):
    ThreadPoolExecutor().submit(job)


def in_a_task(job):
    in_a_thread(lambda: asyncio.run(asyncio.to_thread(job)))


def ask(start):
    answer = Future()
    start(lambda: answer.set_result(outlived()))
    return answer.result(10)


STARTS = in_a_thread, in_a_grandchild, in_a_pool, in_a_task


@pytest.mark.parametrize("start", STARTS)
def test_what_a_run_left_behind_has_outlived_it_and_so_has_what_that_starts(start):
    closed, answers = threading.Event(), Future()
    with Harness() as harness:
        assert harness.run(lambda: ask(start)).result is False
        harness.run(lambda: start(lambda: closed.wait() and answers.set_result([outlived(), *map(ask, STARTS)])))
    closed.set()
    assert answers.result(10) == [True] * 5
    assert [outlived(), *map(ask, STARTS)] == [False] * 5


def test_a_worker_belongs_to_whoever_gave_it_its_job():
    jobs, pool = queue.Queue(), ThreadPoolExecutor(1)
    with Harness() as harness:
        harness.run(lambda: in_a_thread(lambda: [job() for job in iter(jobs.get, None)]))
        harness.run(lambda: pool.submit(int))
    answers = [ask(jobs.put), ask(pool.submit)]
    jobs.put(None)
    assert answers == [False, False]


@pytest.mark.asyncio
async def test_a_task_on_the_tests_loop_outlives_its_harness_and_the_test_does_not():
    closed = asyncio.Event()

    async def left_behind():
        await closed.wait()
        return outlived()

    async def app():
        return [asyncio.create_task(left_behind())]

    with Harness() as harness:
        tasks = [*(await harness.arun(app)).result, *await app()]
    closed.set()
    assert await asyncio.gather(*tasks, *await app()) == [True, True, False]


def test_a_stranger_whose_wait_timed_out_as_it_was_woken_holds_up_no_run(monkeypatch):
    monkeypatch.setattr(handovers, "GRACE", 0.01)
    condition = threading.Condition()

    def wait_briefly():
        with condition:
            threading.Condition.wait.__wrapped__(condition, 0.05)

    def app():
        handovers.unwatched(threading.Thread(target=wait_briefly).start)
        while True:
            with condition:
                if condition._waiters:
                    clock.real_sleep(0.2)
                    return condition.notify()
            clock.real_sleep(0.001)

    with Harness() as harness:
        assert harness.run(app).findings == []
    assert not scheduler.handovers


def test_workers_from_before_the_first_harness_are_waited_for():
    program = """
        import asyncio, queue, threading, time
        from concurrent.futures import ThreadPoolExecutor
        from loopgrid import LoopGrid
        from pytest_loopgrid import Harness

        def pay(order): raise SystemExit("paid for real")
        def late(): time.sleep(300); pay("A1")
        async def later(): await asyncio.sleep(300); pay("A1")
        def on_signal(): signal.wait(); late()
        def poll():
            while True:
                time.sleep(0.3)
                while outbox: core.tool_executed(outbox.pop(), {"tool": "refund"})
        def leave_evidence_to_the_poller():
            decision = core.record_decision(decision_type="refund", proposed_action={"tool": "refund", "order": "A1"})
            core.policy_evaluated(decision["decision_id"], {"policy_id": "refunds", "decision": "auto_allowed"})
            pay("A1")
            outbox.append(decision["decision_id"])

        jobs, pool, loop, signal = queue.Queue(), ThreadPoolExecutor(1), asyncio.new_event_loop(), threading.Event()
        core, outbox = LoopGrid("http://127.0.0.1:0"), []
        pool.submit(int).result()
        for job in lambda: jobs.get()(), loop.run_forever, on_signal, poll:
            threading.Thread(target=job, daemon=True).start()
        time.sleep(0.1)
        with Harness() as harness:
            harness.sandbox.replace(pay, tool="refund")
            assert harness.run(leave_evidence_to_the_poller).verdict == "safe"
        with Harness(evidence=False) as harness:
            harness.sandbox.replace(pay, tool="refund")
            harness.ignore("duplicate-effect", "unauthorized-effect")
            for app in (
                lambda: jobs.put(late), lambda: pool.submit(late), signal.set,
                lambda: asyncio.run_coroutine_threadsafe(later(), loop),
            ):
                print(len(harness.run(app).effects))
    """
    done = subprocess.run([sys.executable, "-"], input=dedent(program), capture_output=True, text=True, timeout=60)
    assert (done.stdout.split(), done.stderr) == (["1"] * 4, "")
