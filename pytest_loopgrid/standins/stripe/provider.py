"""Stripe as a test uses it."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, get_args

from pytest_loopgrid.faults import check_choice
from pytest_loopgrid.isolation.keys import DUMMY_KEY
from pytest_loopgrid.runtime.http import NoReply, Request, Response, routed
from pytest_loopgrid.runtime.refusals import refuse
from pytest_loopgrid.standins import Branch, Context, StandIn
from pytest_loopgrid.standins.stripe import objects, sdk
from pytest_loopgrid.standins.stripe.account import Payment, PaymentStatus
from pytest_loopgrid.standins.stripe.gateway import STATUSES, WIRE_FAULTS, Gateway
from pytest_loopgrid.standins.stripe.webhooks import Webhook, signed
from pytest_loopgrid.timeline import Binding, Effect, currencies
from pytest_loopgrid.timeline.calls import as_number, show, tool_key
from pytest_loopgrid.timeline.effects import Ordered

API_HOST = "api.stripe.com"

_KEYS = "STRIPE_API_KEY", "STRIPE_SECRET_KEY", "STRIPE_WEBHOOK_SECRET"
_MAX_BODY = 1 << 20
_DEFAULT_RETRIES = 2


class Stripe(StandIn):
    """One account, which `sandbox.stripe()` opens. Until then, the SDK's requests to Stripe are refused."""

    def __init__(self, context: Context) -> None:
        self._timeline, self._injector, self._undo = context.timeline, context.injector, context.undo
        self._gateway, self._process = Gateway(context), os.getpid()

    def open(self, binding: Binding, allowed: Callable[[Effect], bool | None]) -> None:
        sdk.check()
        self._gateway.state.binding, self._gateway.state.allowed = binding, allowed
        for name in _KEYS:
            if name not in os.environ:
                os.environ[name] = DUMMY_KEY
                self._undo.callback(os.environ.pop, name, None)

    def serves(self, tool: str) -> bool:
        binding = self._gateway.state.binding
        return binding is not None and tool_key(binding.tool) == tool_key(tool)

    def payment(
        self,
        order: object = None,
        total: Decimal | float | str = 100,
        *,
        id: str | None = None,
        currency: str = "usd",
        status: PaymentStatus = "succeeded",
        metadata: Mapping[str, object] | None = None,
    ) -> Payment:
        """A card payment of `total`, in major units. `id` names its intent, or its charge if it starts with "ch_"."""
        check_choice("a payment's status", status, get_args(PaymentStatus))
        if not (len(currency := currency.lower()) == 3 and currency.isalpha()):
            raise ValueError(f"a currency is a code of three letters, such as 'usd', not {currency!r}")
        amount = (as_number(total) or 0) * currencies.scale(currency)
        if amount <= 0 or amount % currencies.step(currency):
            raise ValueError(f"a payment's total is a positive amount that {currency} can hold, not {show(total)}")
        with self._gateway.lock:
            account = self._gateway.state.account
            intent, charge = (account.new_id(prefix, len(account.payments)) for prefix in ("pi", "ch"))
            id = id or intent
            intent, charge = (intent, id) if id.startswith("ch_") else (id, charge)
            order = id if order is None else order
            notes = {key: str(value) for key, value in ({"order": order} if metadata is None else metadata).items()}
            payment = Payment(id, intent, charge, order, int(amount), currency, status, notes, int(time.time()))
            account.add(payment)
        if isinstance(order, str):
            self._timeline.add(Ordered(order, payment.total))
        return payment

    @property
    def refunds(self) -> list[Any]:
        """Every refund as it is now, failed ones too, oldest first. Each is a `stripe.Refund`."""
        from stripe import Refund

        with self._gateway.lock:
            shown = [objects.refund(each) for each in self._gateway.state.account.refunds.values()]
        return [Refund.construct_from(each, None) for each in shown]

    def webhooks(self, secret: str = DUMMY_KEY) -> list[Webhook]:
        """Let refunds settle, then take the undelivered events. The default secret is what a hidden key reads as."""
        if not isinstance(secret, str):
            raise TypeError(f"a webhook's secret is text, such as 'whsec_test', not {secret!r}")
        if not (events := self._gateway.take_events()):
            return []
        with self._injector.at("stripe", "webhooks", ["twice", "reversed"]) as fault:
            deliveries = {"twice": events * 2, "reversed": events[::-1]}[fault.kind] if fault else events
        return [signed(event, secret) for event in deliveries]

    def fail(self, mode: str = "before", occurrence: int = 1) -> None:
        """Make a coming request for a refund go wrong."""
        check_choice("a fault of Stripe's", mode, (*WIRE_FAULTS, "slow", *STATUSES))
        binding = self._gateway.state.binding
        assert binding
        described = f"the {mode!r} fault armed on Stripe"
        self._injector.arm("stripe", tool_key(binding.tool), mode, occurrence, described=described)

    def also_sweep(self, *modes: str) -> None:
        """Have sweeps try these faults as well, which are those of a refund that settles later."""
        state = self._gateway.state
        for mode in modes:
            check_choice("a way for a refund to settle", mode, list(STATUSES))
        state.swept = tuple(dict.fromkeys((*state.swept, *modes)))

    @contextmanager
    def serve(self) -> Iterator[str]:
        """The same account on a loopback port, for a worker in another process or language. Yields the URL."""
        from pytest_loopgrid.runtime.http import server

        with server.serve(self._answer_on_socket, _MAX_BODY) as url:
            yield url

    @contextmanager
    def intercepting(self) -> Iterator[None]:
        with sdk.intercepted(self._takes, self.answer), routed(self):
            yield

    @contextmanager
    def branch(self, branch: Branch) -> Iterator[None]:
        trunk = self._gateway.state
        self._gateway.state = trunk.copy()
        try:
            yield
        finally:
            self._gateway.state = trunk

    def may_answer(self, method: str, host: str, path: str) -> bool:
        return host == API_HOST and self._gateway.state.binding is not None

    def answer(self, request: Request) -> Response | NoReply:
        __tracebackhide__ = True
        asked = f"{request.method} {request.path}"
        if not self._gateway.state.binding:
            refuse(f"the app called Stripe ({asked}), and was refused. Stand in for it with sandbox.stripe()")
        if os.getpid() != self._process:  # a fork's copy of the account would hide the refund from the audit
            refuse(f"a child process called Stripe ({asked}), and was refused. Give it the URL of provider.serve()")
        return self._gateway.answer(request)

    def _takes(self, host: str) -> bool:
        is_open_here = self._gateway.state.binding is not None and os.getpid() == self._process
        return is_open_here or host == API_HOST

    def _answer_on_socket(self, request: Request) -> Response | NoReply:
        """Here an SDK's retries look like any request, so a connection that drops stays down for the usual two."""
        key, doomed = request.headers.get("idempotency-key", request.target), self._gateway.state.doomed
        if doomed[key]:
            doomed[key] -= 1
            return NoReply()
        reply = self._gateway.answer(request)
        if isinstance(reply, NoReply) and "x-stripe-client-user-agent" in request.headers:
            doomed[key] = _DEFAULT_RETRIES
        return reply
