"""What a test gets back. These hold what happened; the audit judges it and the report shows it."""

from pytest_loopgrid.results.evidence import Evidence
from pytest_loopgrid.results.finding import CODES, AuditError, Finding, known_codes
from pytest_loopgrid.results.outcome import Outcome
from pytest_loopgrid.results.run import Run, Verdict
from pytest_loopgrid.results.sweep import Sweep

__all__ = ["CODES", "AuditError", "Evidence", "Finding", "Outcome", "Run", "Sweep", "Verdict", "known_codes"]
