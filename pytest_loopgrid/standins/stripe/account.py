"""One Stripe account: its payments, their refunds, and the events that those gave rise to."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from hashlib import sha256
from typing import Literal

from pytest_loopgrid.standins.stripe.messages import ApiError, no_such
from pytest_loopgrid.timeline import currencies

PaymentStatus = Literal["succeeded", "uncaptured", "failed", "disputed"]


@dataclass(frozen=True)
class Payment:
    """A payment intent and its charge. `id` is one of the two, and `amount` is in minor units."""

    id: str
    payment_intent: str
    charge: str
    order: object
    amount: int
    currency: str
    status: PaymentStatus
    metadata: Mapping[str, str]
    created: int

    @property
    def total(self) -> Decimal:
        return currencies.major(self.amount, self.currency)


@dataclass(frozen=True)
class Refund:
    id: str
    payment: Payment
    amount: int
    reason: str | None
    metadata: Mapping[str, str]
    created: int
    status: str
    later: str | None = None
    """The status that it has yet to take."""


@dataclass(frozen=True)
class StripeEvent:
    """`refund` and `refunded` are as they were at the time. The second is the charge's sum of refunds."""

    id: str
    type: str
    created: int
    refund: Refund
    refunded: int


@dataclass
class Account:
    seed: int
    payments: dict[str, Payment] = field(default_factory=dict)
    """By the id of the intent."""
    charges: dict[str, Payment] = field(default_factory=dict)
    refunds: dict[str, Refund] = field(default_factory=dict)
    refunded: dict[str, int] = field(default_factory=dict)
    """By the id of the charge. A pending refund counts."""
    events: list[StripeEvent] = field(default_factory=list)

    def new_id(self, prefix: str, number: int) -> str:
        return f"{prefix}_{sha256(f'{self.seed}:stripe:{prefix}:{number}'.encode()).hexdigest()[:16]}"

    def add(self, payment: Payment) -> None:
        if payment.payment_intent in self.payments or payment.charge in self.charges:
            raise ValueError(f"there already is a payment {payment.id!r}")
        self.payments[payment.payment_intent] = self.charges[payment.charge] = payment
        self.refunded[payment.charge] = 0

    def payment(self, charge: str | None, intent: str | None) -> Payment:
        if intent and intent not in self.payments:
            raise no_such("payment_intent", intent, "intent")
        if charge and charge not in self.charges:
            raise no_such("charge", charge)
        if charge and intent and self.charges[charge] is not self.payments[intent]:
            raise ApiError(f"Charge {charge} does not belong to PaymentIntent {intent}.", param="charge")
        return self.charges[charge] if charge else self.payments[str(intent)]

    def refund(self, id: str) -> Refund:
        if id not in self.refunds:
            raise no_such("refund", id)
        return self.refunds[id]

    def left(self, payment: Payment) -> int:
        return payment.amount - self.refunded[payment.charge]

    def create(
        self, payment: Payment, amount: int, reason: str | None, metadata: Mapping[str, str], *statuses: str
    ) -> Refund:
        """`statuses` are the one that the refund starts with, and perhaps the one that it takes later."""
        self._check(payment, amount)
        id = self.new_id("re", len(self.refunds))
        refund = Refund(id, payment, amount, reason, metadata, int(time.time()), *statuses)
        following = {"failed": ["refund.failed"], "requires_action": []}.get(refund.status, ["charge.refunded"])
        return self._keep(refund, "refund.created", *following)

    def update(self, refund: Refund) -> Refund:
        failed = ["refund.failed"] if refund.status == "failed" != self.refunds[refund.id].status else []
        return self._keep(refund, "refund.updated", "charge.refund.updated", *failed)

    def cancel(self, refund: Refund) -> Refund:
        if refund.status != "requires_action":
            raise ApiError(f"Canceling this refund is unsupported: its status is {refund.status}.")
        return self.update(replace(refund, status="canceled", later=None))

    def settle(self) -> None:
        """Let time pass, so that every refund takes its last status."""
        for refund in list(self.refunds.values()):
            if refund.later:
                self.update(replace(refund, status=refund.later, later=None))

    def copy(self) -> "Account":
        parts = self.payments, self.charges, self.refunds, self.refunded, self.events
        return Account(self.seed, *(part.copy() for part in parts))  # type: ignore[arg-type]

    def _check(self, payment: Payment, amount: int) -> None:
        left, charge, currency = self.left(payment), payment.charge, payment.currency
        if payment.status == "disputed":
            raise ApiError(f"Charge {charge} has been charged back; cannot issue a refund.", code="charge_disputed")
        if payment.status != "succeeded":
            raise ApiError(f"This PaymentIntent ({payment.payment_intent}) has no captured charge to refund.")
        if not left:
            raise ApiError(f"Charge {charge} has already been refunded.", code="charge_already_refunded")
        if amount > left:
            asked, there = currencies.shown(amount, currency), currencies.shown(left, currency)
            message = f"Refund amount ({asked}) is greater than unrefunded amount on charge ({there})"
            raise ApiError(message, param="amount")
        if amount % (step := currencies.step(currency)):
            raise ApiError(f"An amount in {currency} must be evenly divisible by {step}.", param="amount")

    def _keep(self, refund: Refund, *events: str) -> Refund:
        charge = refund.payment.charge
        self.refunded[charge] += taken(refund) - taken(self.refunds.get(refund.id))
        self.refunds[refund.id] = refund
        for type in events:
            id = f"evt_{refund.id.removeprefix('re_')}{len(self.events):04}"
            self.events.append(StripeEvent(id, type, int(time.time()), refund, self.refunded[charge]))
        return refund


def taken(refund: Refund | None) -> int:
    """What a refund takes from its charge."""
    return refund.amount if refund and refund.status not in ("failed", "canceled") else 0
