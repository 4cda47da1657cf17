"""Wires the stand-ins together, runs an app among them, and sweeps it with faults."""

from pytest_loopgrid.harness.evidence import Evidence
from pytest_loopgrid.harness.harness import Harness
from pytest_loopgrid.harness.run import Run
from pytest_loopgrid.harness.sweep import Sweep

__all__ = ["Evidence", "Harness", "Run", "Sweep"]
