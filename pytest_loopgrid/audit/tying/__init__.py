"""Ties the values of an effect to those of what was approved, whatever their names and nesting."""

from pytest_loopgrid.audit.tying.statement import Statement
from pytest_loopgrid.audit.tying.tie import Tie, tie
from pytest_loopgrid.audit.tying.value import Value

__all__ = ["Statement", "Tie", "Value", "tie"]
