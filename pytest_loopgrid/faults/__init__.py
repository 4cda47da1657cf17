"""Every decision to break something is a draw at a named point, and a run's plan lists the draws that are faults."""

from pytest_loopgrid.faults.injector import Choice, Draw, Injector, check_choice, check_occurrence
from pytest_loopgrid.faults.plan import Fault, Plan, Point
from pytest_loopgrid.faults.schedule import Schedule, Timing

__all__ = [
    "Choice",
    "Draw",
    "Fault",
    "Injector",
    "Plan",
    "Point",
    "Schedule",
    "Timing",
    "check_choice",
    "check_occurrence",
]
