"""What the payment provider does with a call: pay, repeat an earlier answer, refuse or fail. Each is recorded."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Literal

from pytest_loopgrid.timeline import Effect, EffectStatus, Raised, Timeline
from pytest_loopgrid.timeline.calls import same_value, tool_key
from pytest_loopgrid.timeline.displayed import Displayed
from pytest_loopgrid.timeline.values import is_data, snapshot

Mode = Literal["before", "after", "declined"]


class PaymentError(ConnectionError):
    """An injected failure. As with a real provider, it does not say whether the money moved."""


class RefusedError(ValueError):
    """The provider turned the call down, and paid nothing."""


class Entries(Displayed, list[Effect]):
    """A list that shows itself as a table."""


@dataclass
class Ledger:
    timeline: Timeline
    seed: int
    calls: Counter[str] = field(default_factory=Counter)
    answers: dict[tuple[str, str], tuple[Effect, object]] = field(default_factory=dict)
    """What was paid and answered, by tool and idempotency key."""

    def receive(self, effect: Effect, pay: Callable[[str], object], mode: str | None) -> object:
        """Answer one call. `pay` turns a new receipt id into the result, or raises `RefusedError`."""
        tool = tool_key(effect.tool)
        self.calls[tool] += 1
        if mode == "before":
            raise self._failure(replace(effect, status="failed"))
        if mode == "declined":
            declined = {"status": "declined", "reason": "the payment provider declined it"}
            self.timeline.add(replace(effect, status="declined", result=snapshot(declined), injected=True))
            return declined
        try:
            effect, result = self._settle(effect, pay)
        except RefusedError as refusal:
            self.timeline.add(replace(effect, status="refused", result=str(refusal), raised=True))
            self.timeline.add(Raised(refusal))
            raise
        if mode == "after":
            raise self._failure(effect)
        self.timeline.add(effect)
        return result

    def _settle(self, effect: Effect, pay: Callable[[str], object]) -> tuple[Effect, object]:
        tool = tool_key(effect.tool)
        key = tool, str(effect.idempotency_key)
        status: EffectStatus = "paid"
        receipt: str | None
        if key in self.answers and effect.idempotency_key:
            first, result = self.answers[key]
            if not same_value(_asked(first), _asked(effect)):
                raise RefusedError(f"idempotency key {effect.idempotency_key!r} was used with other arguments")
            status, receipt = "replayed", first.receipt
        else:
            receipt = "re_" + sha256(f"{self.seed}:{tool}:{self.calls[tool]}".encode()).hexdigest()[:16]
            result = pay(receipt)
        effect = replace(effect, status=status, receipt=receipt, result=snapshot(result))
        if effect.idempotency_key:
            self.answers.setdefault(key, (effect, result))
        return effect, result

    def _failure(self, effect: Effect) -> PaymentError:
        error = PaymentError("the connection to the payment provider was lost")
        self.timeline.add(replace(effect, raised=True, injected=True))
        self.timeline.add(Raised(error, injected=True))
        return error

    def copy(self) -> "Ledger":
        return replace(self, calls=self.calls.copy(), answers=self.answers.copy())


def _asked(effect: Effect) -> dict[str, object]:
    return {name: value for name, value in {**effect.implied, **effect.arguments}.items() if is_data(value)}
