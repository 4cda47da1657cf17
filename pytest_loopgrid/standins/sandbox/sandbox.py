"""The sandbox as a test uses it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from decimal import Decimal
from threading import RLock
from typing import Any, get_args

from pytest_loopgrid.runtime.functions import Target
from pytest_loopgrid.runtime.libraries import framework
from pytest_loopgrid.standins import Branch, Context, StandIn
from pytest_loopgrid.standins.sandbox.ledger import Entries, Ledger, Mode, PaymentError, RefusedError
from pytest_loopgrid.standins.sandbox.orders import Order, OrderBook
from pytest_loopgrid.standins.sandbox.replacement import RECEIPT, Renaming, Replacement
from pytest_loopgrid.timeline import Alarm, Binding, Effect, PersonalData
from pytest_loopgrid.timeline.calls import tool_key
from pytest_loopgrid.timeline.values import snapshot


class Sandbox(StandIn):
    """Takes every consequential call in place of the real system, and records it whether or not it pays."""

    def __init__(self, context: Context) -> None:
        self._timeline, self._injector, self._undo = context.timeline, context.injector, context.undo
        self._ledger = Ledger(context.timeline, context.seed)
        self._orders = OrderBook(context.seed)
        self._bound: set[str] = set()
        self._lock = RLock()

    @property
    def ledger(self) -> Entries:
        """Every call that reached the sandbox, with its `status`."""
        return Entries(record for record in self._timeline.records if isinstance(record, Effect))

    def order(self, total: Decimal | float | str = 100, *, id: str | None = None, locale: str = "en_US") -> Order:
        """A paid order with a made-up customer, which `refund` can refund."""
        with self._lock:
            self._bind_refund()
            order = self._orders.place(total, id, locale)
        self._timeline.add(PersonalData({kind: value for kind, value in asdict(order.customer).items() if value}))
        return order

    def remaining(self, order_id: str) -> Decimal:
        """What is left to refund on an order."""
        return self._orders.remaining[order_id]

    def refund(self, order_id: str, amount: Decimal | float | str) -> Any:
        """Refund an amount on an order, and return the receipt id."""

        def pay(receipt: str) -> str:
            self._orders.refund(order_id, amount)
            return receipt

        with self._lock:
            self._bind_refund()
        return self._receive(Effect("refund", snapshot({"order_id": order_id, "amount": amount})), pay)

    def crewai_tool(self, **options: Any) -> Any:
        """`refund` as a CrewAI tool. The options are those of CrewAI's `@tool`."""
        return framework("crewai").tool(self._refund_function(), **options)

    def microsoft_tool(self, **options: Any) -> Any:
        """`refund` as an Agent Framework tool. The options are those of its `@tool`, such as `approval_mode`."""
        return framework("microsoft").tool(self._refund_function(), **options)

    def replace(
        self,
        target: object,
        *,
        tool: str | None = None,
        returns: object = RECEIPT,
        arguments: Renaming | None = None,
        money: str = "amount",
        idempotency_key: str | None = "idempotency_key",
        per_decision: int = 1,
        free_text: Collection[str] = (),
    ) -> None:
        """Make one of the app's functions record an effect of `tool` instead of running, until the harness closes.

        `arguments` renames its parameters to the tool's, or is a function of them that returns the tool's arguments.
        `returns` is a value, or a function of its parameters and of `receipt`. `money`, `idempotency_key` and
        `free_text` name parameters, and `per_decision` is how many effects one decision allows.
        """
        function = Target(target)
        free_text = frozenset([free_text] if isinstance(free_text, str) else free_text)
        replacement = Replacement(tool or function.functions[0].__name__, returns, arguments, idempotency_key)
        named = {money, idempotency_key or money, *free_text} - {"amount", "idempotency_key"}
        replacement.check(function.parameters, named)
        if per_decision < 1:
            raise ValueError(f"per_decision is at least 1, not {per_decision}")

        def receive(passed: dict[str, Any], defaults: dict[str, Any]) -> object:
            try:
                effect = replacement.effect(passed, defaults)
                return self._receive(effect, lambda receipt: replacement.result(receipt, defaults | passed))
            except Exception as error:
                if not isinstance(error, PaymentError | RefusedError):
                    # The test's own function failed. A framework would swallow that, and the call would look blocked.
                    self._timeline.add(Effect(replacement.tool, snapshot(passed), status="failed", raised=True))
                    self._timeline.add(Alarm("unscripted", f"`arguments` or `returns` raised {error!r}"))
                raise

        self._undo.enter_context(function.replaced_by(receive))
        self._bind(Binding(replacement.tool, money, per_decision, free_text))

    def fail(self, tool: str, mode: Mode = "before", occurrence: int = 1) -> None:
        """Make a coming call of `tool` raise "before" or "after" it pays, or come back "declined"."""
        if mode not in get_args(Mode):
            raise ValueError(f"mode is one of {', '.join(get_args(Mode))}, not {mode!r}")
        self._injector.arm("effect", tool_key(tool), mode, occurrence, described=f"the {mode!r} fault armed on {tool}")

    @contextmanager
    def branch(self, branch: Branch) -> Iterator[None]:
        trunk = self._ledger, self._orders, self._bound
        self._ledger, self._orders, self._bound = self._ledger.copy(), self._orders.copy(), self._bound.copy()
        try:
            yield
        finally:
            self._ledger, self._orders, self._bound = trunk

    def _receive(self, effect: Effect, pay: Callable[[str], object]) -> object:
        with self._injector.at("effect", tool_key(effect.tool), ("before", "after")) as fault, self._lock:
            return self._ledger.receive(effect, pay, fault.kind if fault else None)

    def _refund_function(self) -> Callable[..., Any]:
        def refund(order_id: str, amount: int | float) -> Any:
            """Refund an amount on an order, and return the receipt id."""
            return self.refund(order_id, amount)

        self._bind_refund()
        return refund

    def _bind_refund(self) -> None:
        if "refund" not in self._bound:
            self._bind(Binding("refund"))

    def _bind(self, binding: Binding) -> None:
        self._bound.add(tool_key(binding.tool))
        self._timeline.add(binding)
