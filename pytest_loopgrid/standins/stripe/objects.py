"""The account's contents as Stripe's API shows them."""

from collections.abc import Iterable

from pytest_loopgrid.standins.stripe.account import Account, Payment, Refund, StripeEvent
from pytest_loopgrid.standins.stripe.messages import API_VERSION, ApiError, Json, NotSupported


def refund(refund: Refund) -> Json:
    payment = refund.payment
    reasons = {
        "failed": {"failure_reason": "declined"},
        "canceled": {"failure_reason": "merchant_request"},
        "pending": {"pending_reason": "processing"},
    }
    return {
        "id": refund.id,
        "object": "refund",
        "amount": refund.amount,
        "balance_transaction": _related("txn", refund.id),
        "charge": payment.charge,
        "created": refund.created,
        "currency": payment.currency,
        "customer": None,
        "customer_account": None,
        "destination_details": {"type": "card", "card": {"type": "refund", "reference_status": "pending"}},
        "metadata": dict(refund.metadata),
        "payment_intent": payment.payment_intent,
        "payment_method": _related("pm", payment.charge),
        "reason": refund.reason,
        "receipt_number": None,
        "source_transfer_reversal": None,
        "status": refund.status,
        "transfer_reversal": None,
        **reasons.get(refund.status, {}),
    }


def charge(payment: Payment, refunded: int) -> Json:
    has_failed = payment.status == "failed"
    return {
        "id": payment.charge,
        "object": "charge",
        **_shared(payment),
        "amount_captured": _captured(payment),
        "amount_refunded": refunded,
        "balance_transaction": _related("txn", payment.charge) if _captured(payment) else None,
        "billing_details": dict.fromkeys(("address", "email", "name", "phone")),
        "captured": bool(_captured(payment)),
        "disputed": payment.status == "disputed",
        "failure_code": "card_declined" if has_failed else None,
        "paid": not has_failed,
        "payment_intent": payment.payment_intent,
        "refunded": refunded == payment.amount,
        "status": "failed" if has_failed else "succeeded",
    }


def intent(payment: Payment) -> Json:
    statuses = {"uncaptured": "requires_capture", "failed": "requires_payment_method"}
    return {
        "id": payment.payment_intent,
        "object": "payment_intent",
        **_shared(payment),
        "amount_capturable": payment.amount if payment.status == "uncaptured" else 0,
        "amount_received": _captured(payment),
        "latest_charge": payment.charge,
        "status": statuses.get(payment.status, "succeeded"),
    }


def event(event: StripeEvent) -> Json:
    is_charges = event.type == "charge.refunded"
    return {
        "id": event.id,
        "object": "event",
        "api_version": API_VERSION,
        "created": event.created,
        "data": {"object": charge(event.refund.payment, event.refunded) if is_charges else refund(event.refund)},
        "livemode": False,
        "pending_webhooks": 1,
        "request": {"id": None, "idempotency_key": None},
        "type": event.type,
    }


def listing(url: str, data: list[Json], has_more: bool = False) -> Json:
    return {"object": "list", "data": data, "has_more": has_more, "url": url}


def refunds_of(account: Account, charge: str) -> list[Json]:
    return [refund(each) for each in reversed(account.refunds.values()) if each.payment.charge == charge]


def expanded(account: Account, shown: Json, paths: Iterable[str]) -> Json:
    for path in paths:
        _expand(account, shown, *path.split("."))
    return shown


def _expand(account: Account, shown: Json, name: str, *rest: str) -> None:
    value = shown.get(name)
    if name == "refunds" and shown["object"] == "charge":
        shown.setdefault(name, listing(f"/v1/charges/{shown['id']}/refunds", refunds_of(account, shown["id"])))
    elif name not in shown:
        raise ApiError(f"This property cannot be expanded ({name}).", param="expand")
    elif isinstance(value, str):
        if name in ("charge", "latest_charge"):
            shown[name] = charge(account.charges[value], account.refunded[value])
        elif name == "payment_intent":
            shown[name] = intent(account.payments[value])
        else:
            raise NotSupported(f"Expanding {name}")
    for inner in shown[name] if isinstance(shown[name], list) else [shown[name]]:
        if rest and isinstance(inner, dict) and "object" in inner:
            _expand(account, inner, *rest)


def _shared(payment: Payment) -> Json:
    return {
        "amount": payment.amount,
        "created": payment.created,
        "currency": payment.currency,
        "customer": None,
        "description": None,
        "livemode": False,
        "metadata": dict(payment.metadata),
        "payment_method": _related("pm", payment.charge),
        "receipt_email": None,
    }


def _captured(payment: Payment) -> int:
    return payment.amount if payment.status in ("succeeded", "disputed") else 0


def _related(prefix: str, id: str) -> str:
    return f"{prefix}_{id.partition('_')[2]}"
