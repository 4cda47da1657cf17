"""A page that sets our bridges beside the published ones, from running a folder of scenarios on each."""

import re
from contextlib import closing, suppress
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

from pytest_loopgrid.harness import Harness
from pytest_loopgrid.results import AuditError, Sweep
from pytest_loopgrid.scenario.agents import PUBLISHED, BridgeName, Framework
from pytest_loopgrid.scenario.scenario import Scenario, load
from pytest_loopgrid.timeline.calls import show

_COLUMNS: list[tuple[Framework, BridgeName]] = [
    ("crewai", "own"),
    ("crewai", "published"),
    ("microsoft", "own"),
    ("microsoft", "published"),
]
_LABELS = {"crewai": "CrewAI: ", "microsoft": "Microsoft: ", None: ""}
_PACKAGES = "pytest-loopgrid", *PUBLISHED.values(), "crewai", "agent-framework-core", "loopgrid"
_HEADER = """\
| Scenario | CrewAI, ours | CrewAI, published | Microsoft, ours | Microsoft, published | On the published |
|---|---|---|---|---|---|"""
_INTRODUCTION = """\
# Our bridges beside the published ones

Each row runs one [scenario](../docs/scenarios.md) on the built-in refund agent, with only the bridge swapped. The agent
asks the reviewer and obeys, and checks nothing else. The published CrewAI bridge says that it only observes and leaves
authorization to the app, so most of its findings show what an app must add to it, not a broken promise. The published
Microsoft bridge has a gate. We wrote both the scenarios and our bridges, and chose faults that ours handle.

The Microsoft agent forces the worst order on parallel calls: a payment is answered only once the calls beside it have
ended. With a real provider that is a race, which the published bridge loses only when the payment is the slower. The
CrewAI agent forces no order.

A cell shows what was paid, whether the app raised, and any [finding](../docs/findings.md) in bold. Only a finding is
unsafe: "paid nothing, raised" is a bridge failing closed. "Unrecorded" means that a payment has no evidence and the app
raised, which is no finding. Where all four have the same finding, it is a mistake of the app's, or tampering, that no
bridge can prevent. An empty cell does not apply.

Versions: {versions}.

This page is the output of `python -m pytest_loopgrid.scenario compare {folder} > {folder}/comparison.md`."""


def comparison(folder: Path) -> str:
    paths = sorted(folder.rglob("*.loopgrid.y*ml"), key=lambda path: (path.parent, path.name))
    if not (scenarios := [scenario for scenario in map(load, paths) if scenario.frameworks]):
        raise FileNotFoundError(f"{folder} holds no scenario for the built-in agents")
    sections = []
    for parent, group in groupby(scenarios, lambda scenario: scenario.path.parent):
        heading = parent.relative_to(folder.absolute().parent).as_posix()
        sections.append("\n".join([f"## {heading}\n", _HEADER, *map(_row, group)]))
    versions = ", ".join(f"{package} {version(package)}" for package in _PACKAGES)
    return "\n\n".join([_INTRODUCTION.format(versions=versions, folder=folder.as_posix()), *sections])


def _row(scenario: Scenario) -> str:
    cells = [_cell(scenario, *column) if column[0] in scenario.frameworks else "" for column in _COLUMNS]
    notes = [_LABELS[each.framework] + each.because for each in scenario.keys.overrides if each.because]
    return f"| {' | '.join([_escaped(scenario.title), *cells, _escaped(' '.join(notes))])} |"


def _escaped(text: str) -> str:
    return re.sub(r"[\\|<\[*`]", r"\\\g<0>", " ".join(text.split()))


def _cell(scenario: Scenario, framework: Framework, bridge: BridgeName) -> str:
    with closing(Harness().__enter__()) as harness:
        run = scenario.play(harness, framework=framework, bridge=bridge, check=False)
        with suppress(AuditError):
            harness.audit()
        # A script is left unplayed when a bridge stops the run early, which is no fault of the bridge's.
        codes = sorted({finding.code for finding in harness.outcome.findings} - {"unplayed"})
        findings = [f"**{code}**" for code in codes]
        if isinstance(run, Sweep):
            unsafe = sum(each.verdict == "violation" for each in run.runs)
            return ", ".join([f"{len(run.runs) - unsafe} of {len(run.runs)} faults survived", *findings])
        paid = " + ".join(show(effect.arguments["amount"]) for effect in run.effects) or "nothing"
        notes = ["raised"] * bool(run.error) + ["unrecorded"] * (run.verdict == "reported")
        return ", ".join([f"paid {paid}", *notes, *findings])
