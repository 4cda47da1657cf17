"""One decision's signed record."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from loopgrid import LoopGrid

from pytest_loopgrid.results.finding import AuditError
from pytest_loopgrid.timeline import Record, Write
from pytest_loopgrid.timeline.displayed import Displayed


class Evidence(Displayed):
    """Reads Core each time, so it shows what later calls have added."""

    def __init__(self, decision_id: str, inspector: LoopGrid) -> None:
        self.decision_id = decision_id
        self._inspector = inspector

    @property
    def record(self) -> dict[str, Any]:
        """Core's whole answer: `summary`, `events`, `verification` and `coverage`."""
        record: dict[str, Any] = self._inspector.get_decision(self.decision_id)
        return record

    @property
    def state(self) -> str:
        return str(self.record["summary"]["lifecycle"]["state"])

    @property
    def events(self) -> list[str]:
        return [event["event_type"] for event in self.record["events"]]

    def assert_order(self, *event_types: str) -> None:
        """These events are signed in this order, with any others between them."""
        __tracebackhide__ = True
        if not event_types:
            raise ValueError("assert_order needs at least one event type")
        rest = iter(events := self.events)
        for previous, wanted in zip([None, *event_types], event_types, strict=False):
            if wanted not in rest:
                where = f" after {previous}" if previous and wanted in events else ""
                raise AuditError(f"the evidence has no {wanted}{where}. It has: {', '.join(events)}")

    def bundle(self) -> bytes:
        """The evidence bundle without the payloads that Core keeps apart from the chain. It still verifies."""
        return bytes(self._inspector.export_evidence(self.decision_id, include_payloads=False))

    def export(self, path: str | PathLike[str]) -> Path:
        """Save the evidence bundle, a ZIP that `loopgrid-verify` checks offline."""
        saved: Path = self._inspector.save_evidence(self.decision_id, Path(path))
        return saved

    def __repr__(self) -> str:
        return f"<Evidence {self.state}: {', '.join(self.events)}>"


def decisions_in(records: Iterable[Record], inspector: LoopGrid) -> list[Evidence]:
    """The decisions that these records opened or wrote to."""
    writes = (record for record in records if isinstance(record, Write))
    ids = dict.fromkeys(write.decision_id for write in writes if write.signed or write.status == 409)
    return [Evidence(decision_id, inspector) for decision_id in ids if decision_id]
