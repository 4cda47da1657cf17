"""The life of a refund. Any step may be repeated, by a retry or after a crash, and picks up where the books stand."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress

import stripe

from refund_service import mailer
from refund_service.evidence import Evidence
from refund_service.store import Refund, Store

Agent = Callable[[str, Callable[..., str]], Awaitable[None]]
"""Works on a customer's message, with one tool."""

LARGEST_WITHOUT_REVIEW = 100_00


class Desk:
    def __init__(self, store: Store, agent: Agent) -> None:
        self.store, self.agent, self.evidence = store, agent, Evidence()
        address = {"api": os.environ.get("STRIPE_API_BASE", stripe.DEFAULT_API_BASE)}
        self.stripe = stripe.StripeClient(
            os.environ["STRIPE_SECRET_KEY"], base_addresses=address, max_network_retries=2
        )

    async def read(self, ticket: str, customers_order: str, message: str) -> None:
        """The agent only proposes. A framework swallows its tools' errors, so no money moves inside one."""

        def refund(order: str, amount: float) -> str:
            """Refund an amount in dollars on the customer's order."""
            cents = round(amount * 100)
            if order != customers_order or cents <= 0:
                return "Refused: refund a positive amount, on the customer's own order."
            self.store.propose(ticket, order, cents, "waiting" if needs_review(cents) else "approved")
            return "The refund is requested. The customer gets a mail once it is paid."

        if not self.store.refund(ticket):
            await self.agent(f"About order {customers_order}: {message}", refund)

    def review(self, ticket: str, approved: bool, reviewer: str) -> None:
        self.store.review(ticket, "approved" if approved else "rejected", reviewer)

    def advance(self, ticket: str) -> Refund | None:
        """Sign what has been decided, and then pay if that is allowed."""
        refund = self.store.refund(ticket)
        if refund and not refund.decision:
            verdict = "human_approval_required" if needs_review(refund.cents) else "auto_allowed"
            self.store.set_decision(ticket, self.evidence.decided(refund, verdict))
            refund = self.store.refund(ticket)
        if refund and refund.reviewer and refund.status in ("approved", "rejected"):
            self.evidence.reviewed(refund)
        if refund and refund.status == "approved":
            self.pay(refund)
        return self.store.refund(ticket)

    def pay(self, refund: Refund) -> None:
        """After any error but a refusal, Stripe may have paid. So the refund stays approved, and the caller retries."""
        try:
            made = self.submit(refund)
        except stripe.InvalidRequestError:
            self.evidence.executed(refund, "failed")
            self.evidence.observed(refund, "failed")
            self.store.move(refund.ticket, "failed", only_from=("approved",))
        else:
            self.evidence.executed(refund, made.status, made.id)
            self.store.move(refund.ticket, "submitted", only_from=("approved",))

    def submit(self, refund: Refund) -> stripe.Refund:
        fields = {
            "payment_intent": refund.payment_intent,
            "amount": refund.cents,
            "metadata": {"ticket": refund.ticket},
        }
        return self.stripe.v1.refunds.create(fields, {"idempotency_key": f"refund-{refund.ticket}"})

    def settle(self, refund_id: str) -> None:
        """Events repeat and come in any order, so an event is only a reason to ask Stripe how the refund stands."""
        found = self.stripe.v1.refunds.retrieve(refund_id)
        refund = self.store.refund(found.metadata["ticket"]) if "ticket" in found.metadata else None
        if not refund or found.status in ("pending", "requires_action"):
            return
        status = "refunded" if found.status == "succeeded" else "failed"
        if refund.status == status:
            return
        if refund.status == "approved":  # Stripe's reply never came
            self.evidence.executed(refund, found.status, found.id)
        self.evidence.observed(refund, status, found.id)
        if status == "failed":
            self.store.move(refund.ticket, "failed", only_from=("approved", "submitted", "refunded"))
        elif self.store.move(refund.ticket, "refunded", only_from=("approved", "submitted")):
            with suppress(OSError):  # a mail may be lost, but is never sent twice
                mailer.send(refund.email, f"We have refunded ${refund.cents / 100:.2f} on order {refund.order}.")


def needs_review(cents: int) -> bool:
    return cents > LARGEST_WITHOUT_REVIEW
