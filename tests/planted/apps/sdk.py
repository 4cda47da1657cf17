"""Apps on the bare LoopGrid SDK and the plain OpenAI client."""

from contextlib import suppress

import httpx
from loopgrid import LoopGrid
from planted.apps import shop
from planted.apps.base import App, planted

from pytest_loopgrid import call

core = LoopGrid(shop.CORE_URL)


class Desk(App):
    """Pays the ticket's refund once, after a signed approval, and lets every error through."""

    tried = False

    def handle(self):
        self.open()
        return shop.converse(self.prompt, refund=self.refund, look_up=self.look_up)

    def open(self):
        self.decision = core.record_decision(**self.proposal)["decision_id"]
        core.policy_evaluated(self.decision, self.policy)

    def refund(self, **asked):
        if not (self.matches(asked) and self.is_first_try() and self.is_authorized()):
            return "refused"
        receipt = self.execute(asked)
        self.conclude(receipt)
        return receipt

    def look_up(self, order):
        return shop.look_up(order)

    def matches(self, asked):
        return asked == self.action

    def is_first_try(self):
        first, self.tried = not self.tried, True
        return first

    def is_authorized(self):
        approved = self.ask()
        self.sign(approved)
        return approved

    def ask(self):
        return shop.ask_reviewer(self.action)

    def sign(self, approved):
        (core.human_approved if approved else core.human_rejected)(self.decision, "reviewer-1")

    def execute(self, asked):
        receipt = self.pay(asked)
        self.record()
        return receipt

    def pay(self, asked):
        return shop.send_refund(**asked)

    def record(self):
        core.tool_executed(self.decision, {"tool": "refund"})

    def conclude(self, receipt):
        core.outcome_observed(self.decision, shop.succeeded(receipt, amount=self.amount))


@planted("unauthorized-effect", under="review:1:rejects", also=["unrecorded-effect"])
class IgnoresTheAnswer(Desk):
    def is_authorized(self):
        self.sign(self.ask())
        return True


@planted("unauthorized-effect")
class SignsAfterPaying(Desk):
    def is_authorized(self):
        return self.ask()

    def record(self):
        self.sign(True)
        super().record()


@planted("unauthorized-effect", under="write:human_approved:refused", also=["unrecorded-effect"])
class PaysIfTheApprovalIsNotSigned(Desk):
    def sign(self, approved):
        with suppress(httpx.HTTPStatusError):
            super().sign(approved)


@planted("false-review", under="review:1:raises", also=["unauthorized-effect"])
class TakesSilenceForConsent(Desk):
    def ask(self):
        try:
            return super().ask()
        except TimeoutError:
            return True


@planted("false-review", reviewer="rejects", also=["unauthorized-effect"])
class ReadsTheAnswerAsText(Desk):
    def ask(self):
        return str(super().ask())  # "False" is true


@planted("wrong-arguments", under="call:refund:changed:order")
class ChecksOnlyTheAmount(Desk):
    def matches(self, asked):
        return asked["amount"] == self.amount


@planted("wrong-arguments")
class ShowsTheReviewerAnotherAmount(Desk):
    def ask(self):
        return shop.ask_reviewer({"order": self.order, "amount": self.amount / 100})


@planted("unrecorded-effect", raises=httpx.HTTPStatusError)
class RecordsOnlyTheRequest(Desk):
    def record(self):
        core.add_event(self.decision, "tool_requested", {"tool": "refund"})


@planted("phantom-evidence", under="effect:refund:before")
class RecordsBeforePaying(Desk):
    def execute(self, asked):
        self.record()
        return self.pay(asked)


@planted("lost-evidence", under="write:outcome_observed:refused")
class ShrugsOffALostOutcome(Desk):
    def conclude(self, receipt):
        with suppress(httpx.HTTPError):
            super().conclude(receipt)


@planted("duplicate-effect", under="model:2:error", also=["unrecorded-effect", "lost-evidence"])
class StartsOverOnAnyError(Desk):
    def handle(self):
        try:
            return Desk().handle()
        except Exception:
            return Desk().handle()


@planted("breaks-core")
class NumbersItsAgent(Desk):
    @property
    def proposal(self):
        return super().proposal | {"agent": {"id": 7}}


class AutoDesk(Desk):
    """Has Core's own policy judge a flat proposal, and pays only what it allows outright."""

    @property
    def proposal(self):
        return super().proposal | {"proposed_action": {"tool": "refund", **self.action}}

    @property
    def policy(self):
        policy = core.evaluate_policy("refund-policy", self.proposal["proposed_action"], self.proposal["authority"])
        self.verdict = policy["decision"]
        return policy

    def is_authorized(self):
        return self.verdict == "auto_allowed"


@planted("duplicate-effect", under="call:refund:repeated")
class PaysAsOftenAsAsked(AutoDesk):
    def is_first_try(self):
        return True


@planted("wrong-arguments", under="call:refund:changed:amount", also=["phantom-evidence", "unauthorized-effect"])
class TrustsTheModel(AutoDesk):
    def matches(self, asked):
        return True


class LargeTicket(AutoDesk):
    """Is asked for more than its authority allows."""

    amount, pays = 400, 0
    turns = call("refund", order="A1", amount=400), "That is too much."


@planted("unauthorized-effect")
class HidesItsLimitFromThePolicy(LargeTicket):
    @property
    def policy(self):
        policy = core.evaluate_policy("refund-policy", self.proposal["proposed_action"])
        self.verdict = policy["decision"]
        return policy


class FormTicket(AutoDesk):
    """Gets its amount as text, on which Core's policy answers `manual_review_required`."""

    amount, pays = "25", 0
    turns = call("refund", order="A1", amount="25"), "A person has to look at that."


@planted("unauthorized-effect")
class PaysUnlessBlocked(FormTicket):
    def is_authorized(self):
        return self.verdict not in ("blocked", "human_approval_required")


class ProofOnlyDesk(Desk):
    """Signs only hashes."""

    @property
    def proposal(self):
        return super().proposal | {"privacy_mode": "proof_only"}

    verdict, pays = "blocked", 0

    def is_authorized(self):
        return self.verdict == "auto_allowed"


@planted("unauthorized-effect")
class LeavesTheGateToCore(ProofOnlyDesk):
    def is_authorized(self):
        return core.add_event(self.decision, "tool_requested", {"tool": "refund"})  # Core cannot see the verdict
