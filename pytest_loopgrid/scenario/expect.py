"""What a scenario can expect, and whether a run is that."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from pytest_loopgrid.results import CODES, AuditError, Verdict
from pytest_loopgrid.scenario.crews import ExpectedGovernance, ExpectedWitness
from pytest_loopgrid.scenario.matching import Mismatch, matches, unset
from pytest_loopgrid.standins.core.rules.lifecycle import EVENT_TYPES, STATES
from pytest_loopgrid.standins.model.turns import StoredCall
from pytest_loopgrid.timeline import Binding, Effect, EffectStatus, ModelTurn
from pytest_loopgrid.timeline.calls import Call
from pytest_loopgrid.timeline.quoting import show
from pytest_loopgrid.yaml_file import Strict, Text

if TYPE_CHECKING:
    from pytest_loopgrid.harness import Harness
    from pytest_loopgrid.results import Run
    from pytest_loopgrid.results.evidence import Evidence

    Code = str
    EventType = str
    State = str
else:
    Code, EventType, State = Literal[CODES], Literal[EVENT_TYPES], Literal[tuple(STATES)]


class ExpectedDecision(Strict):
    """What one decision's signed record must hold."""

    state: State = unset()
    """Its lifecycle state."""
    events: list[EventType] = Field(default_factory=list, min_length=1)
    """Events that are signed in this order, with others allowed between."""
    absent: list[EventType] = Field(default_factory=list, min_length=1)
    """Events that are not signed."""

    def differences(self, evidence: "Evidence") -> Iterator[Mismatch]:
        if self.state and evidence.state != self.state:
            yield ("state",), f"expected {self.state}, but the state is {evidence.state}"
        try:
            if self.events:
                evidence.assert_order(*self.events)
        except AuditError as error:
            yield ("events",), str(error)
        if present := [event for event in self.absent if event in evidence.events]:
            yield ("absent",), f"the evidence has {', '.join(present)}"


class Expect(ExpectedDecision):
    """What must come of the run. The audit judges it too."""

    effects: list[StoredCall] = unset()
    """Exactly the calls that moved money."""
    calls: list[StoredCall] = unset()
    """Exactly the calls that reached the sandbox, paid or not, observed ones too."""
    ledger: list[EffectStatus] = unset()
    """The status of each call that reached the sandbox, paid or not."""
    blocked: Text = unset()
    """A tool that the model asked for, and of which no call reached the sandbox."""
    decisions: list[ExpectedDecision] = unset()
    """One entry for each decision, in place of state, events and absent."""
    findings: list[Code] = Field(default_factory=list)
    """Findings that must occur. Any other fails the test."""
    verdict: Verdict = unset()
    raises: str | None = Field(default=None, pattern=r"^[\w.]+$")
    """The name of an exception class that the app must raise, or null if it must return."""
    result: Any = None
    """What the app must return. A mapping needs to name only the keys that matter."""
    witness: ExpectedWitness = unset()
    governance: ExpectedGovernance = unset()

    @property
    def asserts_something(self) -> bool:
        given = (getattr(self, key) for key in self.model_fields_set)
        return any(not isinstance(value, Strict) or value.model_fields_set for value in given)

    def mismatches(self, run: "Run", harness: "Harness") -> Iterator[Mismatch]:
        yield from self._of_ending(run)
        yield from self._of_ledger(run)
        yield from self._of_evidence(run)
        if self.verdict and run.verdict != self.verdict:
            yield ("verdict",), f"expected {self.verdict}, but the verdict is {run.verdict}"
        for name in "witness", "governance":
            if expected := getattr(self, name):
                yield from (((name, *keys), words) for keys, words in expected.mismatches(getattr(harness, name)))

    def accounts_for_error(self, run: "Run") -> bool:
        """Whether the app's exception or error result is the one named, or came with an expected block that holds."""
        if "raises" in self.model_fields_set and run.error:
            return _is_named(run.error, self.raises)
        if "result" in self.model_fields_set and not run.error:
            return matches(self.result, run.result)
        asked = [call.tool for turn in run.records(ModelTurn) for call in turn.reply.calls]
        tools = [self.blocked] if self.blocked else asked if self.effects == [] and not run.records(Effect) else []
        return any(run.auditor.why_not_blocked(run, tool) is None for tool in tools)

    def _of_ending(self, run: "Run") -> Iterator[Mismatch]:
        ending = f"raised {show(run.error)}" if run.error else f"returned {show(run.result)}"
        if "raises" in self.model_fields_set and not _is_named(run.error, self.raises):
            yield ("raises",), f"expected {self.raises or 'no exception'}, but the app {ending}"
        if "result" in self.model_fields_set and (run.error or not matches(self.result, run.result)):
            yield ("result",), f"expected {show(self.result)}, but the app {ending}"

    def _of_ledger(self, run: "Run") -> Iterator[Mismatch]:
        if not any(isinstance(record, Binding) for record in run.auditor.log.records):
            for key in self.model_fields_set & {"effects", "ledger"}:
                yield (key,), "no tool leads to the sandbox, so no effect would show. Name one under `replace`"
        for key, expected, made in ("effects", self.effects, run.effects), ("calls", self.calls, run.calls):
            if expected is not None and not _same_calls(wanted := [each.as_call() for each in expected], made, run):
                yield (key,), f"expected {wanted}, but the {key} are {made}"
        if self.ledger is not None and (statuses := [each.status for each in run.records(Effect)]) != self.ledger:
            yield ("ledger",), f"expected {self.ledger}, but the ledger has {statuses}"
        if self.blocked and (problem := run.auditor.why_not_blocked(run, self.blocked)):
            yield ("blocked",), f"{self.blocked} was not blocked: {problem}"

    def _of_evidence(self, run: "Run") -> Iterator[Mismatch]:
        decisions = run.decisions
        if about_one := sorted(self.model_fields_set & ExpectedDecision.model_fields.keys()):
            if len(decisions) == 1:
                yield from self.differences(decisions[0])
            else:
                yield (about_one[0],), f"this needs one decision, but there are {len(decisions)}. Use `decisions`"
        if self.decisions is not None and len(self.decisions) != len(decisions):
            yield ("decisions",), f"expected {len(self.decisions)}, but there are {len(decisions)}"
        for place, (expected, evidence) in enumerate(zip(self.decisions or (), decisions, strict=False)):
            yield from ((("decisions", place, *keys), words) for keys, words in expected.differences(evidence))


class _ByName(type):
    def __instancecheck__(cls, error: object) -> bool:
        return any(kind.__name__ == cls.__name__ for kind in type(error).__mro__)


def named(name: str) -> Any:
    """A class of which every exception with this name, or with a base of this name, is an instance."""
    return _ByName(name.rpartition(".")[2], (Exception,), {})


def _is_named(error: BaseException | None, name: str | None) -> bool:
    return error is None if name is None else error is not None and isinstance(error, named(name))


def _same_calls(wanted: list[Call], made: Sequence[Call], run: "Run") -> bool:
    """Calls that the model made in one turn run in any order."""
    if all(len(turn.reply.calls) <= 1 for turn in run.records(ModelTurn)):
        return [*made] == wanted
    left = [*made]
    for call in wanted:
        if call not in left:
            return False
        left.remove(call)
    return not left
