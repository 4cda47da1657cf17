"""The parties around the agent. Each writes what it sees to the timeline, and asks the injector what goes wrong."""

from pytest_loopgrid.standins.protocol import Branch, Context, StandIn

__all__ = ["Branch", "Context", "StandIn"]
