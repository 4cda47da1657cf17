"""Exit reports, overlap warnings and inheritance for CrewAI crews, in the format of `crewai-governance`."""

from pytest_loopgrid.runtime.libraries import require

require("crewai", module="crewai")

from pytest_loopgrid.bridges.governance.config import GovernanceConfig  # noqa: E402
from pytest_loopgrid.bridges.governance.hooks import governance_after_kickoff, governance_before_kickoff  # noqa: E402

__all__ = ["GovernanceConfig", "governance_after_kickoff", "governance_before_kickoff"]
