"""The view of each thing that shows itself."""

from pytest_loopgrid.report.views import decision, ledger, run, sweep

__all__ = ["decision", "ledger", "run", "sweep"]
