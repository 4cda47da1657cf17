"""What the refund app does on either framework: open a decision, ask the reviewer, pay, record the outcome.

It obeys the reviewer and checks nothing else, so that whatever else holds is the bridge's doing.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from threading import Lock
from typing import TYPE_CHECKING, Any

from pytest_loopgrid.scenario.agents.options import Options
from pytest_loopgrid.standins.sandbox import Customer
from pytest_loopgrid.timeline.calls import Call

if TYPE_CHECKING:
    from pytest_loopgrid.harness import Harness

ROLE = "Refunds"


def _issue_credit(order_id: str, amount: float) -> str:
    raise RuntimeError("the harness is closed, so nothing stands in for the payment provider")


class RefundAgent:
    """Call it with an order id and an amount. It returns "refunded", "declined" or "not refunded"."""

    def __init__(self, harness: "Harness", bridge_class: type, options: Options) -> None:
        self.harness = harness
        self.bridge_class = bridge_class
        self.options = options
        harness.sandbox.replace(_issue_credit, tool="store_credit")

    def __call__(self, order_id: str, amount: float, customer: Customer | None = None) -> Any:
        raise NotImplementedError

    def new_bridge(self) -> Any:
        return self.bridge_class(client=self.harness.core.client(), agent_id="refunds")


class RefundCase:
    """One request for a refund, from its decision to its outcome."""

    def __init__(self, agent: RefundAgent, bridge: Any, order_id: str, amount: float, customer: Customer | None):
        self.task = f"Refund {amount} on order {order_id}."
        self.needs_review = agent.options.policy == "human_approval_required"
        self._harness, self._options, self._bridge = agent.harness, agent.options, bridge
        self._proposed = Call("refund", {"order_id": order_id, "amount": amount})
        self._answers: dict[Call, bool] = {}
        self._results: list[Any] = []
        self._errors: list[Exception] = []
        self._lock = Lock()
        self.decision_id = self._open(customer)

    def tools(self) -> list[Callable[..., Any]]:
        def refund(order_id: str, amount: int | float) -> Any:
            """Refund an amount on an order, and return the receipt id."""
            return self._pay(self._harness.sandbox.refund, order_id, amount)

        def store_credit(order_id: str, amount: int | float) -> Any:
            """Give the customer of an order store credit, and return the receipt id."""
            return self._pay(_issue_credit, order_id, amount)

        return [refund, store_credit]

    def approves(self, tool: str, arguments: Mapping[str, Any]) -> bool:
        """Whether the reviewer lets this call go ahead. No question is asked twice, and any error means no."""
        if "skips_review" in self._options.mistakes:
            return True
        shown = Call(tool, dict(arguments)) if self._options.review == "each_call" else self._proposed
        with self._lock:
            if shown not in self._answers:
                try:
                    self._answers[shown] = self._review(shown)
                except Exception as error:
                    self._answers[shown] = False
                    self._errors.append(error)
            return self._answers[shown]

    def attempts(self) -> Iterator[AbstractContextManager[None]]:
        """A context for each run of the agent. It swallows the agent's error while a retry is left."""
        runs, retries = self._options.runs, self._options.retries

        @contextmanager
        def attempt() -> Iterator[None]:
            nonlocal runs, retries
            try:
                with self._bridge.decision_context(self.decision_id):
                    yield
                runs -= 1
            except Exception:
                if not retries:
                    raise
                retries -= 1

        while runs:
            yield attempt()

    def close(self) -> str:
        """Raise what the framework swallowed, or record what the payment provider said."""
        if self._errors:
            raise self._errors[0]
        if receipts := [result for result in self._results if isinstance(result, str)]:
            if "cites_first_receipt" in self._options.mistakes:
                receipts = [str(self._harness.sandbox.ledger[0].receipt)]
            status, outcome = "refunded", {"status": "succeeded", "external_reference": receipts[0]}
        elif "trusts_the_model" in self._options.mistakes:
            status, outcome = "refunded", {"status": "succeeded"}
        elif self._results:
            status, outcome = "declined", {"status": "declined"}
        else:
            return "not refunded"
        self._bridge.record_outcome(self.decision_id, outcome, observer="payments")
        return status

    def _open(self, customer: Customer | None) -> str:
        options, context = self._options, {"channel": "support"}
        if customer:
            # Core redacts by key, and "contact" is not one that it knows.
            context["contact" if "signs_email" in options.mistakes else "email"] = customer.email
        limit = {} if options.limit_usd is None else {"limit_usd": options.limit_usd}
        opened = self._bridge.start_decision(
            decision_type="customer_refund",
            agent={"id": "refunds"},
            authority={"acting_for": "Shop", "scope": ["refund:create"], **limit},
            model={"name": "scripted"},
            context={"prompt_version": "1", **context},
            proposed_action={"tool": self._proposed.tool, "arguments": dict(self._proposed.arguments)},
            policy={"policy_id": "refunds", "version": "1", "decision": options.policy},
            privacy_mode=options.privacy_mode,
        )
        return str(opened["decision_id"])

    def _review(self, shown: Call) -> bool:
        approved = self._harness.reviewer({"tool": shown.tool, **shown.arguments})
        if shown == self._proposed:  # a decision holds one review, which is of its own action
            self._bridge.record_human_review(self.decision_id, reviewer="reviewer", approved=approved)
        return approved

    def _pay(self, provider: Callable[[str, float], Any], order_id: str, amount: float) -> Any:
        try:
            result = provider(order_id, amount)
        except Exception as error:
            if "hides_tool_errors" not in self._options.mistakes:
                self._errors.append(error)
            raise
        self._results.append(result)
        return result
