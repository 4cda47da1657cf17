"""`Witness`: what a test holds."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from decimal import Decimal
from math import inf
from threading import Lock
from typing import TYPE_CHECKING, Any, get_args

from pytest_loopgrid.faults import check_choice
from pytest_loopgrid.runtime.patching import once_imported
from pytest_loopgrid.standins import Branch, Context, StandIn
from pytest_loopgrid.standins.connection import MODES
from pytest_loopgrid.standins.core.chain import Chain
from pytest_loopgrid.standins.witness.envelopes import Envelope, KillSwitch, Outcome, agent_id
from pytest_loopgrid.timeline.calls import Call, as_number, same_value, tool_key
from pytest_loopgrid.timeline.witness import Enveloped, Switched

if TYPE_CHECKING:
    from pytest_loopgrid.standins.witness.gateway import WitnessGateway

Json = dict[str, Any]
Limit = Decimal | float | str | None

_starting = Lock()


class Witness(StandIn):
    """A Sakshi platform in memory. An `agent` is its name or its registered id."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._timeline = context.timeline
        self._started: WitnessGateway | None = None

    def envelope(
        self,
        agent: str,
        action: str,
        *,
        auto_up_to: Limit = None,
        block_above: Limit = None,
        otherwise: Outcome = "sync_review",
        tool: str | None = None,
    ) -> None:
        """Set what `enforce` answers for this action. Stakes that neither limit settles get `otherwise`.

        `tool` is the sandbox's name for the action, where the two differ.
        """
        check_choice("an outcome", otherwise, get_args(Outcome))
        low, high = _limit("auto_up_to", auto_up_to), _limit("block_above", block_above)
        if low is not None and high is not None and low > high:
            raise ValueError(f"auto_up_to ({low}) cannot be above block_above ({high})")
        with self._gateway.lock:
            platform = self._gateway.platform
            version = earlier.version + 1 if (earlier := platform.envelope(agent, action)) else 1
            envelope = Envelope(low, high, otherwise, tool or action, version)
            platform.envelopes[agent_id(agent), tool_key(action)] = envelope
            self._timeline.add(Enveloped(envelope.tool))

    def halt(self, agent: str, *, safe_mode: bool = False, drill: bool = False) -> None:
        """Throw the kill switch: block each action of the agent from now on, or in safe mode park it for review."""
        with self._gateway.lock:
            switch = self._gateway.platform.switches[agent_id(agent)] = KillSwitch(safe_mode=safe_mode, drill=drill)
            self._timeline.add(Switched(agent_id(agent), switch.response))

    def resume(self, agent: str) -> None:
        """Release the kill switch."""
        with self._gateway.lock:
            if not self._gateway.platform.switches.pop(agent_id(agent), None):
                raise ValueError(f"{agent!r} is not halted")
            self._timeline.add(Switched(agent_id(agent), "off"))

    def fail(self, call: str, mode: str = "refused", occurrence: int = 1) -> None:
        """Make the `occurrence`th try from now at `register`, `evaluate`, `record` or `handoff` fail.

        The modes are those of `core.fail`. With `unknown_outcome`, `evaluate` gives a verdict that the SDK lacks.
        """
        check_choice("a call to Sakshi", call, ("register", "evaluate", "record", "handoff"))
        check_choice(f"a way for {call} to fail", mode, (*MODES, "unknown_outcome") if call == "evaluate" else MODES)
        described = f"witness.fail({call!r}, mode={mode!r}, occurrence={occurrence})"
        self._context.injector.arm("witness", call, mode, occurrence, described=described)

    @property
    def records(self) -> list[Json]:
        """Each witness session's record as it is stored, oldest first."""
        return self._gateway.platform.entries("record")

    @property
    def evaluations(self) -> list[Json]:
        """Each `enforce` that reached the platform, with its `action`, `stakes` and `outcome`."""
        return self._gateway.platform.entries("evaluation")

    @property
    def handoffs(self) -> list[Json]:
        return self._gateway.platform.entries("handoff")

    @property
    def queue(self) -> list[Json]:
        """What awaits a person, oldest first, as the reviewer is shown it."""
        return deepcopy(list(self._gateway.platform.queue.values()))

    @property
    def agents(self) -> list[Json]:
        return deepcopy(list(self._gateway.platform.agents.values()))

    @property
    def chain(self) -> Chain:
        """The signed chain of records, evaluations, handoffs and reviews."""
        return self._gateway.platform.chain

    def steps(self, name: str | None = None, /, **fields: Any) -> list[Json]:
        """The steps of all records, or those of one name, such as `llm_call`, that have these fields."""
        steps = (step for record in self.records for step in record["decision_chain"])
        return [step for step in steps if name in (None, step["step"]) and _has(step, fields)]

    def assert_step(self, name: str, /, *, times: int | None = None, **fields: Any) -> None:
        """A step with this name and these fields is recorded: at least once, or exactly so many `times`."""
        __tracebackhide__ = True
        count = len(self.steps(name, **fields))
        if count == times or (count and times is None):
            return
        others = [Call(name, {key: step.get(key) for key in fields}) for step in self.steps(name)]
        have = ", ".join(map(str, others[:10] or dict.fromkeys(step["step"] for step in self.steps())))
        found = f"The records have: {have}" if have else "There is no step" if self.records else "There is no record"
        raise AssertionError(
            f"expected {Call(name, fields)!r} {'at least once' if times is None else f'{times} times'}, "
            f"but found {count}. {found}"
        )

    def assert_brackets(self, *, agents: Iterable[str] = (), tasks: Iterable[str] = ()) -> None:
        """Each crew that started has ended, and agent and task steps are recorded, these among them."""
        __tracebackhide__ = True
        for name in "crew_start", "agent_step", "task_step":
            self.assert_step(name)
        self.assert_step("crew_end", times=len(self.steps("crew_start")))
        for kind, names in ("agent", agents), ("task", tasks):
            for name in [names] if isinstance(names, str) else names:
                self.assert_step(f"{kind}_step", times=None, **{kind: name})

    # What the harness needs.

    @property
    def _gateway(self) -> "WitnessGateway":
        """Built on first use, since most tests never touch Sakshi."""
        with _starting:
            if not self._started:
                from pytest_loopgrid.standins.witness.gateway import WitnessGateway
                from pytest_loopgrid.standins.witness.platform import Platform

                self._started = WitnessGateway(self._timeline, self._context.injector, Platform(self._context.seed))
            return self._started

    def intercepting(self) -> AbstractContextManager[None]:
        """Within the block every `SakshiClient` reaches this platform, whatever its URL and key."""
        return once_imported("sakshi", self._patch_sdk)

    def _patch_sdk(self) -> AbstractContextManager[None]:
        from pytest_loopgrid.standins.witness import sdk

        return sdk.intercepting(lambda: self._gateway)

    def answer_queue(self, ask: Callable[[Json], bool], name: str) -> list[bool]:
        answers = []
        for item in self.queue if self._started else ():
            answers.append(ask(item))
            self._gateway.review(item.get("evaluation_id") or item["handoff_id"], answers[-1], name)
        return answers

    def chain_failures(self) -> list[str]:
        failures = self.chain.failures() if self._started else ()
        return [f"entry {link.seq} of Sakshi's chain does not verify: {', '.join(why)}" for link, why in failures]

    @contextmanager
    def branch(self, branch: Branch) -> Iterator[None]:
        trunk = self._started
        self._started = trunk and trunk.copy()
        try:
            yield
        finally:
            self._started = trunk


def _limit(name: str, value: Limit) -> Decimal | None:
    number = Decimal("Infinity") if value == inf else as_number(value)
    if value is not None and (number is None or number < 0):
        raise ValueError(f"{name} is an amount of zero or more, not {value!r}")
    return number


def _has(step: Json, fields: Json) -> bool:
    """A tool's name may be spelled as declared, though the framework records its own spelling."""
    return all(
        name in step
        and (tool_key(str(step[name])) == tool_key(value) if name == "tool" else same_value(step[name], value))
        for name, value in fields.items()
    )
