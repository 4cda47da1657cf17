"""The usual fix for a finding."""

from pytest_loopgrid.results import Finding
from pytest_loopgrid.runtime.adapters import first_answer


def hint(finding: Finding, swallowed: BaseException | None = None) -> str | None:
    """A framework that swallowed an error knows better than the rule what went wrong."""
    own = first_answer(lambda adapter: adapter.hint(finding.code, swallowed)) if swallowed else None
    return own or finding.hint or None
