"""What happened, in one order, as plain immutable records. Stand-ins write it, the audit reads it, reports show it."""

from pytest_loopgrid.timeline.conversation import Message, ModelRequest, ModelTurn, Reply
from pytest_loopgrid.timeline.effects import Binding, Effect, EffectStatus, Observed, PersonalData
from pytest_loopgrid.timeline.log import Log, Timeline
from pytest_loopgrid.timeline.records import Alarm, Raised, Record, Redelivered, RunEnded, RunStarted
from pytest_loopgrid.timeline.reviews import Review
from pytest_loopgrid.timeline.writes import Write

__all__ = [
    "Alarm",
    "Binding",
    "Effect",
    "EffectStatus",
    "Log",
    "Message",
    "ModelRequest",
    "ModelTurn",
    "Observed",
    "PersonalData",
    "Raised",
    "Record",
    "Redelivered",
    "Reply",
    "Review",
    "RunEnded",
    "RunStarted",
    "Timeline",
    "Write",
]
