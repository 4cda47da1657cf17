"""The stand-in for the person who approves or rejects an action."""

from pytest_loopgrid.reviewer.reviewer import Reviewer

__all__ = ["Reviewer"]
