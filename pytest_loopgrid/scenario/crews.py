"""The keys for the two systems that guard crews: Sakshi and crew governance."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from pytest_loopgrid.scenario.matching import Mismatch, matches, unset
from pytest_loopgrid.standins.witness.envelopes import Outcome
from pytest_loopgrid.yaml_file import Strict, Text

if TYPE_CHECKING:
    from pytest_loopgrid.standins.governance import Governance
    from pytest_loopgrid.standins.witness import Witness

Entries = list[dict[str, Any]]


class EnvelopeSetup(Strict):
    """`witness.envelope`"""

    agent: Text
    action: Text
    auto_up_to: Decimal = unset()
    block_above: Decimal = unset()
    otherwise: Outcome = "sync_review"
    tool: Text = unset()


class Halt(Strict):
    """`witness.halt`"""

    agent: Text
    safe_mode: bool = False
    drill: bool = False


class WitnessFault(Strict):
    """`witness.fail`"""

    witness: Literal["register", "evaluate", "record", "handoff"]
    mode: Literal["refused", "lost_reply", "outage", "timeout", "unknown_outcome"] = "refused"
    occurrence: int = Field(default=1, ge=1)


class WitnessSetup(Strict):
    """How the Sakshi platform is set up."""

    envelopes: list[EnvelopeSetup] = Field(default_factory=list)
    halt: Halt = unset()


class Report(Strict):
    """`governance.add_report`"""

    crew: Text
    output: Text
    completed: bool = True


class GovernanceSetup(Strict):
    """What the governance folder holds at the start."""

    reports: list[Report] = Field(default_factory=list)


class ExpectedWitness(Strict):
    """What Sakshi must hold. An entry needs to name only the keys that matter."""

    evaluations: Entries = unset()
    records: Entries = unset()
    queue: Entries = unset()
    handoffs: Entries = unset()
    steps: Entries = Field(default_factory=list, min_length=1)
    """Steps that are recorded, in any order and among others."""

    def mismatches(self, witness: "Witness") -> Iterator[Mismatch]:
        yield from _differing(self, witness, "evaluations", "records", "queue", "handoffs")
        left = witness.steps()
        for place, wanted in enumerate(self.steps):
            if found := next((step for step in left if matches(wanted, step)), None):
                left.remove(found)
            else:
                yield ("steps", place), f"no such step is recorded. There are {_shown([wanted], witness.steps())}"


class ExpectedGovernance(Strict):
    """What governance must have seen. An entry needs to name only the keys that matter."""

    reports: Entries = unset()
    overlaps: Entries = unset()
    inherited: list[Text] = unset()
    """For each kickoff that inherited anything, a part of that text."""

    def mismatches(self, governance: "Governance") -> Iterator[Mismatch]:
        yield from _differing(self, governance, "reports", "overlaps")
        wanted, texts = self.inherited, governance.inherited
        if wanted is not None and not (len(wanted) == len(texts) and all(map(str.__contains__, texts, wanted))):
            yield ("inherited",), f"expected {wanted}, but the crews inherited {texts!r:.500}"


def _differing(expected: Strict, part: object, *names: str) -> Iterator[Mismatch]:
    for name in names:
        if (wanted := getattr(expected, name)) is not None and not matches(wanted, actual := getattr(part, name)):
            yield (name,), f"expected {wanted}, but there are {_shown(wanted, actual)}"


def _shown(wanted: Entries, actual: list[Mapping[str, Any]] | Entries) -> str:
    """The entries, cut down to the keys that the file names."""
    keys = {key for entry in wanted for key in entry}
    return f"{[{key: value for key, value in entry.items() if key in keys or not keys} for entry in actual]!r:.500}"
