"""What the payment provider does with a call: pay, repeat an earlier answer, refuse or fail. Each is recorded."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import NamedTuple

from pytest_loopgrid.faults import Fault
from pytest_loopgrid.standins.sandbox.failures import Failures, RefusedError
from pytest_loopgrid.timeline import Effect, EffectStatus, Raised, Timeline
from pytest_loopgrid.timeline.calls import same_value, tool_key
from pytest_loopgrid.timeline.displayed import Displayed
from pytest_loopgrid.timeline.values import is_data, snapshot

DECLINED = {"status": "declined", "reason": "the payment provider declined it"}


class Entries(Displayed, list[Effect]):
    """A list that shows itself as a table."""


class Provider(NamedTuple):
    """How to answer one call. `pay` may raise `RefusedError`, and `decline` may give an exception."""

    pay: Callable[[str], object]
    decline: Callable[[str], object] = lambda receipt: DECLINED.copy()
    failures: Failures = Failures()


class Answered(NamedTuple):
    result: object = None
    error: Exception | None = None


@dataclass
class Ledger:
    timeline: Timeline
    seed: int
    calls: Counter[str] = field(default_factory=Counter)
    answers: dict[tuple[str, str], tuple[Effect, object]] = field(default_factory=dict)
    """What was paid and answered, by tool and idempotency key."""

    def receive(self, effect: Effect, provider: Provider, fault: Fault | None) -> Answered:
        tool = tool_key(effect.tool)
        self.calls[tool] += 1
        receipt = "re_" + sha256(f"{self.seed}:{tool}:{self.calls[tool]}".encode()).hexdigest()[:16]
        if fault and fault.kind.endswith("before"):
            return self._failed(replace(effect, status="failed"), provider.failures.error(fault))
        if fault and fault.kind == "declined" and not self._earlier(effect):  # what has been paid stays paid
            if isinstance(declined := provider.decline(receipt), Exception):
                return self._failed(replace(effect, status="declined", result=str(declined)), declined)
            self.timeline.add(replace(effect, status="declined", result=snapshot(declined), injected=True))
            return Answered(declined)
        try:
            effect, result = self._settle(effect, provider, receipt)
        except RefusedError as refusal:
            self.timeline.add(replace(effect, status="refused", result=str(refusal), raised=True))
            self.timeline.add(Raised(refusal))
            return Answered(error=refusal)
        if fault and fault.kind.endswith("after"):
            return self._failed(effect, provider.failures.error(fault))
        self.timeline.add(effect)
        return Answered(result)

    def _earlier(self, effect: Effect) -> tuple[Effect, object] | None:
        key = effect.idempotency_key
        return self.answers.get((tool_key(effect.tool), str(key))) if key else None

    def _settle(self, effect: Effect, provider: Provider, receipt: str | None) -> tuple[Effect, object]:
        status: EffectStatus = "paid"
        if earlier := self._earlier(effect):
            first, result = earlier
            if not same_value(_asked(first), _asked(effect)):
                raise RefusedError(f"idempotency key {effect.idempotency_key!r} was used with other arguments")
            status, receipt = "replayed", first.receipt
        else:
            result = provider.pay(str(receipt))
        effect = replace(effect, status=status, receipt=receipt, result=snapshot(result))
        if effect.idempotency_key and not earlier:
            self.answers[tool_key(effect.tool), str(effect.idempotency_key)] = effect, result
        return effect, result

    def _failed(self, effect: Effect, error: Exception) -> Answered:
        self.timeline.add(replace(effect, raised=True, injected=True))
        self.timeline.add(Raised(error, injected=True))
        return Answered(error=error)

    def copy(self) -> "Ledger":
        return replace(self, calls=self.calls.copy(), answers=self.answers.copy())


def _asked(effect: Effect) -> dict[str, object]:
    return {name: value for name, value in {**effect.implied, **effect.arguments}.items() if is_data(value)}
