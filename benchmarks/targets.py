"""The measures that have a target."""

import statistics
import tracemalloc
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from tempfile import TemporaryDirectory

from nacl.signing import SigningKey

from benchmarks.timing import ROOT, against, growth, medians, ms, once, run_pytest
from pytest_loopgrid import Core, Harness


def lifecycle(client):
    action = {"tool": "refund", "arguments": {"order": "A1", "amount": 25}}
    decision = client.record_decision(decision_type="refund", agent={"id": "a"}, proposed_action=action)["decision_id"]
    client.model_completed(decision, {"model": "gpt-4o-mini"})
    client.policy_evaluated(decision, {"policy_id": "refunds", "decision": "human_approval_required"})
    client.human_approved(decision, "reviewer")
    client.add_event(decision, "tool_requested", {"tool": "refund"})
    client.tool_executed(decision, {"tool": "refund"})
    client.outcome_observed(decision, {"status": "succeeded"})
    assert client.get_decision(decision)["verification"]["valid"]
    return decision


def refunds(count):
    """A closed harness on which one run has reviewed, paid and recorded this many refunds."""
    import desk

    harness = Harness().__enter__()
    harness.sandbox.replace(desk.pay, tool="refund")
    harness.reviewer.approves()
    harness.run(lambda: [desk.handle(harness.reviewer, f"A{number}") for number in range(count)])
    harness.close()
    return harness


def measure_lifecycle():
    key, client = SigningKey(bytes(32)), Core().client()

    def signatures():
        return [key.verify_key.verify(key.sign(bytes(32))) for _ in range(7)]

    times = medians(partial(lifecycle, client), signatures, rounds=500)
    yield "Seven events and a verified read, against 7 signatures and 7 verifications", against(*times)


def measure_reading_again():
    def reader(events):
        client = Core().client()
        decision = lifecycle(client)
        for _ in range(events - 7):
            client.record_decision(decision_type="other")
        return partial(client.get_decision, decision)

    yield (
        "Reading a decision again among 50,000 events, against 100",
        against(*medians(reader(50_000), reader(100), rounds=500)),
    )


def measure_unused():
    with TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text("def test_it(): pass")
        others = {plugin.name for plugin in entry_points(group="pytest11")} - {"pytest_loopgrid"}
        alone = partial(run_pytest, folder, *(f"-pno:{name}" for name in others))
        extra = []
        for _ in range(40):
            on, off = (once(partial(alone, *flags)) for flags in ([], ["-p", "no:pytest_loopgrid"]))
            extra.append(on - off)
    yield "A pytest run that does not use the plugin", f"{statistics.median(extra) * 1000:+.1f} ms on {ms(off)}"


def measure_idle_harness():
    def idle():
        with Harness():
            pass

    import agent_framework.openai  # noqa: F401
    import crewai  # noqa: F401

    yield "Opening and closing an idle harness, both frameworks loaded", ms(*medians(idle, rounds=500))


def measure_audit():
    harnesses = refunds(1_000), refunds(10_000)
    runs = [harness.outcome.runs[0] for harness in harnesses]
    yield "Audit of 1,000 effects, then 10,000", growth(*(once(harness.audit) for harness in harnesses))
    yield "Their text view", growth(*(once(run.__repr__) for run in runs))
    yield "Their notebook view", growth(*(once(run._repr_html_) for run in runs))


def measure_memory():
    refunds(10)
    sizes = []
    for count in 1_000, 10_000:
        tracemalloc.start()
        harness = refunds(count)
        harness.audit()
        sizes.append(tracemalloc.get_traced_memory()[1] / (count * 5) / 1000)
        tracemalloc.stop()
    yield (
        "Peak memory an event, audit included, at 1,000 effects and 10,000",
        "{:.1f} kB, then {:.1f} kB".format(*sizes),
    )


def measure_collection():
    scenario = next((ROOT / "scenarios").rglob("*.loopgrid.yaml")).read_text()
    no_framework = "import sys\ndef pytest_unconfigure(): assert not {'crewai', 'agent_framework'} & set(sys.modules)"
    times = []
    for count in 100, 1_000:
        with TemporaryDirectory() as folder:
            Path(folder, "conftest.py").write_text(no_framework)
            for number in range(count):
                Path(folder, f"{number}.loopgrid.yaml").write_text(scenario)
            times += medians(partial(run_pytest, folder, "--collect-only"), rounds=2)
    yield "Collecting 100 scenario files, then 1,000, with pytest's start and no framework import", growth(*times)
