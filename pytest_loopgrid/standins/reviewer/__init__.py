"""The stand-in for the person who approves or rejects an action."""

from pytest_loopgrid.standins.reviewer.reviewer import Reviewer

__all__ = ["Reviewer"]
