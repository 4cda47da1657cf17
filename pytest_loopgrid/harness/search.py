"""Run an app once cleanly, then once for each thing that can go wrong."""

from collections import Counter
from collections.abc import Callable
from difflib import get_close_matches
from typing import NamedTuple

from pytest_loopgrid.audit import Auditor, endings
from pytest_loopgrid.faults import Draw, Fault, Plan
from pytest_loopgrid.results import AuditError, Run, Sweep
from pytest_loopgrid.timeline import Effect, ModelTurn, Review, Write
from pytest_loopgrid.timeline.witness import Evaluated, Witnessed

Progress = Callable[[int, int], object]
"""Told how many of how many faulty runs are done."""

_PARTIES = "write", "witness", "model", "call", "effect", "review"


class Played(NamedTuple):
    run: Run
    auditor: Auditor
    draws: list[Draw]


Attempt = Callable[[str, Plan, Run | None], Played]
"""Runs the app on fresh state, given a name for the run, a plan, and the clean run that it strays from."""


def sweep(attempt: Attempt, only: str | None, progress: Progress | None) -> Sweep:
    __tracebackhide__ = True
    clean, auditor, draws = first = attempt("clean", Plan(), None)
    # An app may raise to say that it was turned down, though hardly with a failed look-up or a slip in its code.
    is_slip = isinstance(clean.error, LookupError | ArithmeticError) or endings.programming_error(clean)
    clean.excused |= endings.was_turned_down(clean) and not is_slip
    if clean.crash():
        return Sweep(clean, [])  # faults would only show the same crash many times over
    calls = [call for turn in clean.records(ModelTurn) for call in turn.reply.calls]
    if calls and not auditor.audit().case.bindings:
        raise AuditError(
            f"no tool is bound to the sandbox, so the sweep could not see {calls[0]!r} go wrong.\n"
            f"Bind the function that has the effect: sandbox.replace(..., tool={calls[0].tool!r})"
        )
    draws.sort(key=lambda draw: _PARTIES.index(draw.point.party))
    faults = _chosen([fault for draw in draws for fault in draw.alternatives()], only)
    played = []
    for done, fault in enumerate(faults, 1):
        played.append(attempt(fault.id, Plan([fault]), clean))
        if progress:
            progress(done, len(faults))
    again = attempt("clean again", Plan(), None)
    if difference := _difference(first, again):
        raise AuditError(
            f"the app keeps state: its clean run was not the same after the sweep ({difference}).\n"
            "Pass reset=... to clear the app's own state between runs."
        )
    for run, auditor, _ in first, *played:
        auditor.compare(run, clean, again.run)
    return Sweep(clean, [each.run for each in played])


def _chosen(faults: list[Fault], only: str | None) -> list[Fault]:
    __tracebackhide__ = True
    if not faults:
        raise AuditError("the sweep found nothing to break: the app used no model, reviewer, sandbox tool or Core")
    if chosen := [fault for fault in faults if only in (None, fault.id)]:
        return chosen
    nearest = get_close_matches(str(only), [fault.id for fault in faults], cutoff=0)
    raise AuditError(f"this sweep has no fault {only!r}. The nearest are {', '.join(nearest)}")


def _difference(first: Played, last: Played) -> str | None:
    before, after = _outline(first), _outline(last)
    changes = [f"{what}: {before[what]} then {after[what]}" for what in before | after if before[what] != after[what]]
    return "; ".join(changes[:3])


def _outline(played: Played) -> Counter[str]:
    """What a run did, less ids and order, which may differ between two honest runs."""
    run, attempts = played.run, played.auditor.audit().case.attempts
    amounts = {attempt.step: "" if attempt.money is None else f" of {attempt.money}" for attempt in attempts}
    outline: Counter[str] = Counter()
    for step, record in zip(run.steps, run.timeline, strict=True):
        if isinstance(record, Effect):
            outline[f"{record.tool}{amounts[step]} {record.status}"] += 1
        elif isinstance(record, Write):
            outline[f"{record.event_type} {'stored' if record.stored else 'not stored'}"] += 1
        elif isinstance(record, Evaluated | Witnessed):
            outline[f"verdict {record.outcome}" if isinstance(record, Evaluated) else f"record {record.fate}"] += 1
        elif isinstance(record, ModelTurn | Review):
            outline["reviews" if isinstance(record, Review) else "model turns"] += 1
    outline[f"raised {type(run.error).__name__}" if run.error else "returned"] += 1
    return outline
