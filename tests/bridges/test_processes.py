"""Real processes that share decisions through a Core on a socket."""

import multiprocessing
import os
import random
import signal
import threading
from collections import Counter
from contextlib import suppress

import pytest
from agent_framework import tool
from bridges.desks import terms

from pytest_loopgrid import Core
from pytest_loopgrid.bridges import BridgeError
from pytest_loopgrid.bridges.microsoft import LoopGridMicrosoftAgent

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*use of fork.. may lead to deadlocks"),
]
WORKERS, DECISIONS = map(int, os.environ.get("BRIDGES_RACE", "3x6").split("x"))


@pytest.fixture
def bridge(monkeypatch, tmp_path):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))  # or each call of the SDK loads every root certificate
    with Core().serve() as url:
        yield LoopGridMicrosoftAgent(base_url=url, timeout=20)


@pytest.fixture
def ledger(tmp_path):
    (path := tmp_path / "ledger").touch()
    return path


def pay(bridge, decision, ledger, then=lambda: None):
    @tool
    def refund(order: str, amount: int) -> None:
        """Refund an order."""
        with ledger.open("a") as file:
            file.write(f"{decision}\n")
        then()

    with suppress(BridgeError), bridge.decision_context(decision):
        refund(order="A1", amount=25)


def forked(*jobs):
    workers = [multiprocessing.get_context("fork").Process(target=job, daemon=True) for job in jobs]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(20 + 2 * DECISIONS)
    return [worker.exitcode for worker in workers]


def test_of_a_parent_and_its_forked_workers_one_pays(bridge, ledger):
    decision = bridge.start_decision(**terms())["decision_id"]
    for _ in range(2):
        assert forked(lambda: pay(bridge, decision, ledger)) == [0]
    pay(bridge, decision, ledger)
    assert ledger.read_text().split() == [decision]


def test_a_child_forked_during_a_write_inherits_no_lock(bridge, ledger):
    decision = bridge.start_decision(**terms())["decision_id"]
    add_event, parent, inside, released = bridge.client.add_event, os.getpid(), threading.Event(), threading.Event()

    def held(*args, **options):
        if os.getpid() == parent:
            inside.set()
            released.wait(30)
        return add_event(*args, **options)

    bridge.client.add_event = held
    writer = threading.Thread(target=pay, args=[bridge, decision, ledger])
    writer.start()
    inside.wait(10)
    codes = forked(lambda: pay(bridge, decision, ledger))
    released.set()
    writer.join()
    assert (codes, ledger.read_text().split()) == ([0], [decision])


def test_racing_workers_pay_no_decision_twice_though_some_are_killed(bridge, ledger):
    decisions = [bridge.start_decision(**terms(), idempotency_key=f"r{n}")["decision_id"] for n in range(DECISIONS)]

    def worker(number):
        """Every other worker inherits the bridge. Two in three die: just after paying, or just after asking to."""
        mine = bridge if number % 2 else LoopGridMicrosoftAgent(base_url=bridge.client.base_url)
        add_event, lives = mine.client.add_event, iter(range(DECISIONS // (3 * WORKERS)))

        def die_if(fate):
            if number % 3 == fate and next(lives, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)

        def asking(decision, event_type, payload, **options):
            signed = add_event(decision, event_type, payload, **options)
            if event_type == "tool_requested":
                die_if(2)
            return signed

        mine.client.add_event = asking
        shuffle = random.Random(number)
        for n in sorted(range(DECISIONS), key=lambda n: n + 3 * shuffle.random()):
            if mine is not bridge:
                mine.start_decision(**terms(), idempotency_key=f"r{n}")
            pay(mine, decisions[n], ledger, then=lambda: die_if(1))

    codes = forked(*(lambda number=number: worker(number) for number in range(WORKERS)))
    paid, killed = Counter(ledger.read_text().split()), codes.count(-signal.SIGKILL)
    print(f"{len(paid)} of {DECISIONS} paid, at most {max(paid.values())} times each; exit codes {codes}")
    assert 0 < killed == WORKERS - codes.count(0)
    assert set(paid.values()) == {1}
    assert len(paid) >= DECISIONS - killed
    assert bridge.client.verify_workspace()["valid"]
