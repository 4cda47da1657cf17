"""`accept=`: the findings that a team knows of, by the faults under which they occur."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import groupby

from pytest_loopgrid.faults import Fault, Plan
from pytest_loopgrid.results import Finding
from pytest_loopgrid.results.sweep import cause_of


class Accepted:
    def __init__(self, reasons: Mapping[str, str]) -> None:
        if not isinstance(reasons, Mapping) or not all(
            isinstance(each, str) and each for each in (*reasons, *reasons.values())
        ):
            raise TypeError(f'accept maps each pattern to a reason, as in {{"write:*:outage": "why"}}, not {reasons!r}')
        self._reasons = reasons
        self._causes: dict[str, set[tuple[str, str]]] = {pattern: set() for pattern in reasons}

    @property
    def unused(self) -> list[str]:
        return [pattern for pattern, causes in self._causes.items() if not causes]

    def reason(self, finding: Finding, plan: Plan) -> str | None:
        """Ask for shorter plans first. Beside a fault that it does not name, a pattern excuses nothing new."""
        without_retries = [next(same) for _, same in groupby(plan, lambda fault: (fault.point.party, fault.point.name))]
        reason = None
        for pattern, causes in self._causes.items():
            parts = pattern.split("+")
            is_among = all(any(_fits([part], [fault]) for fault in plan) for part in parts)
            if _fits(parts, plan) or _fits(parts, without_retries) or (is_among and cause_of(finding) in causes):
                causes.add(cause_of(finding))
                reason = reason or self._reasons[pattern]
        return reason

    def may_use(self, plan: Plan) -> bool:
        return any(_fits(pattern.split("+")[:1], plan[:1]) for pattern in self.unused)


def _fits(parts: Sequence[str], faults: Sequence[Fault]) -> bool:
    if len(parts) != len(faults):
        return False
    return all(fnmatchcase(fault.id, part.replace("[", "[[]")) for part, fault in zip(parts, faults, strict=True))
