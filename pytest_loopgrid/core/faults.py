"""Faults that a test arms, each to strike one attempt to write."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pytest_loopgrid.core.rules.lifecycle import EVENT_TYPES

MODES = ("refused", "lost_reply", "outage", "timeout")


def check_choice(what: str, given: object, choices: Sequence[str]) -> None:
    if given not in choices:
        raise ValueError(f"{given!r} is not {what}. Choose from {', '.join(choices)}.")


def check_target(event_type: str, occurrence: int) -> None:
    check_choice("an event type", event_type, EVENT_TYPES)
    if type(occurrence) is not int or occurrence < 1:
        raise ValueError(f"occurrence counts from 1, so it cannot be {occurrence!r}.")


@dataclass(slots=True)
class _Fault:
    event_type: str
    mode: str
    occurrence: int
    attempts: int = 0


@dataclass(slots=True)
class Faults:
    _armed: list[_Fault] = field(default_factory=list)
    _outage: bool = False

    def __bool__(self) -> bool:
        return self._outage or bool(self._armed)

    def arm(self, event_type: str, mode: str, occurrence: int) -> None:
        check_target(event_type, occurrence)
        check_choice("a way for a write to fail", mode, MODES)
        self._armed.append(_Fault(event_type, mode, occurrence))

    def strike(self, event_types: Sequence[str]) -> str | None:
        """Count a request's attempts to write, and return the mode of the fault that it meets, if any."""
        due = []
        for fault in self._armed:
            before = fault.attempts
            fault.attempts += event_types.count(fault.event_type)
            if before < fault.occurrence <= fault.attempts:
                due.append(fault)
        if due and not self._outage:
            self._armed = [fault for fault in self._armed if fault is not due[0]]
            self._outage = due[0].mode == "outage"
            return due[0].mode
        return "outage" if self._outage else None

    def unplayed(self) -> list[str]:
        return [
            f"core.fail({fault.event_type!r}, mode={fault.mode!r}, occurrence={fault.occurrence}) never fired: "
            + (
                "another fault struck that write first"
                if fault.attempts >= fault.occurrence
                else f"the app made {fault.attempts} attempt{'s' * (fault.attempts != 1)} to write {fault.event_type}"
            )
            for fault in self._armed
        ]

    def copy(self) -> "Faults":
        return Faults([replace(fault) for fault in self._armed], self._outage)
