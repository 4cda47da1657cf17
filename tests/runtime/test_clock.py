"""Work that is put off shows in the run, idle loops do not hold it up, and no timeout fires while real work goes on."""

import asyncio
import queue
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from time import monotonic, sleep

import desk
import freezegun
import pytest

from pytest_loopgrid import Harness, call
from pytest_loopgrid.timeline import Alarm

REFUND = call("refund", order="A1", amount=25)
HOUR = 3600
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux says that a thread waits for a lock")


def pay():
    desk.pay("A1", 25)


def in_background(job, *args, daemon=True):
    (thread := threading.Thread(target=job, args=args, daemon=daemon)).start()
    return thread


def until(clock):
    deadline = clock() + HOUR
    while clock() < deadline:
        time.sleep(1)


def on_an_empty_queue():
    with suppress(queue.Empty):
        queue.Queue().get(timeout=HOUR)


PAUSES = {
    "sleep": lambda: time.sleep(HOUR),
    "imported sleep": lambda: sleep(HOUR),
    "event": lambda: threading.Event().wait(HOUR),
    "semaphore": lambda: threading.Semaphore(0).acquire(timeout=HOUR),
    "queue": on_an_empty_queue,
    "join": lambda: in_background(time.sleep, 2 * HOUR).join(HOUR),
    "future": lambda: wait([ThreadPoolExecutor().submit(time.sleep, 2 * HOUR)], HOUR),
    "own loop": lambda: asyncio.run(asyncio.sleep(HOUR)),
    "monotonic deadline": lambda: until(lambda: monotonic()),
    "wall deadline": lambda: until(lambda: time.time()),
}


@pytest.mark.parametrize("daemon", [True, False])
@pytest.mark.parametrize("pause", PAUSES)
def test_a_payment_that_a_thread_puts_off_shows_in_the_run(harness, pause, daemon):
    run = harness.run(lambda: in_background(lambda: (PAUSES[pause](), pay()), daemon=daemon))
    assert run.effects == [REFUND]


@pytest.mark.parametrize("pause", PAUSES)
def test_the_apps_clock_moves_and_the_tests_does_not(harness, pause):
    def app():
        began = time.time()
        PAUSES[pause]()
        return time.time() - began

    before = time.time()
    assert harness.run(app).result == pytest.approx(HOUR, abs=60)
    assert time.time() - before < HOUR / 2


async def pay_later():
    await asyncio.sleep(HOUR)
    pay()


async def forget_a_task():
    return asyncio.create_task(pay_later())


def on_a_loop_in_a_thread():
    loop = asyncio.new_event_loop()
    in_background(lambda: (loop.run_forever(), loop.close()))
    asyncio.run_coroutine_threadsafe(pay_later(), loop).add_done_callback(lambda _: loop.stop())


def on_a_loop_that_has_paused():
    (loop := asyncio.new_event_loop()).run_until_complete(forget_a_task())
    return loop


LATER = [forget_a_task, on_a_loop_in_a_thread, on_a_loop_that_has_paused, lambda: threading.Timer(HOUR, pay).start()]


@pytest.mark.parametrize("app", LATER)
def test_a_payment_that_a_task_or_a_timer_puts_off_shows_in_the_run(harness, app):
    assert harness.run(app).effects == [REFUND]


@pytest.mark.asyncio
@pytest.mark.parametrize("app", LATER)
async def test_so_it_does_on_the_tests_loop_whose_own_timeout_is_not_skipped(harness, app):
    assert (await asyncio.wait_for(harness.arun(app), 60)).effects == [REFUND]


def test_a_timer_with_which_the_test_guards_itself_is_not_skipped(harness):
    (watchdog := threading.Timer(60, pay)).start()
    run = harness.run(lambda: time.sleep(HOUR))
    watchdog.cancel()
    assert run.effects == []


def test_a_timer_of_an_app_that_the_test_called_itself_is_audited(harness):
    threading.Timer(HOUR, pay).start()
    with pytest.raises(AssertionError, match="refund"):
        harness.audit()


def test_an_undo_window_that_is_used_pays_nothing(harness):
    def app():
        undone = threading.Event()
        in_background(lambda: undone.wait(3) or pay())
        time.sleep(2.9)
        undone.set()

    assert harness.run(app).effects == []


def heartbeat(stop):
    while not stop.wait(0.05):
        pass


def chain_of_timers(stop):
    if not stop.is_set():
        (timer := threading.Timer(1, chain_of_timers, [stop])).daemon = True
        timer.start()


def polled_queue(stop):
    while not stop.is_set():
        with suppress(queue.Empty):
            queue.Queue().get(timeout=1)


def async_heartbeat(stop):
    async def beat():
        while not stop.is_set():
            await asyncio.sleep(1)

    asyncio.run(beat())


@pytest.mark.parametrize("idle", [heartbeat, chain_of_timers, polled_queue, async_heartbeat, threading.Event.wait])
def test_an_idle_loop_is_no_finding_and_hides_no_late_payment(harness, idle):
    stop = threading.Event()

    def app():
        in_background(idle, stop)
        decision = desk.decide()
        in_background(lambda: (time.sleep(HOUR), desk.execute(decision)))

    runs = [harness.run(app) for _ in range(2)]
    stop.set()
    assert [(run.effects, run.findings) for run in runs] == [([REFUND], [])] * 2


def test_a_server_that_only_listens_is_idle(harness):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        run = harness.run(lambda: (in_background(lambda: listener.accept()[0].close()), time.sleep(HOUR)))
        socket.create_connection(listener.getsockname()).close()
        run.result[0].join()
    assert run.findings == []


@on_linux
def test_time_is_skipped_while_a_thread_waits_for_the_apps_own_lock(harness):
    lock = threading.Lock()

    def job():
        with lock:
            time.sleep(HOUR)
            pay()

    def app():
        with ThreadPoolExecutor(2) as pool:
            for _ in range(3):
                pool.submit(job)

    assert harness.run(app).effects == [REFUND] * 3


def compute():
    began = time.thread_time()
    while time.thread_time() - began < 0.03:
        pass
    return "done"


def a_thread_computes():
    return ThreadPoolExecutor().submit(compute).result(timeout=20)


async def a_task_awaits_a_thread():
    return await asyncio.wait_for(asyncio.to_thread(compute), 20)


CHILD = [sys.executable, "-S", "-c", "import time; time.sleep(0.05); print('done', end='')"]


def a_child_is_polled():
    with subprocess.Popen(CHILD, stdout=subprocess.PIPE, text=True) as child:
        for _ in range(2000):
            if child.poll() is not None:
                return child.stdout.read()
            time.sleep(0.01)
    return "timed out"


async def a_child_is_awaited():
    child = await asyncio.create_subprocess_exec(*CHILD, stdout=subprocess.PIPE)
    return (await asyncio.wait_for(child.communicate(), 20))[0].decode()


@pytest.mark.parametrize("app", [a_thread_computes, a_task_awaits_a_thread, a_child_is_polled, a_child_is_awaited])
def test_no_timeout_fires_during_real_work(harness, app):
    assert harness.run(app).result == "done"


def test_no_timeout_fires_while_a_reply_is_on_its_way(harness):
    async def app():
        reader, writer = await asyncio.open_connection(sock=near)
        try:
            return await asyncio.wait_for(reader.read(4), 20)
        finally:
            writer.close()

    near, far = socket.socketpair()
    with far, subprocess.Popen(CHILD, stdout=far):
        assert harness.run(app).result == b"done"


@on_linux
def test_no_timeout_fires_while_a_thread_that_we_never_met_is_at_work():
    jobs, done = queue.SimpleQueue(), threading.Event()
    in_background(lambda: jobs.get()() and done.set())
    with Harness() as harness:
        assert harness.run(lambda: jobs.put(compute) or done.wait(20)).result is True


def test_a_timeout_still_fires_on_a_peer_that_never_answers(harness):
    async def app():
        await asyncio.wait_for(asyncio.get_running_loop().sock_recv(near, 1), 0.05)

    near, far = socket.socketpair()
    with near, far:
        near.setblocking(False)
        assert harness.run(app, raises=TimeoutError).failed


def test_deadlines_keep_their_order_however_threads_switch(harness):
    def app():
        order = []
        with ThreadPoolExecutor(4) as pool:
            jobs = [pool.submit(lambda n=n: (time.sleep(n / 1000), order.append(n))) for n in (4, 2, 3, 1)]
            assert not wait(jobs, timeout=0.005).not_done
        return order

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        assert [harness.run(app).result for _ in range(30)] == [[1, 2, 3, 4]] * 30
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("real_asyncio", [True, False])
def test_a_run_ends_under_a_frozen_clock(harness, real_asyncio):
    with freezegun.freeze_time("2026-03-01", real_asyncio=real_asyncio):
        assert harness.run(pay_later).effects == [REFUND]
        assert harness.run(partial(until, lambda: time.time())).error is None
        assert harness.run(lambda: time.strftime("%F", time.gmtime(time.time()))).result == "2026-03-01"
    assert harness.run(forget_a_task).effects == [REFUND]
    assert not [record for record in harness.timeline.records if isinstance(record, Alarm)]
