"""Judges a timeline: were the effects the approved ones, and is the evidence of them true?"""

from pytest_loopgrid.audit.auditor import Auditor
from pytest_loopgrid.audit.case import Terms

__all__ = ["Auditor", "Terms"]
