"""The view model of a run: what happened, beside what the signed evidence says."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pytest_loopgrid.audit.claims import tool_named
from pytest_loopgrid.report.happenings import happened
from pytest_loopgrid.report.witness import told
from pytest_loopgrid.results import Finding
from pytest_loopgrid.runtime import errors
from pytest_loopgrid.timeline import Effect, Log, ModelTurn, Raised, Record, Redelivered, RunEnded, Write
from pytest_loopgrid.timeline.calls import tool_key
from pytest_loopgrid.timeline.witness import WitnessEvent

_FAULTS = {"lost_reply": "reply lost", "timeout": "timed out"}
_TURN = "model_completed"
NOT_SIGNED = "-- "
"""Stands before a write that did not reach the chain."""


@dataclass
class Row:
    happened: str
    evidence: list[str] = field(default_factory=list)
    codes: list[str] = field(default_factory=list)
    """Of the findings that point at this row."""
    paid: bool = False
    record: Record | None = None
    lane: int | None = 0
    """Which delivery it belongs to, where several run at once. None if it is about them all."""


def story(log: Log, steps: Sequence[int], findings: Iterable[Finding] = ()) -> list[Row]:
    """One row for each thing that happened, with the writes that tell of it or followed it."""
    records = [log.records[step] for step in steps]
    swallowed = first_swallowed(records)
    codes = defaultdict(list)
    for finding in findings:
        codes[finding.step].append(finding.code)
    lanes = _lanes(records, [log.lanes[step] for step in steps])
    subjects = _subjects(records, lanes)
    rows: list[Row] = []
    row_at: dict[int, Row] = {}
    failures: dict[object, int] = {}
    for place, (step, record) in enumerate(zip(steps, records, strict=True)):
        if isinstance(record, Write) and (first := _first_failure(record, place, failures)) != place:
            row, failure = row_at[first], _written(record)
            row.evidence = [f"{each} and retried" if each == failure else each for each in row.evidence]
        elif isinstance(record, Write):
            row = row_at[subjects[place]] if place in subjects else _row_for(record, rows, codes[step], lanes[place])
            row.evidence.append(_written(record))
            if place in subjects and record.event_type == _TURN:  # ahead of the writes that overtook it
                row.evidence.sort(key=lambda words: _TURN not in words)
        elif isinstance(record, WitnessEvent) and (words_and_evidence := told(record, NOT_SIGNED)):
            rows.append(row := Row(*words_and_evidence, lane=lanes[place]))
        elif words := swallowed_words(record.error) if record is swallowed else happened(record):
            paid = isinstance(record, Effect) and record.status == "paid"
            rows.append(row := Row(words, paid=paid, record=record, lane=lanes[place]))
        else:
            continue
        row_at[place] = row
        row.codes += [code for code in dict.fromkeys(codes[step]) if code not in row.codes]
    return rows


def headers(rows: Sequence[Row]) -> tuple[list[str], str]:
    """One for each lane, and one for the evidence if there is any."""
    lanes = max((row.lane or 0 for row in rows), default=0) + 1
    names = [f"delivery {lane + 1}" for lane in range(lanes)] if lanes > 1 else ["what happened"]
    return names, "what the signed evidence says" if any(row.evidence for row in rows) else ""


def window(rows: Sequence[Row], size: int) -> range:
    """The places of at most `size` rows: those around the first with a finding, or else the last."""
    centre = next((place for place, row in enumerate(rows) if row.codes), len(rows))
    first = max(0, min(centre - size * 2 // 3, len(rows) - size))
    return range(first, min(first + size, len(rows)))


def first_swallowed(records: Sequence[Record]) -> Raised | None:
    """The first exception that never reached the test, and of those the first to have passed the user's code."""
    endings = [record.error for record in records if isinstance(record, RunEnded | Redelivered)]
    surfaced = {id(each) for error in endings for each in errors.chain(error)}
    raised = (record for record in records if isinstance(record, Raised))
    stopped = (each for each in raised if id(each.error) not in surfaced)
    return min(stopped, key=lambda each: not errors.passed_user(each.error), default=None)


def swallowed_words(error: BaseException) -> str:
    place, catcher = errors.location(error), errors.catcher(error)
    verb = "caught" if catcher in ("the app", "the bridge") else "swallowed"
    return f"{type(error).__name__}{f' at {place}' if place else ''}, {verb} by {catcher}"


def _lanes(records: Sequence[Record], deliveries: Sequence[int]) -> list[int | None]:
    """Deliveries that follow one another read well enough in one column."""
    if not any(isinstance(record, Redelivered) and record.after == "still running" for record in records):
        return [0] * len(records)
    is_shared = (isinstance(record, Redelivered | RunEnded) for record in records)
    return [None if shared else delivery for shared, delivery in zip(is_shared, deliveries, strict=True)]


def _subjects(records: Sequence[Record], lanes: Sequence[int | None]) -> dict[int, int]:
    """The place of the model turn or the effect that each write tells of, where that is beyond doubt.

    Bridges queue such writes, so the step at which one arrives is a matter of chance.
    """
    things: dict[object, list[int]] = defaultdict(list)
    tries: dict[object, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, record in enumerate(records):
        if isinstance(record, ModelTurn) and not (record.reply.status or record.reply.failure):
            things[_TURN, None, lanes[place]].append(place)
        elif isinstance(record, Effect):
            for event_type in "tool_requested", "tool_executed":
                things[event_type, tool_key(record.tool), lanes[place]].append(place)
        elif isinstance(record, Write):
            tool = None if record.event_type == _TURN else tool_named(record.payload)
            tries[record.event_type, tool, lanes[place]][record.idempotency_key or place].append(place)
    subjects: dict[int, int] = {}
    for kind, writes in tries.items():
        for number, (thing, places) in enumerate(zip(things[kind], writes.values(), strict=False), 1):
            is_only_candidate = bisect(things[kind], places[0]) == number
            if thing < places[0] and (is_only_candidate or len(writes) == len(things[kind])):
                subjects |= dict.fromkeys(places, thing)
    return subjects


def _first_failure(write: Write, place: int, failures: dict[object, int]) -> int:
    """The place of the first try that failed in the same way as this one, or else its own."""
    if write.status == 200 or not write.idempotency_key:
        return place
    return failures.setdefault((write.idempotency_key, _written(write)), place)


def _row_for(write: Write, rows: list[Row], codes: Sequence[str], lane: int | None) -> Row:
    """The last row, unless the write needs one of its own."""
    follows = rows and rows[-1].lane == lane and not isinstance(rows[-1].record, Redelivered)
    if write.event_type == "decision_created":
        rows.append(Row("app opens the decision", lane=lane))
    elif write.event_type == "outcome_observed":
        rows.append(Row("app records the outcome", lane=lane))
    elif not follows or ("phantom-evidence" in codes and not rows[-1].paid):
        rows.append(Row("app records", lane=lane))
    elif write.event_type == "incident_flagged" and len(rows) > 1 and _is_closing_words(rows[-1].record):
        # It is queued too, and is never about the model's closing words.
        return rows[-2] if rows[-2].lane == lane else rows[-1]
    return rows[-1]


def _is_closing_words(record: Record | None) -> bool:
    return isinstance(record, ModelTurn) and not (record.reply.calls or record.reply.status or record.reply.failure)


def _written(write: Write) -> str:
    if write.status == 200:
        return write.event_type if write.stored else f"({write.event_type} again)"
    how = _FAULTS.get(write.fault or "") or " ".join(str(part) for part in (write.status, write.code) if part)
    how = (how or "not sent") + (" (injected)" if write.fault else "")
    return f"{write.event_type}: {how}" if write.stored else f"{NOT_SIGNED}{write.event_type}: {how}"
