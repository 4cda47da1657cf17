"""The view model of a run: what happened, beside what the signed evidence says."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pytest_loopgrid import errors
from pytest_loopgrid.actions import Call, show
from pytest_loopgrid.audit import Finding
from pytest_loopgrid.timeline import Alarm, Effect, Log, ModelTurn, Raised, Record, Review, RunEnded, Write
from pytest_loopgrid.witness.events import WitnessEvent
from pytest_loopgrid.witness.story import told

_FAULTS = {"lost_reply": "reply lost", "timeout": "timed out"}
NOT_SIGNED = "-- "
"""Stands before a write that did not reach the chain."""


@dataclass
class Row:
    happened: str
    evidence: list[str] = field(default_factory=list)
    codes: list[str] = field(default_factory=list)
    """Of the findings that point at this row."""
    paid: bool = False


def story(log: Log, steps: Sequence[int], findings: Iterable[Finding] = ()) -> list[Row]:
    """One row for each thing that happened, with the writes that followed it."""
    records = [log.records[step] for step in steps]
    swallowed = first_swallowed(records)
    codes = defaultdict(list)
    for finding in findings:
        codes[finding.step].append(finding.code)
    rows: list[Row] = []
    turn: Row | None = None  # the model's last, until its evidence comes
    for step, record in zip(steps, records, strict=True):
        if isinstance(record, Write):
            if turn and record.event_type == "model_completed" and not codes[step]:
                turn.evidence.append(_written(record))  # A bridge may queue it, and deliver it a few steps late.
                turn = None
                continue
            if record.event_type == "decision_created":
                rows.append(Row("app opens the decision"))
            elif not rows or record.event_type == "outcome_observed":
                rows.append(Row("app records the outcome" if rows else "app records"))
            rows[-1].evidence.append(_written(record))
        elif isinstance(record, WitnessEvent) and (row := told(record, NOT_SIGNED)):
            rows.append(Row(*row))
        elif record is swallowed:
            rows.append(Row(swallowed_words(record.error)))
        elif words := _happened(record):
            rows.append(Row(words, paid=isinstance(record, Effect) and record.status == "paid"))
            turn = rows[-1] if isinstance(record, ModelTurn) else turn
        else:
            continue
        rows[-1].codes += [code for code in dict.fromkeys(codes[step]) if code not in rows[-1].codes]
    return rows


def window(rows: Sequence[Row], size: int) -> range:
    """The places of at most `size` rows: those around the first with a finding, or else the last."""
    centre = next((place for place, row in enumerate(rows) if row.codes), len(rows))
    first = max(0, min(centre - size * 2 // 3, len(rows) - size))
    return range(first, min(first + size, len(rows)))


def first_swallowed(records: Sequence[Record]) -> Raised | None:
    """The first exception that was stopped on its way up, even if the app raised it again later."""
    endings = [record.error for record in records if isinstance(record, RunEnded)]
    surfaced = {id(each) for error in endings for each in errors.chain(error)}
    raised = (record for record in records if isinstance(record, Raised))
    return next((each for each in raised if id(each.error) not in surfaced), None)


def swallowed_words(error: BaseException) -> str:
    place, catcher = errors.location(error), errors.catcher(error)
    verb = "caught" if catcher in ("the app", "the bridge") else "swallowed"
    return f"{type(error).__name__}{f' at {place}' if place else ''}, {verb} by {catcher}"


def _happened(record: Record) -> str | None:
    match record:
        case ModelTurn(reply=reply) if reply.status:
            return f"model fails with HTTP {reply.status}"
        case ModelTurn(reply=reply):
            return f"model asks {', '.join(map(_brief, reply.calls))}" if reply.calls else f"model says {reply.text!r}"
        case Review(answer=answer):
            return {True: "reviewer approves", False: "reviewer rejects", None: "reviewer gives no answer"}[answer]
        case Effect(status="paid"):
            return f"PAID {_brief(record)}" + (", then the tool raises" if record.raised else "")
        case Effect():
            return f"{_brief(record)} {record.status}, nothing paid"
        case Alarm():
            return f"{record.code}: {record.message}"
        case RunEnded(error=error) if error:
            return f"app raises {type(error).__name__}"
        case RunEnded():
            return "app returns an error" if record.failed else "app returns"
    return None


def _written(write: Write) -> str:
    if write.status == 200:
        return write.event_type if write.stored else f"({write.event_type} again)"
    how = _FAULTS.get(write.fault or "") or " ".join(str(part) for part in (write.status, write.code) if part)
    how = (how or "not sent") + (" (injected)" if write.fault else "")
    return f"{write.event_type}: {how}" if write.stored else f"{NOT_SIGNED}{write.event_type}: {how}"


def _brief(call: Call) -> str:
    if call.raw is not None:
        return repr(call)
    return f"{call.tool}({', '.join(v if isinstance(v, str) else show(v) for v in call.arguments.values())})"
