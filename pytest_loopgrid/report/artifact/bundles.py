"""A test's decisions, each with its evidence bundle."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any

from pytest_loopgrid.report.artifact.secrets import Secrets
from pytest_loopgrid.report.panel import Table, Text
from pytest_loopgrid.report.views.decision import signatures
from pytest_loopgrid.results.evidence import Evidence

FOLDER = "evidence"
PATH = rf"{FOLDER}/[0-9a-f]{{20}}\.zip"
"""A bundle is named after its content, so no id or test name can steer its path."""

# A bundle also holds a proof of each other decision's event that fell within its span. Where thousands of decisions
# are open at once, that grows with the square of their number.
_FOREIGN_PROOFS = 100_000


class Bundles:
    def __init__(self, secrets: Secrets) -> None:
        self.files: dict[str, str] = {}
        """Base64 by path, since only JSON crosses from an xdist worker."""
        self._secrets = secrets
        self._proofs_left = _FOREIGN_PROOFS

    def tables(self, decisions: Iterable[Evidence]) -> list[Table]:
        """A table of the decisions, if there are any."""
        rows = [self._row(decision) for decision in decisions]
        return [Table("", ["decision", "state", "coverage", "chain", "evidence bundle"], rows)] if rows else []

    def _row(self, decision: Evidence) -> Sequence[Text]:
        record = decision.record
        return [
            Text(decision.decision_id, "code"),
            Text(record["summary"]["lifecycle"]["label"]),
            Text(f"{record['coverage']['score']}%"),
            signatures(record),
            self._saved(decision, record["events"]),
        ]

    def _saved(self, decision: Evidence, events: Sequence[Mapping[str, Any]]) -> Text:
        if self._secrets.are_in([[event["actor"], event.get("signed_payload", event["payload"])] for event in events]):
            return Text("withheld: holds a secret", "warn")
        foreign = events[-1]["seq"] - events[0]["seq"] + 1 - len(events)
        if foreign > self._proofs_left:
            return Text("left out: too much overlap", "warn")
        self._proofs_left -= foreign
        bundle = decision.bundle()
        path = f"{FOLDER}/{sha256(bundle).hexdigest()[:20]}.zip"
        self.files[path] = b64encode(bundle).decode()
        return Text("download", link=path)
