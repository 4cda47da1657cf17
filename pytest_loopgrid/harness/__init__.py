"""Wires the stand-ins together, runs an app among them, and searches for the faults that break it."""

from pytest_loopgrid.harness.harness import Harness

__all__ = ["Harness"]
