"""Scenario files: their format, how they are played and collected, and the built-in refund agents."""

from pytest_loopgrid.scenario.agents import refund_agent
from pytest_loopgrid.scenario.scenario import Scenario, load

__all__ = ["Scenario", "load", "refund_agent"]
