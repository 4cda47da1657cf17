"""The payment system's stand-in: a ledger of effects, orders with customers, and refund tools."""

from pytest_loopgrid.standins.sandbox.failures import PaymentError, RefusedError
from pytest_loopgrid.standins.sandbox.orders import Customer, Order
from pytest_loopgrid.standins.sandbox.sandbox import Sandbox

__all__ = ["Customer", "Order", "PaymentError", "RefusedError", "Sandbox"]
