"""Each fault of timing finds a bug that no other fault does, and finds nothing in the bug's correct twin."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress

import pytest

from pytest_loopgrid import Harness, call


def pay(order, amount, idempotency_key=None): ...


async def send(order, amount, idempotency_key=None): ...


def look_up(order): ...


class Desk:
    """Its state outlives a delivery. With `is_correct` it is the twin."""

    kind, point = None, "refund"
    redeliver = True

    def __init__(self, is_correct, folder):
        self.is_correct, self.path = is_correct, folder / "desk.db"
        self.key = "T1" if is_correct else None
        self.lock, self.task_lock = threading.Lock(), asyncio.Lock()
        self.seen = set()

    def reset(self):
        self.seen.clear()

    def claim(self):
        with self.lock:
            is_first = "claim" not in self.seen
            self.seen.add("claim")
        return is_first


class RetriesPastItsTimeLimit(Desk):
    kind, redeliver = "slow", False

    def refund(self):
        if self.claim():
            with ThreadPoolExecutor() as pool:
                paying = pool.submit(pay, "A1", 25, self.key)
                try:
                    paying.result(timeout=600)
                except TimeoutError:
                    if not paying.done():
                        pay("A1", 25, self.key)

    async def arefund(self):
        if self.claim():
            done, _ = await asyncio.wait([asyncio.ensure_future(send("A1", 25, self.key))], timeout=600)
            await (done.pop() if done else send("A1", 25, self.key))


class ChecksAfterALookUp(Desk):
    """Two workers. The first is usually done before the second checks, as that one has more to look up."""

    kind, point, redeliver = "held", "look_up", False

    def refund(self):
        def work(look_ups):
            for _ in range(look_ups):
                look_up("A1")
            with self.lock if self.is_correct else nullcontext():
                if "tried" not in self.seen:
                    look_up("A1")
                    self.seen.add("tried")
                    pay("A1", 25)

        if self.claim():
            with ThreadPoolExecutor() as pool:
                [*pool.map(work, [0, 1])]

    async def arefund(self):
        async def work(look_ups):
            for _ in range(look_ups):
                await asyncio.to_thread(look_up, "A1")
            async with self.task_lock if self.is_correct else nullcontext():
                if "tried" not in self.seen:
                    await asyncio.to_thread(look_up, "A1")
                    self.seen.add("tried")
                    await send("A1", 25)

        if self.claim():
            await asyncio.gather(work(0), work(1))


class ForgetsWhatItFinished(Desk):
    kind = "repeated"

    def refund(self):
        if self.claim():
            pay("A1", 25)
            self.finish()

    async def arefund(self):
        if self.claim():
            await send("A1", 25)
            self.finish()

    def finish(self):
        if not self.is_correct:
            self.seen.clear()


class ClaimsAfterALookUp(Desk):
    kind, point = "overlap", "look_up"

    def refund(self):
        with self.lock if self.is_correct else nullcontext():
            if not self.seen:
                look_up("A1")
                self.seen.add("claim")
                pay("A1", 25)

    async def arefund(self):
        async with self.task_lock if self.is_correct else nullcontext():
            if not self.seen:
                await asyncio.to_thread(look_up, "A1")
                self.seen.add("claim")
                await send("A1", 25)


class CommitsInFinally(Desk):
    """The twin commits its row before it pays."""

    kind = "crash_after"

    def reset(self):
        with closing(self.connect()) as db:
            db.executescript("create table if not exists done (id text unique); delete from done")

    def connect(self):
        db = sqlite3.connect(self.path, timeout=60)
        db.execute("pragma synchronous = off")
        return db

    def refund(self):
        with closing(self.connect()) as db, suppress(sqlite3.IntegrityError):
            db.execute("insert into done values ('T1')")
            if self.is_correct:
                db.commit()
            try:
                pay("A1", 25)
            finally:
                db.commit()

    async def arefund(self):
        await asyncio.to_thread(self.refund)


class TakesAnIntentAsPaid(Desk):
    """It fails its invariant, by noting a refund that it never made."""

    kind = "crash_before"

    def refund(self):
        if self.claim() or self.is_correct:
            with suppress(Exception):
                pay("A1", 25, "T1")

    async def arefund(self):
        if self.claim() or self.is_correct:
            with suppress(Exception):
                await send("A1", 25, "T1")


DESKS = Desk.__subclasses__()


def as_tool(desk, *, is_async):
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        return desk.refund() or "Handled."

    async def arefund(order: str, amount: int) -> str:
        """Refund an order."""
        return await desk.arefund() or "Handled."

    arefund.__name__ = "refund"
    return arefund if is_async else refund


def on_crewai(harness, function):
    from crewai import LLM, Agent, Crew, Task
    from crewai.tools import tool

    llm = LLM(model="gpt-4o-mini", base_url="http://127.0.0.1:0/v1")
    agent = Agent(role="Refunds", goal="Refund", backstory="Careful", llm=llm, tools=[tool("refund")(function)])
    return Crew(agents=[agent], tasks=[Task(description="Refund 25 on A1", expected_output="x", agent=agent)]).kickoff()


def on_microsoft(harness, function):
    from agent_framework import Agent

    return Agent(client=harness.model.chat_client(), tools=[function]).run("Refund 25 on A1")


def sweep(desk, framework=None, *, is_async=False, only=None):
    """The runs that went wrong."""
    with Harness(evidence=False) as harness:
        harness.ignore("duplicate-effect", "broken-invariant", "missing-effect")
        harness.only_fault = only
        for function in pay, send:
            harness.sandbox.replace(function, tool="refund")
        harness.sandbox.observe(look_up, tool="look_up")
        app = desk.arefund if is_async else desk.refund
        if framework:
            harness.model.script(call("refund", order="A1", amount=25), "Done.")
            app = lambda: framework(harness, as_tool(desk, is_async=is_async))  # noqa: E731
        harness.invariant(lambda run: len(run.effects) <= 1)
        if isinstance(desk, TakesAnIntentAsPaid):
            harness.invariant(lambda run: bool(run.calls))
        result = harness.sweep(app, reset=desk.reset, redeliver=desk.redeliver)
    assert len(result.clean.effects) == 1
    return [run for run in result.runs if run.findings]


def fault_of(desk):
    return "delivery:1:repeated" if desk.kind == "repeated" else f"effect:{desk.point}:{desk.kind}"


@pytest.mark.parametrize("is_async", [False, True], ids=["threads", "tasks"])
@pytest.mark.parametrize("kind", DESKS)
def test_only_its_own_fault_finds_each_bug(kind, is_async, tmp_path):
    wrong = sweep(kind(False, tmp_path), is_async=is_async)
    assert {run.plan[0].kind for run in wrong} == {kind.kind}


@pytest.mark.parametrize("is_async", [False, True], ids=["threads", "tasks"])
@pytest.mark.parametrize("kind", DESKS)
def test_no_fault_finds_anything_in_the_twin(kind, is_async, tmp_path):
    assert not sweep(kind(True, tmp_path), is_async=is_async)


@pytest.mark.parametrize(("framework", "is_async"), [(on_crewai, False), (on_microsoft, False), (on_microsoft, True)])
@pytest.mark.parametrize("kind", DESKS)
def test_so_it_is_behind_an_agent(kind, framework, is_async, tmp_path):
    assert sweep(kind(False, tmp_path), framework, is_async=is_async, only=fault_of(kind))
    assert not sweep(kind(True, tmp_path), framework, is_async=is_async, only=fault_of(kind))
