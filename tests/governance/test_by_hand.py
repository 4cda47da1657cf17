"""The parts of the hooks, for an app that calls them itself."""

import inspect
import json

import crewai_governance as published
import pytest

from pytest_loopgrid.bridges import governance as ours

both = pytest.mark.parametrize("package", [published, ours], ids=["published", "ours"])


def test_every_published_name_is_there_with_the_same_parameters():
    for name in published.__all__:
        theirs, mine = (list(inspect.signature(getattr(each, name)).parameters) for each in (published, ours))
        assert mine == theirs


@both
def test_a_report_that_is_written_by_hand_is_inherited_by_hand(package, tmp_path):
    config = package.GovernanceConfig(str(tmp_path))
    config.ensure_dirs()
    assert config.exit_reports_path.is_dir()
    assert package.inject_inheritance("research", {}, config) == {}

    assert json.loads(package.write_exit_report("research", "Found 3.", config).read_text())["rawOutput"] == "Found 3."
    inputs = {"governance_context": "Be brief."}
    assert package.inject_inheritance("research", inputs, config) is inputs
    assert inputs["governance_context"].startswith("Be brief.\n")
    assert "Found 3." in inputs["governance_context"]


@both
def test_an_overlap_is_checked_by_hand(package, tmp_path):
    config, mandate = package.GovernanceConfig(str(tmp_path)), "survey AI governance papers"
    package.governance_before_kickoff("survey", mandate, config)({})
    [overlap] = package.check_overlap("research", "research AI governance papers", config)
    assert overlap == {"crewName": "survey", "mandate": mandate, "commonTerms": "ai, governance, papers"}
    assert package.check_overlap("survey", mandate, config) == []
    package.governance_after_kickoff("survey", config)("Done.")
    assert package.check_overlap("research", mandate, config) == []
