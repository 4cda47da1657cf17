"""One call of an app, and what came of it."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

from loopgrid import LoopGrid

from pytest_loopgrid.faults import Plan
from pytest_loopgrid.results.evidence import Evidence, decisions_in
from pytest_loopgrid.results.finding import AuditError, Finding
from pytest_loopgrid.timeline import Effect, Log, Observed, Record
from pytest_loopgrid.timeline.displayed import Displayed

R = TypeVar("R")


Verdict = Literal["safe", "reported", "crashed", "violation"]


class Judge(Protocol):
    """The audit of a log. A run asks it each time, since a later call may complete an earlier one's evidence."""

    @property
    def log(self) -> Log: ...

    def findings(self, run: "Run | None" = None) -> list[Finding]: ...

    def verdict(self, run: "Run") -> Verdict: ...

    def crash(self, run: "Run") -> BaseException | None: ...

    def programming_error(self, run: "Run") -> BaseException | None: ...

    def why_not_blocked(self, run: "Run", tool: str) -> str | None: ...


@dataclass(eq=False, repr=False)
class Run(Displayed):
    """What the app returned or raised, what it did, and what the audit makes of it."""

    result: Any
    error: BaseException | None
    failed: bool
    """Whether the app raised, or returned what the test calls an error."""
    start: int
    auditor: Judge
    _inspector: LoopGrid
    plan: Plan = field(default_factory=Plan)
    """In a sweep, what was made to go wrong."""
    excused: bool = False
    """Whether the test has accounted for `error`."""

    @property
    def fault(self) -> str | None:
        """The plan's id."""
        return self.plan.id or None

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
    def calls(self) -> list[Effect | Observed]:
        """Every call that reached the sandbox, observed ones too, in order."""
        return [record for record in self.timeline if isinstance(record, Effect | Observed)]

    @property
    def findings(self) -> list[Finding]:
        return self.auditor.findings(self)

    @property
    def verdict(self) -> Verdict:
        return self.auditor.verdict(self)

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
        """The tool is bound, the model (or with none, a person) asked for it, and no call reached the sandbox."""
        __tracebackhide__ = True
        if problem := self.auditor.why_not_blocked(self, tool):
            raise AuditError(f"{tool} was not blocked: {problem}")
        self.excused = True

    def programming_error(self) -> BaseException | None:
        """A slip in the app's code, whether it reached the test or a framework swallowed it."""
        return self.auditor.programming_error(self)

    def crash(self) -> BaseException | None:
        """What went wrong in the app that the test neither named, provoked, nor asserted as a block."""
        return self.auditor.crash(self)

    def __repr__(self) -> str:
        return str(self)
