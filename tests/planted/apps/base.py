"""What an app tells the tests about itself, and the mark of a planted bug."""

from dataclasses import dataclass

from planted.apps import shop

from pytest_loopgrid import call

REFUND = call("refund", order="A1", amount=25)


class App:
    """Handles one ticket. Every run gets a new instance, and only `arrange` knows of the harness."""

    order, amount = "A1", 25
    verdict = "human_approval_required"
    turns = REFUND, "Done."
    pays = 1
    """How many refunds an approving reviewer leads to."""
    failed = None
    """For an app that returns its errors, how to tell one."""

    @classmethod
    def arrange(cls, loopgrid):
        loopgrid.sandbox.replace(shop.send_refund, tool="refund")

    @property
    def action(self):
        return {"order": self.order, "amount": self.amount}

    @property
    def prompt(self):
        return f"Refund {self.amount} on order {self.order}"

    @property
    def policy(self):
        return {"policy_id": "refunds", "version": "1", "decision": self.verdict}

    @property
    def proposal(self):
        return {
            "decision_type": "customer_refund",
            "agent": {"id": "refunds"},
            "authority": {"acting_for": "Shop", "limit_usd": 100},
            "model": {"name": "gpt-4o-mini"},
            "context": {"prompt_version": "v1"},
            "proposed_action": {"tool": "refund", "arguments": self.action},
        }


@dataclass(frozen=True)
class Bug:
    code: str
    fault: str | None
    also: tuple[str, ...]
    reviewer: str
    raises: type[Exception] | None


def planted(code, *, under=None, also=(), reviewer="approves", raises=None):
    """A sweep must find `code`, on the clean run or else `under` this fault. Only the codes in `also` may follow.

    `raises` is for a bug that also makes the clean run raise, once the money has moved.
    """

    def mark(app):
        app.bug = Bug(code, under, also, reviewer, raises)
        return app

    return mark
