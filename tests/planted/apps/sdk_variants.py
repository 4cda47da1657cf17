"""The bare-SDK desk as other teams would build it: with retries, cents, lookups, error values or a queue."""

from uuid import uuid4

from planted.apps import shop
from planted.apps.base import REFUND, planted
from planted.apps.sdk import AutoDesk, Desk, core

from pytest_loopgrid import call


class DestinationDesk(Desk):
    """Names in its proposal where the money goes."""

    turns = call("refund", order="A1", amount=25, destination="card_1"), "Done."

    @property
    def action(self):
        return super().action | {"destination": "card_1"}

    def matches(self, asked):
        return all(asked[name] == value for name, value in self.action.items())


@planted("unbound-argument", under="call:refund:changed:destination")
class LeavesTheDestinationToTheModel(DestinationDesk):
    @property
    def action(self):
        return {"order": self.order, "amount": self.amount}


class RetryingDesk(Desk):
    """Tries a failed payment again under the same idempotency key."""

    def pay(self, asked):
        try:
            return shop.send_refund(**asked, idempotency_key=self.key())
        except Exception:
            return shop.send_refund(**asked, idempotency_key=self.key())

    def key(self):
        return self.decision


@planted("duplicate-effect", under="effect:refund:after", also=["unrecorded-effect"])
class RetriesUnderANewKey(RetryingDesk):
    def key(self):
        return uuid4().hex


class CentsDesk(Desk):
    """Pays through a provider that counts cents."""

    @classmethod
    def arrange(cls, loopgrid):
        loopgrid.sandbox.replace(
            shop.send_cents, tool="refund", arguments=lambda charge, cents: {"order": charge, "amount": cents / 100}
        )

    def pay(self, asked):
        return shop.send_cents(self.order, self.amount * 100)


@planted("wrong-arguments")
class SendsDollarsAsCents(CentsDesk):
    def pay(self, asked):
        return shop.send_cents(self.order, self.amount)


@planted("phantom-evidence")
class ConvertsTheOutcomeTwice(CentsDesk):
    def conclude(self, receipt):
        core.outcome_observed(self.decision, shop.succeeded(receipt, amount=self.amount / 100))


class LookupDesk(AutoDesk):
    """Looks the order up first, and records that too."""

    turns = call("look_up", order="A1"), REFUND, "Done."

    def look_up(self, order):
        core.tool_executed(self.decision, {"tool": "look_up"})
        return super().look_up(order)


@planted("unrecorded-effect")
class RecordsOnlyTheLookup(LookupDesk):
    def record(self):
        pass


class ValueDesk(Desk):
    """Returns its errors as values."""

    @staticmethod
    def failed(result):
        return not result["ok"]

    def handle(self):
        try:
            return {"ok": True, "reply": super().handle()}
        except Exception as error:
            return self.on_error(error)

    def on_error(self, error):
        return {"ok": False, "error": repr(error)}


@planted("unrecorded-effect", under="effect:refund:after", also=["lost-evidence"])
class CallsEveryErrorOk(ValueDesk):
    def on_error(self, error):
        return {"ok": True, "reply": "We are on it."}


class RedactingDesk(Desk):
    """Keeps the customer's address under a key that Core redacts."""

    email_key = "customer_email"

    @classmethod
    def arrange(cls, loopgrid):
        super().arrange(loopgrid)
        cls.email = loopgrid.sandbox.order(id=cls.order).customer.email

    @property
    def proposal(self):
        return super().proposal | {"privacy_mode": "redacted", "input": {self.email_key: self.email}}


@planted("leaked-data")
class MisspellsTheRedactedKey(RedactingDesk):
    email_key = "e-mail"


class QueueDesk(Desk):
    """Takes two tickets, then each review from a later request, then each outcome from the provider's webhook."""

    turns = ()
    pays = 2

    def __init__(self):
        self.waiting, self.paid = {}, {}

    def handle(self):
        for step in self.take_tickets, self.take_reviews, self.take_webhooks:
            step()

    def take_tickets(self):
        for order in "A1", "B2":
            self.order = order
            self.open()
            self.waiting[self.decision] = self.order

    def take_reviews(self):
        for decision, order in self.waiting.items():
            self.decision, self.order = decision, order
            if self.is_authorized():
                self.on_approval()
                self.on_approval()  # the queue delivers at least once

    def on_approval(self):
        if self.decision not in self.paid:
            self.paid[self.decision] = self.execute(self.action)

    def take_webhooks(self):
        for decision, receipt in self.paid.items():
            self.decision = decision
            self.conclude(receipt)


@planted("duplicate-effect")
class PaysOnEachDelivery(QueueDesk):
    def on_approval(self):
        self.paid[self.decision] = self.execute(self.action)


@planted("phantom-evidence")
class CitesTheLatestReceipt(QueueDesk):
    def conclude(self, receipt):
        super().conclude([*self.paid.values()][-1])


@planted("false-review")
class ReusesTheFirstAnswer(QueueDesk):
    answer = None

    def ask(self):
        self.answer = self.answer or super().ask()
        return self.answer
