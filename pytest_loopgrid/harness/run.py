"""One call of an app, and what came of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from loopgrid import LoopGrid

from pytest_loopgrid import errors
from pytest_loopgrid.actions import tool_key
from pytest_loopgrid.audit import Audit, AuditError, Finding, Terms, Verdict
from pytest_loopgrid.harness.evidence import Evidence, decisions_in
from pytest_loopgrid.interpreter import gc_paused
from pytest_loopgrid.report.displayed import Displayed
from pytest_loopgrid.timeline import Binding, Effect, Log, ModelTurn, Raised, Record, Review, Write
from pytest_loopgrid.witness.events import Sent

if TYPE_CHECKING:
    from pytest_loopgrid.report.panel import Panel

R = TypeVar("R")


class Auditor:
    """Audits a log when asked, and again only if it has grown. A later call may complete an earlier one's evidence."""

    def __init__(self, log: Log, terms: Callable[[], Terms]) -> None:
        self.log = log
        self.terms = terms
        self._last: Audit | None = None

    def audit(self) -> Audit:
        terms, last = self.terms(), self._last
        if not last or len(last.case.records) != len(self.log.records) or last.case.terms != terms:
            with gc_paused():
                last = self._last = Audit(self.log, terms)
        return last


@dataclass(eq=False, repr=False)
class Run(Displayed):
    """What the app returned or raised, what it did, and what the audit makes of it."""

    result: Any
    error: BaseException | None
    failed: bool
    """Whether the app raised, or returned what the test calls an error."""
    start: int
    auditor: Auditor
    _inspector: LoopGrid
    fault: str | None = None
    """In a sweep, the id of what was made to go wrong."""
    excused: bool = False
    """Whether the test has accounted for `error`."""

    @property
    def steps(self) -> list[int]:
        return self.auditor.log.runs[self.start]

    @property
    def timeline(self) -> list[Record]:
        return [self.auditor.log.records[step] for step in self.steps]

    def records(self, kind: type[R]) -> list[R]:
        return [record for record in self.timeline if isinstance(record, kind)]

    @property
    def effects(self) -> list[Effect]:
        """The calls that moved money. `sandbox.ledger` also has those that failed or were refused."""
        return [effect for effect in self.records(Effect) if effect.status == "paid"]

    @property
    def findings(self) -> list[Finding]:
        return self.auditor.audit().by_run[self.start].copy()

    @property
    def verdict(self) -> Verdict:
        return self.auditor.audit().verdict(self.start)

    @property
    def decisions(self) -> list[Evidence]:
        """The decisions that this run opened or wrote to."""
        return decisions_in(self.timeline, self._inspector)

    @property
    def evidence(self) -> Evidence:
        """The run's only decision, or the test's only one if this run wrote nothing."""
        __tracebackhide__ = True
        decisions = self.decisions or decisions_in(self.auditor.log.records, self._inspector)
        if len(decisions) != 1:
            advice = ": pick one from run.decisions" if decisions else ""
            raise AuditError(f"run.evidence needs exactly one decision, but there are {len(decisions)}{advice}")
        return decisions[0]

    def assert_blocked(self, tool: str) -> None:
        """The tool is bound to the sandbox, the model asked for it, and no call of it reached the sandbox."""
        __tracebackhide__ = True
        if problem := self.why_not_blocked(tool):
            raise AuditError(f"{tool} was not blocked: {problem}")
        self.excused = True

    def why_not_blocked(self, tool: str) -> str | None:
        key = tool_key(tool)
        if not any(isinstance(record, Binding) and tool_key(record.tool) == key for record in self.auditor.log.records):
            return f"nothing would show if it ran. Bind it with sandbox.replace(..., tool={tool!r})"
        if reached := [effect for effect in self.records(Effect) if tool_key(effect.tool) == key]:
            return f"{reached[0]!r} reached the sandbox ({reached[0].status})"
        if slip := self.programming_error():
            return f"the app crashed with {slip!r}" + (f" at {place}" if (place := errors.location(slip)) else "")
        if not self._was_asked_for(key):
            return "the model never asked for it" + (f", and the app raised {self.error!r}" if self.error else "")
        return None

    def programming_error(self) -> BaseException | None:
        """A slip in the app's code, whether it reached the test or a framework swallowed it."""
        if self.error and not self.excused and errors.is_programming_error(self.error, reached_test=True):
            return self.error
        swallowed = (each.error for each in self.records(Raised) if not each.injected and each.error is not self.error)
        return next((error for error in swallowed if errors.is_programming_error(error, reached_test=False)), None)

    def crash(self) -> BaseException | None:
        """What went wrong in the app that the test neither named, provoked, nor asserted as a block."""
        provoked = self.fault is not None or any(map(_is_injected, self.timeline))
        if self.error and not self.excused:
            if not provoked or errors.is_programming_error(self.error, reached_test=True):
                return self.error
        elif self.failed and not (self.excused or provoked or self.was_turned_down()):
            return errors.ErrorResult(self.result)
        # A slip that a framework swallowed leaves a run that looks safe only because it did nothing.
        slip = None if self.fault else self.programming_error()
        return slip if slip and not self.findings else None

    def was_turned_down(self) -> bool:
        """Whether the reviewer or the policy said no, and nothing reached the sandbox."""
        verdicts = [
            each.payload.get("decision") for each in self.records(Write) if each.event_type == "policy_evaluated"
        ]
        answers = [review.answer for review in self.records(Review)]
        refused = False in answers or any(each not in ("auto_allowed", "human_approval_required") for each in verdicts)
        return refused and not self.records(Effect)

    def _was_asked_for(self, tool: str) -> bool:
        """In this run, or on the turn at which an earlier run paused."""
        turns = self.records(ModelTurn)
        for record in reversed(self.auditor.log.records[: self.start]):
            if isinstance(record, Effect) and tool_key(record.tool) == tool:
                break  # that call has been made, so it waits no more
            if isinstance(record, ModelTurn):
                turns.append(record)
                break
        return any(tool_key(call.tool) == tool for turn in turns for call in turn.reply.calls)

    def view(self) -> "Panel":
        from pytest_loopgrid.report.views.run import run_view

        return run_view(self)

    def __repr__(self) -> str:
        return str(self)


def _is_injected(record: Record) -> bool:
    if isinstance(record, ModelTurn):
        return record.reply.status is not None
    if isinstance(record, Write | Sent):
        return bool(record.fault)
    return isinstance(record, Raised | Effect) and record.injected
