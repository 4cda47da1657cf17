"""How many minor units make a major one in each currency, as Stripe counts them."""

from decimal import Decimal

_NO_DECIMALS = (
    *("bif", "clp", "djf", "gnf", "jpy", "kmf", "krw", "mga"),
    *("pyg", "rwf", "vnd", "vuv", "xaf", "xof", "xpf"),
)
_THREE_DECIMALS = "bhd", "jod", "kwd", "omr", "tnd"
_SCALES = dict.fromkeys(_NO_DECIMALS, 1) | dict.fromkeys(_THREE_DECIMALS, 1000)
_STEPS = dict.fromkeys(("isk", "ugx"), 100) | dict.fromkeys(_THREE_DECIMALS, 10)


def scale(currency: str) -> int:
    return _SCALES.get(currency, 100)


def step(currency: str) -> int:
    """Every amount in minor units is a multiple of this."""
    return _STEPS.get(currency, 1)


def major(amount: Decimal | int, currency: str) -> Decimal:
    return Decimal(amount) / scale(currency)


def shown(amount: int, currency: str) -> str:
    number = f"{major(amount, currency):,.{len(str(scale(currency))) - 1}f}"
    return f"${number}" if currency == "usd" else f"{number} {currency.upper()}"
