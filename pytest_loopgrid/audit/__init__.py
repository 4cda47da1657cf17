"""Judges a timeline: were the effects the approved ones, and is the evidence of them true?"""

from pytest_loopgrid.audit.audit import Audit, Verdict
from pytest_loopgrid.audit.case import Terms, Trial
from pytest_loopgrid.audit.finding import CODES, AuditError, Finding, known_codes

__all__ = ["CODES", "Audit", "AuditError", "Finding", "Terms", "Trial", "Verdict", "known_codes"]
