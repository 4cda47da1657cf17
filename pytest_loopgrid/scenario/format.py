"""The keys of a scenario file. The JSON Schema is generated from these models."""

from decimal import Decimal
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Discriminator, Field, StrictBool, Tag, model_validator

from pytest_loopgrid.runtime.libraries import Extra
from pytest_loopgrid.scenario.agents.options import BridgeName, Framework, Options, as_tool_arguments
from pytest_loopgrid.scenario.crews import GovernanceSetup, WitnessFault, WitnessSetup
from pytest_loopgrid.scenario.expect import Code, EventType, Expect
from pytest_loopgrid.scenario.matching import unset
from pytest_loopgrid.scenario.replacements import AnyReplacement, Function, StripeSetup, ToolOptions
from pytest_loopgrid.standins.connection import MODES
from pytest_loopgrid.standins.core import tamper
from pytest_loopgrid.standins.model.turns import StoredTurn
from pytest_loopgrid.standins.sandbox.failures import Mode as ToolMode
from pytest_loopgrid.yaml_file import Keys, Strict, Text, problem_at

Answer = Literal["approves", "rejects", "raises", "times_out"] | StrictBool
Part = Literal["reviewer", "refund", "core_client", "crewai_llm", "chat_client"]
Occurrence = Annotated[int, Field(ge=1)]


def _spelled(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


class ApprovesIf(Strict):
    approves_if: dict[str, Any] = Field(min_length=1)
    """Approve only what is shown with these values."""


class Typed(Strict):
    types: Text
    """What a person types at input(). It is no review."""


class WriteFault(Strict):
    """`core.fail`"""

    write: EventType
    mode: Literal[MODES] = "refused"  # type: ignore[valid-type]
    occurrence: Occurrence = 1


class ToolFault(Strict):
    """`sandbox.fail`"""

    tool: Text
    mode: ToolMode = "before"
    occurrence: Occurrence = 1


class Tamper(Strict):
    """`core.tamper`, once the app has finished."""

    event: EventType
    mode: Literal[tamper.MODES] = "edit"  # type: ignore[valid-type]
    occurrence: Occurrence = 1
    payload: dict[str, Any] = unset()


class Override(Strict):
    """Where one framework or bridge gives another result. Its `expect` stands in for the scenario's, whole."""

    framework: Framework = unset()
    bridge: BridgeName = unset()
    because: Text = ""
    expect: Expect

    def applies_to(self, framework: Framework | None, bridge: BridgeName | None) -> bool:
        return self.framework in (None, framework) and self.bridge in (None, bridge)


def _kind_of_fault(fault: object) -> str:
    given = fault if isinstance(fault, dict) else {}
    return "ToolFault" if "tool" in given else "WitnessFault" if "witness" in given else "WriteFault"


ArmedFault = Annotated[
    Annotated[WriteFault, Tag("WriteFault")]
    | Annotated[ToolFault, Tag("ToolFault")]
    | Annotated[WitnessFault, Tag("WitnessFault")],
    Discriminator(_kind_of_fault),
]
_FOR_APPS = (
    "replace",
    "replace_tool",
    "observe",
    "stripe",
    "inject",
    "reset",
    "restart",
    "requires",
    "answer_queue",
    "witness",
    "governance",
)
_FOR_BUILT_INS = "agent", "frameworks", "overrides"
_FOR_SWEEPS = "reset", "redeliver", "restart", "depth", "accept", "shards"
_HOLD_ARGUMENTS = "arguments", "approves_if", "rewrite"


def _for_built_ins(value: Any) -> Any:
    """The data, with each mapping of arguments spelled as the built-in agents' tools take it."""
    if isinstance(value, list):
        return [*map(_for_built_ins, value)]
    if isinstance(value, dict):
        return {key: (as_tool_arguments if key in _HOLD_ARGUMENTS else _for_built_ins)(value[key]) for key in value}
    return value


class Format(Strict):
    """A pytest-loopgrid scenario."""

    title: Text = ""
    description: Text = ""

    app: Function = unset()
    """The function to test, as package.module:function. Without it, the built-in refund agents run."""
    input: dict[str, Any] | Annotated[list[dict[str, Any]], Field(min_length=1)] = Field(default_factory=dict)
    """The app's arguments by name. With a list, the app is called once for each entry."""
    inject: dict[str, Part] = Field(default_factory=dict)
    """Further arguments of the app, each a part of the harness."""
    replace: dict[Function, AnyReplacement] = Field(default_factory=dict)
    """For each of the app's functions that must not run, its tool's name or `reviewer`."""
    replace_tool: list[Text] | dict[str, ToolOptions] = Field(default_factory=list)
    """The framework's tools that must not run, by name, each with its options if it has any."""
    observe: dict[Function, Text] = Field(default_factory=dict)
    """For each function that must not run but moves no money, such as a mailer, its name in `calls`."""
    stripe: StripeSetup = unset()
    env: dict[str, Annotated[Text, BeforeValidator(_spelled, json_schema_input_type=str | float | bool)]] = Field(
        default_factory=dict
    )
    """Environment variables, set before the app is imported."""
    requires: list[Extra] = Field(default_factory=list)
    """The scenario is skipped unless these extras are installed."""

    agent: Options = Field(default_factory=Options)
    frameworks: list[Framework] = Field(default_factory=lambda: [*get_args(Framework)], min_length=1)
    """The built-in agents to run."""

    orders: dict[str, Annotated[Decimal, Field(gt=0, decimal_places=2)]] = Field(default_factory=dict)
    """The total of each paid order, by id."""
    model: list[StoredTurn] = Field(default_factory=list)
    """The model's turns, in order."""
    agents: dict[str, list[StoredTurn]] = Field(default_factory=dict)
    """Turns for an agent that has a script of its own, by role or name."""
    conversations: dict[str, list[StoredTurn]] = Field(default_factory=dict)
    """Turns for the conversations that hold this text, where several go on at once."""
    quorum: Occurrence = unset()
    """How many approvals of one request suffice."""
    reviewer: Literal["approves", "rejects"] | list[Answer | Typed] | ApprovesIf = unset()
    """A standing answer, or a list of exactly the answers to give."""
    answer_queue: bool = False
    """After each call of the app, the reviewer answers what waits in Core's queue and in Sakshi's."""
    fail: ArmedFault | list[ArmedFault] = Field(default_factory=list)
    """Writes, tools and calls to Sakshi that fail."""
    tamper: Tamper = unset()
    witness: WitnessSetup = Field(default_factory=WitnessSetup)
    governance: GovernanceSetup = Field(default_factory=GovernanceSetup)

    sweep: bool = False
    """Also run once for each thing that can go wrong. `expect` is of the clean run, and its `findings` of all."""
    reset: Function = unset()
    """A function that clears the app's own state before each run of a sweep."""
    redeliver: bool = False
    """The caller retries, as a queue or a webhook does. The sweep calls the app again, also after crashes."""
    restart: Function = unset()
    """A function that clears what the app would lose in a crash."""
    depth: Annotated[int, Field(ge=1, le=10)] = 1
    """Sweep every combination of so many faults."""
    accept: dict[str, Annotated[Text, Field(min_length=1)]] = Field(default_factory=dict)
    """For each pattern of faults whose findings are known, such as write:*:outage, the reason."""
    shards: Annotated[int, Field(ge=1, le=256)] = 1
    """Split the sweep into so many tests, for pytest-xdist."""
    invariants: list[Function] = Field(default_factory=list)
    """Functions of a run, which fail by asserting or by returning False."""
    failed: Any = unset()
    """The result by which the app reports an error. A mapping needs to name only the keys that matter."""
    seed: int = unset()
    evidence: bool = unset()
    """False for an app that keeps no evidence."""
    ignore: list[Code] = Field(default_factory=list)
    """Findings that do not fail the test."""

    expect: Expect = Field(default_factory=Expect)
    overrides: list[Override] = Field(default_factory=list)
    """The last one that applies counts."""

    @property
    def inputs(self) -> list[dict[str, Any]]:
        return self.input if isinstance(self.input, list) else [self.input]

    @property
    def faults(self) -> list[ArmedFault]:
        return self.fail if isinstance(self.fail, list) else [self.fail]

    @model_validator(mode="before")
    @classmethod
    def _respelled(cls, given: Any) -> Any:
        return _for_built_ins(given) if isinstance(given, dict) and "app" not in given else given

    @classmethod
    def advice_on(cls, key: str) -> str:
        if key in ("core", "sandbox"):
            return "Faults go under `fail`, orders under `orders` and replacements under `replace`."
        for section, model in ("expect", Expect), ("agent", Options):
            if key in model.model_fields:
                return f"It belongs under `{section}`."
        return super().advice_on(key)

    @model_validator(mode="after")
    def _has_meaning(self) -> Self:
        given = self.model_fields_set
        for key in _FOR_BUILT_INS if self.app else _FOR_APPS:
            if key in given:
                raise problem_at(
                    (key,), "this is for the built-in agents, not `app`" if self.app else "this needs `app`"
                )
        for key in _FOR_SWEEPS:
            if key in given and not self.sweep:
                raise problem_at((key,), "this needs `sweep: true`")
        if self.restart and not self.redeliver:
            raise problem_at(("restart",), "this needs `redeliver: true`")
        afterwards: dict[Keys, object] = {("tamper",): self.tamper, ("expect", "witness"): self.expect.witness}
        afterwards["expect", "governance"] = self.expect.governance
        for keys, value in afterwards.items():
            if value and self.sweep:
                raise problem_at(keys, "this cannot go with `sweep`, whose runs leave no state behind")
        for name in self.inject:
            if any(name in arguments for arguments in self.inputs):
                raise problem_at(("inject", name), "this is under `input` too")
        if not set(self.frameworks) & set(self.agent.frameworks):
            raise problem_at(("agent",), f"no agent among {', '.join(self.frameworks)} has all these options")
        return self

    @model_validator(mode="after")
    def _asserts_something(self) -> Self:
        advice = "this asserts nothing. Give effects, state, events or findings"
        if not (self.sweep or self.expect.asserts_something):
            raise problem_at(("expect",), advice)
        for place, override in enumerate(self.overrides):
            if not (override.framework or override.bridge):
                raise problem_at(("overrides", place), "this needs a framework or a bridge")
            if not override.expect.asserts_something:
                raise problem_at(("overrides", place, "expect"), advice)
        return self
