"""Exit reports, overlap warnings and inheritance for CrewAI crews, in the format of `crewai-governance`."""

from pytest_loopgrid.runtime.libraries import require

require("crewai", module="crewai")

from pytest_loopgrid.bridges.governance.config import GovernanceConfig  # noqa: E402
from pytest_loopgrid.bridges.governance.hooks import (  # noqa: E402
    check_overlap,
    governance_after_kickoff,
    governance_before_kickoff,
    inject_inheritance,
    write_exit_report,
)

__all__ = [
    "GovernanceConfig",
    "check_overlap",
    "governance_after_kickoff",
    "governance_before_kickoff",
    "inject_inheritance",
    "write_exit_report",
]
