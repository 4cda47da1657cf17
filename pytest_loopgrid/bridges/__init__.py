"""LoopGrid integrations for production: `bridges.crewai` and `bridges.microsoft`. They need no test harness."""

from pytest_loopgrid.bridges.errors import ActionDenied, BridgeError, NotRecorded, RanButNotRecorded

__all__ = ["ActionDenied", "BridgeError", "NotRecorded", "RanButNotRecorded"]
