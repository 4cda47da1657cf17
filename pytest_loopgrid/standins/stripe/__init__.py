"""Stripe's refunds API, under its real SDK."""

from pytest_loopgrid.standins.stripe.account import Payment
from pytest_loopgrid.standins.stripe.provider import Stripe
from pytest_loopgrid.standins.stripe.webhooks import Webhook

__all__ = ["Payment", "Stripe", "Webhook"]
