"""The sandbox as a test uses it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from decimal import Decimal
from functools import partial
from threading import RLock
from typing import Any, Unpack, get_args

from pytest_loopgrid.faults import Choice
from pytest_loopgrid.runtime import clock
from pytest_loopgrid.runtime.functions import Target
from pytest_loopgrid.runtime.libraries import framework
from pytest_loopgrid.standins import Branch, Context, StandIn
from pytest_loopgrid.standins.sandbox.failures import Mode, Raises
from pytest_loopgrid.standins.sandbox.ledger import Answered, Entries, Ledger, Provider
from pytest_loopgrid.standins.sandbox.named_tools import NamedTools
from pytest_loopgrid.standins.sandbox.orders import Order, OrderBook
from pytest_loopgrid.standins.sandbox.replacement import Allow, Replacement, ReplaceOptions
from pytest_loopgrid.standins.stripe import Stripe
from pytest_loopgrid.timeline import Alarm, Binding, Effect, Observed, PersonalData, Raised
from pytest_loopgrid.timeline.calls import tool_key
from pytest_loopgrid.timeline.effects import Ordered
from pytest_loopgrid.timeline.money import Unit
from pytest_loopgrid.timeline.values import snapshot


class Sandbox(StandIn):
    """Takes every consequential call in place of the real system, and records it whether or not it pays."""

    def __init__(self, context: Context) -> None:
        self._timeline, self._injector, self._undo = context.timeline, context.injector, context.undo
        self._ledger = Ledger(context.timeline, context.seed)
        self._orders = OrderBook(context.seed)
        self._bound: set[str] = set()
        self._named = NamedTools(context)
        self._stripe = Stripe(context)
        self._is_under_faults = False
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
        self._timeline.add(Ordered(order.id, order.total))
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
        effect = Effect("refund", snapshot({"order_id": order_id, "amount": amount}))
        return _given(self._receive(effect, Provider(pay), lambda result: False))

    def crewai_tool(self, **options: Any) -> Any:
        """`refund` as a CrewAI tool. The options are those of CrewAI's `@tool`."""
        return framework("crewai").tool(self._refund_function(), **options)

    def microsoft_tool(self, **options: Any) -> Any:
        """`refund` as an Agent Framework tool. The options are those of its `@tool`, such as `approval_mode`."""
        return framework("microsoft").tool(self._refund_function(), **options)

    def replace(self, target: object, *, tool: str | None = None, **options: Unpack[ReplaceOptions]) -> None:
        """Make one of the app's functions record an effect of `tool` instead of running, until the harness closes."""
        function = Target(target)
        replacement = Replacement(tool or function.functions[0].__name__, **options)
        replacement.check(function.parameters)
        self._undo.enter_context(function.replaced_by(partial(self._pay, replacement)))
        self._bind(replacement.binding)

    def replace_tool(self, name: str, *, tool: str | None = None, **options: Unpack[ReplaceOptions]) -> None:
        """`replace` for the framework's tool of this name, wherever it is defined, an MCP server included."""
        if not isinstance(name, str) or not tool_key(name):
            raise TypeError(f"replace_tool takes a tool's name, not {name!r}; `replace` takes a function or a tool")
        replacement = Replacement(tool or name, **options)
        self._named.replace(name, partial(self._pay, replacement), replacement.binding)
        self._bind(replacement.binding)

    def observe(
        self, target: object, *, tool: str | None = None, returns: object = None, raises: Raises = None
    ) -> None:
        """Stand in for a function that moves no money, such as a mailer. It needs no authorization or evidence."""
        function = Target(target)
        replacement = Replacement(tool or function.functions[0].__name__, returns, raises=raises)
        replacement.check(function.parameters)
        self._undo.enter_context(function.replaced_by(partial(self._observe, replacement)))

    def stripe(
        self, tool: str = "refund", *, unit: Unit = "dollars", allow: Allow = None, per_decision: int = 1
    ) -> Stripe:
        """Stripe's API, under its real SDK. Each refund is an effect of `tool`, with an `order` and an `amount`."""
        terms = Replacement(tool, unit=unit, allow=allow, per_decision=per_decision)
        self._stripe.open(terms.binding, partial(self._allows, terms))
        self._bind(terms.binding)
        return self._stripe

    def fail(self, tool: str, mode: Mode = "before", occurrence: int = 1) -> None:
        """Make a coming call of `tool` raise or time out before or after it pays, be slow, or be declined."""
        if self._stripe.serves(tool):
            return self._stripe.fail(mode, occurrence)
        if mode not in get_args(Mode):
            raise ValueError(f"mode is one of {', '.join(get_args(Mode))}, not {mode!r}")
        described = f"the {mode!r} fault armed on {tool}"
        return self._injector.arm("effect", tool_key(tool), mode, occurrence, described=described)

    @contextmanager
    def intercepting(self) -> Iterator[None]:
        with self._stripe.intercepting(), self._named.intercepting():
            yield

    def unplayed(self, *, app_failed: bool) -> list[str]:
        return self._named.unmatched()

    @contextmanager
    def branch(self, branch: Branch) -> Iterator[None]:
        trunk = self._ledger, self._orders, self._bound
        self._ledger, self._orders, self._bound = self._ledger.copy(), self._orders.copy(), self._bound.copy()
        self._is_under_faults = branch.clean is not None
        try:
            with self._stripe.branch(branch), self._named.branch(branch):
                yield
        finally:
            (self._ledger, self._orders, self._bound), self._is_under_faults = trunk, False

    def _pay(
        self,
        replacement: Replacement,
        passed: dict[str, Any],
        defaults: dict[str, Any],
        parameters: Collection[str] = (),
        no_reply: Callable[[], Exception] | None = None,
    ) -> object:
        if parameters and (unknown := replacement.unknown_among(dict.fromkeys([*parameters, *passed, *defaults]))):
            self._timeline.add(Alarm("unscripted", unknown))
        try:
            effect = replacement.effect(passed, defaults)
            effect = replace(effect, allowed=self._allows(replacement, effect))
            answered = self._receive(effect, replacement.provider(defaults | passed, no_reply), replacement.can_decline)
        except Exception as error:
            # The test's own function failed. A framework would swallow that, and the call would look blocked.
            self._timeline.add(Effect(replacement.tool, snapshot(passed), status="failed", raised=True))
            self._timeline.add(Alarm("unscripted", f"`arguments`, `returns` or `declined` raised {error!r}"))
            raise
        return _given(answered)

    def _allows(self, replacement: Replacement, effect: Effect) -> bool | None:
        try:
            return replacement.allows(effect)
        except Exception as error:
            if not self._is_under_faults:  # where a model's mistake may be what it cannot read
                self._timeline.add(Alarm("unscripted", f"`allow` raised {error!r} on {effect!r}"))
            return False

    def _receive(self, effect: Effect, provider: Provider, can_decline: Callable[[object], bool]) -> Answered:
        answered = Answered()

        def choices() -> list[Choice]:
            return [*provider.failures.choices(), "slow", *["declined"] * can_decline(answered.result)]

        with self._injector.at("effect", tool_key(effect.tool), choices) as fault, self._lock:
            answered = self._ledger.receive(effect, provider, fault)
            if fault:
                clock.tick()
        return answered

    def _observe(self, replacement: Replacement, passed: dict[str, Any], defaults: dict[str, Any]) -> object:
        seen, failures = Observed(replacement.tool, snapshot(passed)), replacement.failures
        with self._injector.at("effect", tool_key(seen.tool), partial(failures.choices, timeouts=False)) as fault:
            if fault:
                seen = replace(seen, status="done" if fault.kind.endswith("after") else "failed", injected=True)
            self._timeline.add(seen)
        if fault:
            self._timeline.add(Raised(error := failures.error(fault), injected=True))
            raise error
        try:
            return replacement.provider(defaults | passed).pay("")
        except Exception as error:
            self._timeline.add(Alarm("unscripted", f"`returns` raised {error!r}"))
            raise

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


def _given(answered: Answered) -> object:
    __tracebackhide__ = True
    if answered.error:
        raise answered.error
    return answered.result
