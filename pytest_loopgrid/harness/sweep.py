"""Run an app once cleanly, then once for each thing that can go wrong."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, partial
from typing import TYPE_CHECKING

from pytest_loopgrid.audit import CODES, AuditError, Finding, Trial
from pytest_loopgrid.harness.faults import Fault, faults_of
from pytest_loopgrid.harness.run import Run
from pytest_loopgrid.report.displayed import Displayed
from pytest_loopgrid.timeline import Effect, ModelTurn, Review, Write
from pytest_loopgrid.witness.events import Evaluated, Witnessed

if TYPE_CHECKING:
    from pytest_loopgrid.report.panel import Panel

Progress = Callable[[int, int], object]
"""Told how many of how many faulty runs are done."""
Attempt = Callable[[str, Fault | None, Run | None], Run]
"""Runs the app on fresh state, given a name for the run, a fault, and the clean run that it strays from."""


@dataclass(eq=False, repr=False)
class Sweep(Displayed):
    """The clean run, and one run for each fault."""

    clean: Run
    runs: list[Run]

    @cached_property
    def causes(self) -> list[tuple[Finding, Run]]:
        """Each cause's finding, with the ids of all the faults that showed it, and the first run that did."""
        groups: dict[tuple[str, str], list[tuple[Finding, Run]]] = {}
        # An outage fails many writes at once, so any other fault tells the story more simply.
        for run in self.clean, *sorted(self.runs, key=lambda run: str(run.fault).endswith(":outage")):
            for finding in run.findings:
                groups.setdefault((finding.code, finding.cause or finding.message), []).append((finding, run))
        causes = [
            (replace(group[0][0], faults=tuple(dict.fromkeys(run.fault for _, run in group if run.fault))), group[0][1])
            for group in groups.values()
        ]
        return sorted(causes, key=lambda cause: CODES.index(cause[0].code))

    @property
    def findings(self) -> list[Finding]:
        """One for each cause."""
        return [finding for finding, _ in self.causes]

    def view(self) -> "Panel":
        from pytest_loopgrid.report.views.sweep import sweep_view

        return sweep_view(self)

    def __repr__(self) -> str:
        return str(self)


def sweep(attempt: Attempt, only: str | None, progress: Progress | None) -> Sweep:
    __tracebackhide__ = True
    clean = attempt("clean", None, None)
    # An app may raise to say that it was turned down, though hardly with a failed look-up or a slip in its code.
    is_slip = isinstance(clean.error, LookupError | ArithmeticError) or clean.programming_error()
    clean.excused |= clean.was_turned_down() and not is_slip
    if clean.crash():
        return Sweep(clean, [])  # faults would only show the same crash many times over
    bindings = clean.auditor.audit().case.bindings
    if not bindings and (calls := [call for turn in clean.records(ModelTurn) for call in turn.reply.calls]):
        raise AuditError(
            f"no tool is bound to the sandbox, so the sweep could not see {calls[0]!r} go wrong.\n"
            f"Bind the function that has the effect: sandbox.replace(..., tool={calls[0].tool!r})"
        )
    faults = _chosen(faults_of(clean.timeline, bindings), only)
    runs = []
    for done, fault in enumerate(faults, 1):
        runs.append(attempt(fault.id, fault, clean))
        if progress:
            progress(done, len(faults))
    again = attempt("clean again", None, None)
    if difference := _difference(clean, again):
        raise AuditError(
            f"the app keeps state: its clean run was not the same after the sweep ({difference}).\n"
            "Pass reset=... to clear the app's own state between runs."
        )
    twins = list(zip(_by_tool(clean), _by_tool(again), strict=True))
    for run, fault in zip(runs, faults, strict=True):
        run.auditor.terms = partial(replace, run.auditor.terms(), trial=Trial(twins, fault.changed))
    return Sweep(clean, runs)


def _chosen(faults: list[Fault], only: str | None) -> list[Fault]:
    __tracebackhide__ = True
    if not faults:
        raise AuditError("the sweep found nothing to break: the app used no model, reviewer, sandbox tool or Core")
    if chosen := [fault for fault in faults if only in (None, fault.id)]:
        return chosen
    nearest = get_close_matches(str(only), [fault.id for fault in faults], cutoff=0)
    raise AuditError(f"this sweep has no fault {only!r}. The nearest are {', '.join(nearest)}")


def _difference(first: Run, last: Run) -> str | None:
    before, after = _outline(first), _outline(last)
    changes = [f"{what}: {before[what]} then {after[what]}" for what in before | after if before[what] != after[what]]
    return "; ".join(changes[:3])


def _outline(run: Run) -> Counter[str]:
    """What a run did, less ids and order, which may differ between two honest runs."""
    attempts = run.auditor.audit().case.attempts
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


def _by_tool(run: Run) -> list[Effect]:
    """In an order that does not depend on which thread came first."""
    return sorted(run.records(Effect), key=lambda effect: (effect.tool, effect.status, repr(effect)))
