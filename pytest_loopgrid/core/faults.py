"""Faults that a test arms, each to strike one attempt. Nothing here is particular to LoopGrid."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import httpx

MODES = ("refused", "lost_reply", "outage", "timeout")


def check_choice(what: str, given: object, choices: Sequence[str]) -> None:
    if given not in choices:
        raise ValueError(f"{given!r} is not {what}. Choose from {', '.join(choices)}.")


def check_occurrence(occurrence: int) -> None:
    if type(occurrence) is not int or occurrence < 1:
        raise ValueError(f"occurrence counts from 1, so it cannot be {occurrence!r}.")


def no_reply(mode: str) -> httpx.TransportError:
    """What httpx raises in the modes `timeout` and `lost_reply`."""
    if mode == "timeout":
        return httpx.ReadTimeout("timed out")
    return httpx.RemoteProtocolError("Server disconnected without sending a response.")


@dataclass(slots=True)
class _Fault:
    target: str
    mode: str
    occurrence: int
    attempts: int = 0


@dataclass(slots=True)
class Faults:
    """`party` and `verb` are for messages: `core` has a `fail`, and the app tries to `write`."""

    party: str
    verb: str
    _armed: list[_Fault] = field(default_factory=list)
    _outage: bool = False

    def __bool__(self) -> bool:
        return self._outage or bool(self._armed)

    def arm(self, target: str, mode: str, occurrence: int) -> None:
        check_occurrence(occurrence)
        self._armed.append(_Fault(target, mode, occurrence))

    def strike(self, targets: Sequence[str]) -> str | None:
        """Count a request's attempts, and return the mode of the fault that it meets, if any."""
        due = []
        for fault in self._armed:
            before = fault.attempts
            fault.attempts += targets.count(fault.target)
            if before < fault.occurrence <= fault.attempts:
                due.append(fault)
        if due and not self._outage:
            self._armed = [fault for fault in self._armed if fault is not due[0]]
            self._outage = due[0].mode == "outage"
            return due[0].mode
        return "outage" if self._outage else None

    def unplayed(self) -> list[str]:
        return [
            f"{self.party}.fail({fault.target!r}, mode={fault.mode!r}, occurrence={fault.occurrence}) never fired: "
            + (
                f"another fault struck that {self.verb} first"
                if fault.attempts >= fault.occurrence
                else f"the app made {fault.attempts} attempt{'s' * (fault.attempts != 1)} to {self.verb} {fault.target}"
            )
            for fault in self._armed
        ]

    def copy(self) -> "Faults":
        return replace(self, _armed=[replace(fault) for fault in self._armed])
