"""What stands between the wire and the endpoints: faults, idempotency keys, and the record of each refund."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import RLock

from pytest_loopgrid.runtime import clock
from pytest_loopgrid.runtime.http import NoReply, Request, Response
from pytest_loopgrid.standins import Context
from pytest_loopgrid.standins.stripe import endpoints, objects
from pytest_loopgrid.standins.stripe.account import Account, StripeEvent
from pytest_loopgrid.standins.stripe.endpoints import Endpoint
from pytest_loopgrid.standins.stripe.messages import ApiError, Form, Json, NotSupported, response
from pytest_loopgrid.timeline import Alarm, Binding, Effect, EffectStatus, Raised, currencies
from pytest_loopgrid.timeline.calls import as_number, tool_key
from pytest_loopgrid.timeline.reversals import Reversal

WIRE_FAULTS = "before", "after", "500-before", "500-after", "429"
STATUSES = {
    "declined": ("failed",),
    "pending": ("pending", "succeeded"),
    "pending-fails": ("pending", "failed"),
    "fails-later": ("succeeded", "failed"),
    "requires-action": ("requires_action",),
}
"""For each fault of the refund itself, the status that comes back and the one that it takes later."""

_KEY_LIFETIME = 24 * 3600
_SERVER_ERROR = ApiError("An unknown error occurred.", 500, type="api_error")
_RATE_LIMIT = ApiError("Too many requests hit the API too quickly.", 429, code="rate_limit")


@dataclass(frozen=True)
class _Answer:
    status: int
    body: Json
    refund: Json | None = None
    """The refund that the request made, which the body may not tell of."""
    replayed: bool = False

    @classmethod
    def of(cls, error: ApiError, refund: Json | None = None) -> "_Answer":
        return cls(error.status, error.body, refund)


@dataclass(frozen=True)
class _Kept:
    asked: tuple[str, Form]
    answer: _Answer
    at: float


@dataclass
class State:
    """All that a run can change, and how its refunds are read. With no binding, the test has not asked for Stripe."""

    account: Account
    binding: Binding | None = None
    allowed: Callable[[Effect], bool | None] = lambda effect: None
    swept: tuple[str, ...] = (*WIRE_FAULTS, "declined", "slow")
    keys: dict[tuple[str, str], _Kept] = field(default_factory=dict)
    doomed: Counter[str] = field(default_factory=Counter)
    """By key, how many retries on the socket will get no reply."""
    delivered: dict[tuple[int, int], int] = field(default_factory=dict)
    """How many of the account's events have gone out as webhooks, by run and delivery."""

    def copy(self) -> "State":
        account, keys, doomed = self.account.copy(), self.keys.copy(), self.doomed.copy()
        return replace(self, account=account, keys=keys, doomed=doomed, delivered=self.delivered.copy())


class Gateway:
    def __init__(self, context: Context) -> None:
        self._timeline, self._injector = context.timeline, context.injector
        self.state = State(Account(context.seed))
        self.lock = RLock()

    def answer(self, request: Request) -> Response | NoReply:
        try:
            endpoint, parts = endpoints.find(request.method, request.path)
        except NotSupported as error:
            return self._response(self._refusal(error))
        if endpoint is endpoints.create_refund:
            return self._refund(request)
        with self._injector.at("stripe", endpoint.__name__, ["before"]) as fault, self.lock:
            if fault:
                self._timeline.add(Raised(ConnectionError(f"no reply to {request.method} {request.path}"), True))
                return NoReply()
            answer = self._run(request, endpoint, parts)
            if endpoint in (endpoints.get_refund, endpoints.list_refunds):
                self._settle()  # so that a loop which polls comes to an end
            return self._response(answer)

    def take_events(self) -> list[StripeEvent]:
        """The undelivered events. Each delivery of a run gets them for itself, as an earlier one may have died."""
        with self.lock:
            self._settle()
            state, run = self.state, max(self._timeline.log.runs, default=-1)
            earlier = max((count for (start, _), count in state.delivered.items() if start != run), default=0)
            events = state.account.events[state.delivered.get(taker := (run, self._injector.delivery), earlier) :]
            state.delivered[taker] = len(state.account.events)
            return events

    def _settle(self) -> None:
        account = self.state.account
        undone = [each.id for each in account.refunds.values() if (each.status, each.later) == STATUSES["fails-later"]]
        account.settle()
        for id in undone:
            self._timeline.add(Reversal(id))

    def _refund(self, request: Request) -> Response | NoReply:
        binding = self.state.binding
        assert binding
        choices = ("after", "429") if self._kept(request) else self.state.swept
        with self._injector.at("stripe", tool_key(binding.tool), choices) as fault, self.lock:
            kind = fault.kind if fault else ""
            effect = self._asked(binding, request)
            if kind in ("before", "429"):
                answer = _Answer.of(_RATE_LIMIT if kind == "429" else _SERVER_ERROR)
            else:
                answer = self._run(request, endpoints.create_refund, STATUSES.get(kind, ("succeeded",)), kind)
            is_lost = kind in ("before", "after")
            refund = answer.refund or {}
            effect = replace(
                effect,
                status=self._status(answer),
                receipt=refund.get("id"),
                result=refund or (None if is_lost else answer.body["error"]["message"]),
                raised=is_lost or answer.status != 200,
                injected=bool(fault) or answer.status == 500,
            )
            if not refund and effect.arguments["amount"] == 0 and (whole := self._whole_refund(request, effect)):
                effect = replace(whole, status="replayed", raised=True, injected=effect.injected)
            self._timeline.add(replace(effect, allowed=self.state.allowed(effect)))
            if fault:
                clock.tick()
            return NoReply() if is_lost else self._response(answer)

    def _whole_refund(self, request: Request, effect: Effect) -> Effect | None:
        """A repeated request for all of a payment can never pay again, just as under an idempotency key."""
        earlier = [
            each for each in self.state.account.refunds.values() if each.payment.charge == effect.implied["charge"]
        ]
        if "amount" in Form.of(request).values or len(earlier) != 1:
            return None
        paid = (each for each in self._timeline.records if isinstance(each, Effect))
        return next((each for each in paid if each.receipt == earlier[0].id), None)

    def _run(self, request: Request, endpoint: Endpoint, parts: tuple[str, ...], fault: str = "") -> _Answer:
        """Once an endpoint starts to run, Stripe keeps its answer under the key, be it an error or not."""
        form = Form.of(request)
        try:
            if (key := _key(request)) and len(key[1]) > 255:
                raise ApiError("An idempotency key has at most 255 characters.")
            if kept := self._kept(request):
                if kept.asked != (request.path, form):
                    message = "Keys for idempotent requests can only be used with the same parameters as at first."
                    raise ApiError(message, type="idempotency_error")
                return replace(kept.answer, replayed=True)
            if endpoint is endpoints.create_refund:
                endpoints.check_refund(form)
        except ApiError as error:
            return self._refusal(error)
        if fault == "500-before":
            answer = _Answer.of(_SERVER_ERROR)
        else:
            answer = self._execute(endpoint, form, parts)
            answer = _Answer.of(_SERVER_ERROR, answer.refund) if fault == "500-after" else answer
        if key:
            self.state.keys[key] = _Kept((request.path, form), answer, time.time())
        return answer

    def _execute(self, endpoint: Endpoint, form: Form, parts: tuple[str, ...]) -> _Answer:
        try:
            paths = form.mapping("expand").values()
            # A bad path shows only once there is an object to expand, and must then leave no refund behind.
            account = self.state.account.copy() if paths else self.state.account
            shown = endpoint(account, form, *parts)
            body = objects.expanded(account, dict(shown), paths)
        except ApiError as error:
            return self._refusal(error)
        self.state.account = account
        return _Answer(200, body, shown if endpoint is endpoints.create_refund else None)

    def _kept(self, request: Request) -> _Kept | None:
        kept = self.state.keys.get(key) if (key := _key(request)) else None
        return kept if kept and time.time() - kept.at < _KEY_LIFETIME else None

    def _refusal(self, error: ApiError) -> _Answer:
        if isinstance(error, NotSupported):  # the app may swallow it, and go on as it would not in production
            self._timeline.add(Alarm("unscripted", f"{error}. Stand in for that call with sandbox.replace(...)"))
        return _Answer.of(error)

    def _asked(self, binding: Binding, request: Request) -> Effect:
        """The request in the test's terms, as far as it can be read."""
        account, fields = self.state.account, dict(Form.of(request).values)
        charge, intent = fields.get("charge"), fields.get("payment_intent")
        payment = account.charges.get(str(charge)) or account.payments.get(str(intent))
        currency = payment.currency if payment else "usd"
        sent: object = fields.pop("amount", None)
        if sent is None and payment:
            kept = self._kept(request)
            sent = kept.answer.refund["amount"] if kept and kept.answer.refund else account.left(payment)
        if (amount := as_number(sent)) is not None and binding.unit != "cents":
            amount = currencies.major(amount, currency)
        key = request.headers.get("idempotency-key")
        known = {"charge": payment.charge, "payment_intent": payment.payment_intent} if payment else {}
        implied = {"charge": None, "payment_intent": None, "reason": None, "metadata": {}, **fields, **known}
        return Effect(
            binding.tool,
            {"order": payment.order if payment else charge or intent, "amount": sent if amount is None else amount},
            idempotency_key=key,
            implied=implied | {"currency": currency, "idempotency_key": key},
        )

    def _status(self, answer: _Answer) -> EffectStatus:
        if not answer.refund:
            return "failed" if answer.status in (429, 500) else "refused"
        later = self.state.account.refunds[answer.refund["id"]]
        if answer.refund["status"] != "succeeded" and "failed" in (later.status, later.later):
            return "declined"
        return "replayed" if answer.replayed else "paid"

    def _response(self, answer: _Answer) -> Response:
        headers = {"idempotent-replayed": "true"} if answer.replayed else {}
        if answer.status == 500:  # a retry would get the same answer
            headers["stripe-should-retry"] = "false"
        return response(answer.status, answer.body, headers)


def _key(request: Request) -> tuple[str, str] | None:
    key = request.headers.get("idempotency-key") if request.method == "POST" else None
    return (request.headers.get("stripe-account", ""), key) if key else None
