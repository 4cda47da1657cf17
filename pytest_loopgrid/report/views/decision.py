"""A decision as Core tells it: its lifecycle, its coverage, and its hash chain link by link."""

from collections.abc import Mapping
from typing import Any

from pytest_loopgrid.report.panel import Panel, Table, Text
from pytest_loopgrid.results import Evidence
from pytest_loopgrid.standins.core.rules.lifecycle import EXECUTIONS
from pytest_loopgrid.timeline.actions import proposed_calls
from pytest_loopgrid.timeline.displayed import view_of
from pytest_loopgrid.timeline.quoting import brief

Doc = Mapping[str, Any]

_STAGES = {
    "decision": ("decision_created",),
    "policy": ("policy_evaluated",),
    "review": ("human_approved", "human_rejected", "human_adjudicated"),
    "execution": EXECUTIONS,
    "outcome": ("outcome_observed",),
}
_TELLING = "decision", "tool", "tool_name", "status", "amount", "external_reference", "reason"
_BREAKS = {
    "content_hash_mismatch": "content was changed",
    "previous_chain_hash_mismatch": "follows another link",
    "signing_key_not_loaded": "signed with another key",
}
_CHECKS = {
    "present": Text("present", "good"),
    "pending": Text("pending", "warn"),
    "missing": Text("missing", "bad"),
    "not_applicable": Text("not needed", "quiet"),
}


@view_of.register(Evidence)
def decision_view(evidence: Evidence, *, hashes: bool = True) -> Panel:
    """Without `hashes`, it is the same on every run of a bridge that signs random ids."""
    record = evidence.record
    summary, coverage = record["summary"], record["coverage"]
    standing = summary["lifecycle"] if record["verification"]["valid"] else coverage
    return Panel(
        f"Decision {summary['decision_id']}" if hashes else "Decision",
        signatures(record),
        f"{standing['label']}. Coverage {coverage['score']}%.",
        tables=[_lifecycle(record), _chain(record, hashes), _coverage(coverage)],
    )


def signatures(record: Doc) -> Text:
    return Text("signatures valid", "good") if record["verification"]["valid"] else Text("chain broken", "bad")


def _lifecycle(record: Doc) -> Table:
    lifecycle, cells = record["summary"]["lifecycle"], []
    for stage, types in _STAGES.items():
        if event := next((each for each in reversed(record["events"]) if each["event_type"] in types), None):
            cells.append(Text(_reached(stage, event)))
        elif not lifecycle["terminal"] and set(types) & set(lifecycle["expected_next"]):
            cells.append(Text("awaited", "warn"))
        else:
            cells.append(Text("none", "quiet"))
    return Table("Lifecycle", [*_STAGES], [cells])


def _reached(stage: str, event: Doc) -> str:
    if stage == "review":
        return str(event["event_type"]).removeprefix("human_")
    told = event["payload"].get("decision" if stage == "policy" else "status")
    return brief(told) if isinstance(told, str) else "opened" if stage == "decision" else "recorded"


def _chain(record: Doc, hashes: bool) -> Table:
    failures = {failure["seq"]: failure["reasons"] for failure in record["verification"]["failures"]}
    rows = []
    for event in record["events"]:
        reasons, proof = failures.pop(event["seq"], None), event["proof"]
        link = [Text(proof[name][:8], "code") for name in ("previous_chain_hash", "chain_hash") if hashes]
        check = (
            Text(_BREAKS.get(reasons[0], reasons[0].replace("_", " ")), "bad") if reasons else Text("verifies", "good")
        )
        rows.append([Text(str(event["seq"]), "quiet"), Text(event["event_type"], "code"), _says(event), *link, check])
    caption = f"Hash chain (it also breaks in another decision, at #{min(failures)})" if failures else "Hash chain"
    return Table(caption, ["#", "event", "says", *["follows", "hash"] * hashes, "link"], rows)


def _says(event: Doc) -> Text:
    payload = event["payload"]
    if isinstance(action := payload.get("proposed_action"), Mapping) and action:
        return Text(f"proposes {', '.join(map(repr, proposed_calls(action)))}")
    if event["event_type"] in _STAGES["review"]:
        return Text(f"by {brief(event['actor']['id'])}")
    told = (payload.get(key) for key in _TELLING)
    return Text(", ".join(brief(str(value)) for value in told if isinstance(value, str | int | float)))


def _coverage(coverage: Doc) -> Table:
    """Three checks to a row."""
    cells = [cell for check in coverage["checks"] for cell in (Text(check["label"]), _CHECKS[check["status"]])]
    cells += [Text("")] * (-len(cells) % 6)
    rows = [cells[start : start + 6] for start in range(0, len(cells), 6)]
    return Table(f"Coverage: {coverage['passed']} of {coverage['total']}", [], rows)
