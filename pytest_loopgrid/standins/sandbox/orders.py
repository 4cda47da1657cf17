"""Paid orders, their made-up customers, and what is left to refund on each."""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING

from pytest_loopgrid.standins.sandbox.failures import RefusedError
from pytest_loopgrid.timeline.calls import as_number, show

if TYPE_CHECKING:
    from faker import Faker


@dataclass(frozen=True)
class Customer:
    name: str
    email: str
    phone: str
    address: str
    pan: str | None = None
    aadhaar: str | None = None
    """Customers in the locale en_IN have both, and their phone is a mobile."""


@dataclass(frozen=True)
class Order:
    id: str
    total: Decimal
    customer: Customer


@dataclass
class OrderBook:
    seed: int
    remaining: dict[str, Decimal] = field(default_factory=dict)

    def place(self, total: object, order_id: str | None, locale: str) -> Order:
        number = len(self.remaining) + 1
        order_id = f"ord_{number:04}" if order_id is None else order_id
        if (amount := _money(total)) is None:
            raise ValueError(f"an order's total is a positive amount in whole cents, not {show(total)}")
        if order_id in self.remaining:
            raise ValueError(f"there already is an order {order_id!r}")
        self.remaining[order_id] = amount
        return Order(order_id, amount, _customer(f"{self.seed}:{number}", locale))

    def refund(self, order_id: object, amount: object) -> None:
        if not isinstance(order_id, str) or order_id not in self.remaining:
            raise RefusedError(f"there is no order {order_id!r}")
        if (money := _money(amount)) is None:
            raise RefusedError(f"a refund is a positive amount in whole cents, not {show(amount)}")
        if money > self.remaining[order_id]:
            raise RefusedError(f"{money} exceeds the {self.remaining[order_id]} left on order {order_id!r}")
        self.remaining[order_id] -= money

    def copy(self) -> "OrderBook":
        return replace(self, remaining=self.remaining.copy())


def _money(value: object) -> Decimal | None:
    number = as_number(value)
    return number if number is not None and number > 0 and 100 % number.as_integer_ratio()[1] == 0 else None


def _customer(seed: str, locale: str) -> Customer:
    with _faker_lock:
        fake = _faker(locale)
        fake.seed_instance(seed)
        customer = Customer(fake.name(), fake.safe_email(), fake.phone_number(), fake.address().replace("\n", ", "))
        if fake.locales != ["en_IN"]:
            return customer
        from pytest_loopgrid.standins.witness.tokens import valid_aadhaar

        mobile = fake.numerify(f"+91 {fake.random_int(6, 9)}#### #####")
        return replace(customer, phone=mobile, pan=fake.pan(), aadhaar=valid_aadhaar(fake.aadhaar_id()))


_faker_lock = Lock()


@cache
def _faker(locale: str) -> "Faker":
    from faker import Faker

    return Faker(locale, use_weighting=False)
