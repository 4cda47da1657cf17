"""A stand-in for the Sakshi platform.

The real `sdk` sends each request to the `gateway` (faults and the timeline), and on to the `platform`, which applies
`envelopes` and stores `tokens` in place of identifiers. The audit reads the `events`.
"""

from pytest_loopgrid.standins.witness.witness import Witness

__all__ = ["Witness"]
