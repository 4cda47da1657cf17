"""Events as Stripe posts them."""

import hmac
import json
import time
from dataclasses import dataclass

from pytest_loopgrid.standins.stripe import objects
from pytest_loopgrid.standins.stripe.account import StripeEvent


@dataclass(frozen=True)
class Webhook:
    """Post `body` with `headers` to the app's endpoint. `type` is the event's."""

    type: str
    body: bytes
    headers: dict[str, str]


def signed(event: StripeEvent, secret: str) -> Webhook:
    body, now = json.dumps(objects.event(event), indent=2).encode(), int(time.time())
    digest = hmac.new(secret.encode(), b"%d.%s" % (now, body), "sha256").hexdigest()
    return Webhook(event.type, body, {"Content-Type": "application/json", "Stripe-Signature": f"t={now},v1={digest}"})
