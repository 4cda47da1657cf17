"""What each route does to the account."""

import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from pytest_loopgrid.standins.stripe import objects
from pytest_loopgrid.standins.stripe.account import Account
from pytest_loopgrid.standins.stripe.messages import ApiError, Form, Json, NotSupported, no_such

Endpoint = Callable[..., Json]
"""A function of the account, the form, and the parts of the path."""

_REASONS = "duplicate", "fraudulent", "requested_by_customer"
_PAGING = "limit", "starting_after", "ending_before", "created"
_METADATA_CLAUSE = re.compile(r"""metadata\[(['"])([^'"]+)\1\]:(['"])([^'"]*)\3""")


def check_refund(form: Form) -> None:
    """Stripe checks a request's form before it runs it, and keeps no such error under an idempotency key."""
    for name in form.values.keys() & {"customer", "origin"}:
        raise NotSupported(f"A refund with `{name}`")
    unmodelled = "instructions_email", "refund_application_fee", "reverse_transfer"
    form.accept("charge", "payment_intent", "amount", "currency", "reason", "metadata", *unmodelled)
    form.integer("amount")
    form.metadata({})
    if form.text("reason") not in (None, *_REASONS):
        raise ApiError(f"Invalid reason: must be one of {', '.join(_REASONS)}", param="reason")
    if not any([form.text("charge"), form.text("payment_intent")]):
        raise ApiError("One of the following params should be provided for this request: payment_intent or charge.")


def create_refund(account: Account, form: Form, *statuses: str) -> Json:
    payment = account.payment(form.text("charge"), form.text("payment_intent"))
    if (form.text("currency") or payment.currency).lower() != payment.currency:
        raise ApiError(f"A refund is in the currency of its charge, {payment.currency}.", param="currency")
    amount = form.integer("amount") or account.left(payment)
    return objects.refund(account.create(payment, amount, form.text("reason"), form.metadata({}), *statuses))


def update_refund(account: Account, form: Form, id: str) -> Json:
    form.accept("metadata")
    refund = account.refund(id)
    return objects.refund(account.update(replace(refund, metadata=form.metadata(refund.metadata))))


def cancel_refund(account: Account, form: Form, id: str) -> Json:
    form.accept()
    return objects.refund(account.cancel(account.refund(id)))


def get_refund(account: Account, form: Form, id: str) -> Json:
    form.accept()
    return objects.refund(account.refund(id))


def get_charge(account: Account, form: Form, id: str) -> Json:
    form.accept()
    return objects.charge(account.payment(id, None), account.refunded[id])


def get_payment_intent(account: Account, form: Form, id: str) -> Json:
    form.accept("client_secret")
    return objects.intent(account.payment(None, id))


def get_event(account: Account, form: Form, id: str) -> Json:
    form.accept()
    if not (event := next((each for each in account.events if each.id == id), None)):
        raise no_such("event", id)
    return objects.event(event)


def list_refunds(account: Account, form: Form, charge: str | None = None) -> Json:
    url = f"/v1/charges/{charge}/refunds" if charge else "/v1/refunds"
    form.accept(*_PAGING, "charge", "payment_intent")
    charge, intent = charge or form.text("charge"), form.text("payment_intent")
    if charge or intent:
        return _page(url, objects.refunds_of(account, account.payment(charge, intent).charge), form)
    return _page(url, map(objects.refund, reversed(account.refunds.values())), form)


def list_payments(account: Account, form: Form, kind: str) -> Json:
    filters = ["customer", "payment_intent"] if kind == "charges" else ["customer"]
    form.accept(*_PAGING, *filters)
    wanted = {name: form.text(name) for name in filters if name in form.values}
    return _page(f"/v1/{kind}", (each for each in _payments(account, kind) if wanted.items() <= each.items()), form)


def search_payments(account: Account, form: Form, kind: str) -> Json:
    form.accept("query", "limit", "page")
    query = form.text("query") or ""
    clauses = [_METADATA_CLAUSE.fullmatch(clause.strip()) for clause in query.split(" AND ")]
    if not all(clauses):
        raise NotSupported(f"The search {query!r}, which is not by metadata alone,")
    wanted = {(clause[2], clause[4]) for clause in clauses if clause}
    found = (each for each in _payments(account, kind) if wanted <= each["metadata"].items())
    paging = {"starting_after" if name == "page" else name: value for name, value in form.values.items()}
    page = _page(f"/v1/{kind}/search", found, Form(paging))
    return page | {"object": "search_result", "next_page": page["data"][-1]["id"] if page["has_more"] else None}


_ROUTES: dict[str, Endpoint] = {
    "POST /v1/refunds": create_refund,
    "POST /v1/refunds/([^/]+)": update_refund,
    "POST /v1/refunds/([^/]+)/cancel": cancel_refund,
    "GET /v1/refunds": list_refunds,
    "GET /v1/refunds/([^/]+)": get_refund,
    "GET /v1/(charges|payment_intents)": list_payments,
    "GET /v1/(charges|payment_intents)/search": search_payments,
    "GET /v1/charges/([^/]+)": get_charge,
    "GET /v1/charges/([^/]+)/refunds": list_refunds,
    "GET /v1/payment_intents/([^/]+)": get_payment_intent,
    "GET /v1/events/([^/]+)": get_event,
}


def find(method: str, path: str) -> tuple[Endpoint, tuple[str, ...]]:
    for route, endpoint in _ROUTES.items():
        if found := re.fullmatch(route, f"{method} {path}"):
            return endpoint, found.groups()
    raise NotSupported(f"{method} {path}")


def _payments(account: Account, kind: str) -> Iterable[Json]:
    for payment in reversed(account.payments.values()):
        yield (
            objects.charge(payment, account.refunded[payment.charge]) if kind == "charges" else objects.intent(payment)
        )


def _page(url: str, newest_first: Iterable[Json], form: Form) -> Json:
    items, limit = list(newest_first), min(form.integer("limit") or 10, 100)
    ids = [item["id"] for item in items]
    for name in "starting_after", "ending_before":
        if (cursor := form.text(name)) and cursor not in ids:
            raise no_such("object", cursor, name)
    if after := form.text("starting_after"):
        items = items[ids.index(after) + 1 :]
    elif before := form.text("ending_before"):
        items = items[: ids.index(before)]
    created = form.values.get("created", {})
    bounds = Form(dict(created) if isinstance(created, dict) else {"eq": created})
    tests = {"eq": operator.eq, "gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
    bounds.accept(*tests)
    for name in bounds.values.keys() & tests.keys():
        items = [item for item in items if tests[name](item["created"], bounds.integer(name, minimum=0) or 0)]
    return objects.listing(url, items[-limit:] if "ending_before" in form.values else items[:limit], len(items) > limit)
