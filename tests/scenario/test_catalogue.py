"""pytest runs the catalogue itself on our bridges. These tests are about it as a whole."""

from pathlib import Path

import jsonschema
import pytest
import yaml

from pytest_loopgrid.scenario import load
from pytest_loopgrid.scenario.comparison import comparison
from pytest_loopgrid.scenario.schema import json_schema

ROOT = Path(__file__).parents[2]
CATALOGUE = {path.relative_to(ROOT).as_posix(): load(path) for path in sorted(ROOT.glob("scenarios/**/*.yaml"))}
BUILT_IN = {name: scenario for name, scenario in CATALOGUE.items() if scenario.frameworks}


def test_every_scenario_asserts_the_ledger_and_the_evidence():
    for name, scenario in BUILT_IN.items():
        for expect in scenario.keys.expect, *(override.expect for override in scenario.keys.overrides):
            assert expect.effects is not None, name
            assert (expect.state and expect.events) or expect.decisions is not None, name


def test_our_bridges_leave_only_findings_that_no_bridge_could_prevent():
    found = {code for scenario in BUILT_IN.values() for code in scenario.keys.expect.findings}
    assert found == {"phantom-evidence", "leaked-data", "broken-chain"}
    for name, scenario in BUILT_IN.items():
        keys = scenario.keys
        assert not keys.ignore, name
        assert all(override.bridge == "published" for override in keys.overrides), name
        assert (
            not keys.expect.findings or keys.tamper or {"cites_first_receipt", "signs_email"} & {*keys.agent.mistakes}
        )


@pytest.mark.parametrize(
    ("name", "framework"), [(n, f) for n, scenario in BUILT_IN.items() for f in scenario.frameworks]
)
def test_the_published_bridges_do_as_stated(loopgrid, name, framework):
    BUILT_IN[name].play(loopgrid, framework=framework, bridge="published")


def test_the_schema_accepts_the_catalogue_and_refuses_a_typo():
    validator = jsonschema.Draft202012Validator(json_schema())
    for scenario in CATALOGUE.values():
        validator.validate(yaml.safe_load(scenario.path.read_bytes()))
    assert validator.is_valid({"input": {"order_id": 1001}, "env": {"PORT": 8000, "DEBUG": True}, "title": 1})
    assert not validator.is_valid({"expect": {"efects": []}})
    assert not validator.is_valid({"expect": {"state": "rejcted"}})


def test_the_comparison_page_is_current():
    """Renew it with the command that it names."""
    page = (ROOT / "scenarios/comparison.md").read_text(encoding="utf-8")
    rows = [line for line in comparison(ROOT / "scenarios/paths").splitlines() if line.startswith("|")]
    assert "\n".join(rows) in page
    assert "| paid nothing, raised | paid 2500, **wrong-arguments** |" in rows[-1]
    for scenario in BUILT_IN.values():
        row = next(line for line in page.splitlines() if line.startswith(f"| {scenario.title} |"))
        stated = {code for each in (scenario.keys, *scenario.keys.overrides) for code in each.expect.findings}
        assert set(row.split("**")[1::2]) == stated - {"unplayed"}, scenario.title
