"""Every other feature, through the interface that users call, on a small and a large input."""

import asyncio
import os
import shutil
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.targets import lifecycle
from benchmarks.timing import ACCEPTANCE, ROOT, against, growth, medians, ms, once, run_pytest
from pytest_loopgrid import Core, Harness, call
from pytest_loopgrid.scenario import load

SHOPS = {"CrewAI": "shop.crew", "Microsoft": "shop.microsoft"}
os.environ |= {"SHOP_CORE_URL": "http://127.0.0.1:0", "OPENAI_BASE_URL": "http://127.0.0.1:0/v1"}


def with_shop(module, act):
    with Harness() as harness:
        harness.sandbox.replace("shop.payments.send_refund", tool="refund")
        harness.model.script(call("refund", order="A1", amount=25), "Done.")
        harness.reviewer.approves()
        return act(harness, partial(import_module(module).handle, "A1", 25, harness.reviewer))


def measure_overhead():
    """The app alone still needs a model and a Core, so it is timed inside a harness that is already open."""
    for name, module in SHOPS.items():
        alone = []

        def time_the_app(harness, app, alone=alone):
            alone.append(
                once(lambda: asyncio.run(result) if asyncio.iscoroutine(result := app()) else None, tidy=False)
            )

        whole, _ = medians(partial(with_shop, module, Harness.run), partial(with_shop, module, time_the_app))
        yield (
            f"An approved refund with set-up and audit, against the app's own time, {name}",
            against(whole, sorted(alone)[len(alone) // 2]),
        )


def measure_bridges():
    scenario = load(ROOT / "scenarios/paths/approval.loopgrid.yaml")

    def play(framework, bridge):
        with Harness() as harness:
            scenario.play(harness, framework=framework, bridge=bridge)

    for name in SHOPS:
        times = medians(*(partial(play, name.lower(), bridge) for bridge in ("own", "published")))
        yield f"The approval scenario on our bridge, against the published one, {name}", against(*times)


def measure_export():
    def exporter(events):
        client = Core().client()
        decision = lifecycle(client)
        for number in range(events):
            client.model_completed(decision, {"turn": number})
        return partial(client.export_evidence, decision)

    yield (
        "Exporting a decision of 1,000 events, then 10,000",
        growth(*medians(exporter(1_000), exporter(10_000), rounds=3)),
    )


def measure_sakshi():
    from sakshi import SakshiClient

    def sessions(count):
        with Harness() as harness:
            harness.witness.envelope("desk", "refund", auto_up_to=100)
            order, client = harness.sandbox.order(total=count), SakshiClient("http://127.0.0.1:0")
            harness.evidence = False

            def app():
                for number in range(count):
                    with client.witness("desk", client_ref=str(number)):
                        client.enforce("desk", "refund", stakes=1)
                        harness.sandbox.refund(order.id, 1)

            harness.run(app)
            client.close()

    times = medians(partial(sessions, 200), partial(sessions, 2_000), rounds=3)
    yield "Sakshi: 200 witnessed and enforced payments with their audit, then 2,000", growth(*times)


def measure_governance():
    import crewai_governance

    from pytest_loopgrid.bridges import governance

    def governed(hooks):
        hooks.governance_before_kickoff("research", "find papers")({})
        hooks.governance_after_kickoff("research")("Found 3 papers.")

    with Harness() as harness:
        for number in range(10_000):
            harness.governance.add_report(f"crew{number % 10}" if number % 10 else "research", "Found a paper.")
        times = medians(partial(governed, governance), partial(governed, crewai_governance), rounds=10)
    yield "Governance hooks beside 10,000 old reports, against the published package", against(*times)


def measure_report():
    test = """
import desk
def test_it(loopgrid):
    loopgrid.sandbox.replace(desk.pay, tool="refund")
    loopgrid.reviewer.approves()
    loopgrid.run(lambda: [desk.handle(loopgrid.reviewer, f"A{n}") for n in range(COUNT)])
"""
    times = []
    for count in 1_000, 10_000:
        with TemporaryDirectory() as folder:
            Path(folder, "test_it.py").write_text(test.replace("COUNT", str(count)))
            times.append(once(partial(run_pytest, folder, "--loopgrid-report=report")))
    yield "A pytest run with an HTML report and bundles, of 1,000 effects, then 10,000", growth(*times)


def measure_cold_start():
    imports = {
        "CrewAI": "import crewai",
        "Microsoft": "import agent_framework.openai as o; o.OpenAIChatCompletionClient",
    }
    for name, module in SHOPS.items():
        with TemporaryDirectory() as folder:
            shutil.copy(ACCEPTANCE / "conftest.py", folder)
            shutil.copy(ACCEPTANCE / "test_four_paths.py", folder)
            Path(folder, "bare").mkdir()
            Path(folder, "bare/test_import.py").write_text(f"def test_it(): {imports[name]}")
            first = partial(run_pytest, folder, "-p", "pytest_loopgrid", f"test_four_paths.py::test_approval[{module}]")
            bare = partial(run_pytest, folder, "-p", "no:pytest_loopgrid", "--noconftest", "bare")
            times = medians(first, bare, rounds=3)
        yield f"A cold pytest run of one path, against one that only imports the framework, {name}", against(*times)


def measure_catalogue():
    with TemporaryDirectory() as folder:
        run = partial(run_pytest, folder, "-c", ROOT / "pyproject.toml")
        times = medians(*(partial(run, ROOT / "scenarios", *flags) for flags in (["-n", 2], [])), rounds=1)
        yield "The scenario catalogue under `-n 2`, against one process", against(*times)
        notebooks = len([*(ROOT / "notebooks").glob("*.ipynb")])
        taken = once(partial(run, ROOT / "notebooks"))
    yield f"All {notebooks} notebooks under nbval", f"{ms(taken)}: {ms(taken / notebooks)} each"
