"""The same work through a scenario file, a notebook and each `serve()`, on a small input and ten times as much."""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from loopgrid import LoopGrid

from benchmarks.targets import lifecycle
from benchmarks.timing import ACCEPTANCE, ROOT, against, growth, medians
from pytest_loopgrid import Core, Harness
from pytest_loopgrid.scenario import load

_CELL = """
with Harness() as harness:
    harness.sandbox.replace(desk.pay, tool="refund")
    harness.reviewer.approves()
    run = harness.run(lambda: [desk.handle(harness.reviewer, f"A{n}") for n in range(COUNT)])
run
"""


def measure_scenario_file():
    def play(path):
        with Harness() as harness:
            load(path).play(harness, framework="microsoft")

    def written(folder, count):
        orders = [{"order_id": f"A{number}", "amount": 25} for number in range(count)]
        calls = [{"call": "refund", "arguments": order} for order in orders]
        turns = [turn for each in calls for turn in (each, "Refunded.")]
        scenario = {"input": orders, "model": turns, "reviewer": "approves", "expect": {"effects": calls}}
        (path := Path(folder, f"{count}.loopgrid.yaml")).write_text(json.dumps(scenario))
        return path

    with TemporaryDirectory() as folder:
        times = medians(*(partial(play, written(folder, count)) for count in (10, 100)), rounds=3)
    yield "Loading and playing a scenario file of 10 requests, then 100, Microsoft", growth(*times)


def measure_notebook_cell():
    from jupyter_client.manager import run_kernel

    with run_kernel() as kernel:

        def execute(code):
            reply = kernel.execute_interactive(code, timeout=300, output_hook=lambda message: None)["content"]
            assert reply["status"] == "ok", reply

        execute(f"import sys; sys.path[:0] = {[*map(str, [ROOT, ROOT / 'tests', ACCEPTANCE])]}")
        execute("import desk; from pytest_loopgrid import Harness")
        times = medians(*(partial(execute, _CELL.replace("COUNT", count)) for count in ("100", "1000")), rounds=3)
    yield "A notebook cell that runs, audits and shows 100 refunds, then 1,000", growth(*times)


def measure_served_core():
    core = Core()
    with core.serve() as url, httpx.Client(base_url=url, trust_env=False) as client:
        stock = medians(partial(lifecycle, LoopGrid(url)), partial(lifecycle, core.client()), rounds=10)

        def decide(count):
            for _ in range(count):
                client.post("/api/v1/decisions", json={"decision_type": "refund"}).raise_for_status()

        times = medians(partial(decide, 100), partial(decide, 1_000), rounds=3)
    yield "`Core.serve()`: 100 decisions on one connection, then 1,000", growth(*times)
    yield "Seven events and a read with the stock SDK over `serve()`, against in-process", against(*stock)


def measure_served_stripe():
    def refunds(count):
        with Harness(evidence=False) as harness:
            provider = harness.sandbox.stripe(allow=lambda order, amount: True)
            payments = [provider.payment(order=f"A{number}").payment_intent for number in range(count)]
            with provider.serve() as url, httpx.Client(base_url=url, trust_env=False) as client:
                for payment in payments:
                    client.post("/v1/refunds", data={"payment_intent": payment, "amount": 25}).raise_for_status()

    times = medians(partial(refunds, 100), partial(refunds, 1_000), rounds=3)
    yield "Stripe's `serve()`: 100 refunds on one connection with their audit, then 1,000", growth(*times)
