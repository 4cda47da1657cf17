"""What a name says of its value. Values do the tying; names only keep unlike things from pairing off."""

from functools import lru_cache
from typing import NamedTuple

from pytest_loopgrid.timeline.calls import tool_key


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_ID = _set("id ids no num number code ref uuid")
_FROM = _set("from source src sender payer debit debtor origin")
_TO = _set("to destination dest dst target recipient receiver payee beneficiary creditor")
_PARTY = _FROM | _TO | _set("account acct iban wallet address card customer client user member who whom owner holder")
_PARTY |= _set("vendor merchant supplier seller buyer employee person party email handle order invoice payment charge")
_PARTY |= _set("booking reservation subscription transaction txn sku")
_DESCRIBING = _set("reason note notes memo comment description summary message text title label narrative tag tags")
_DESCRIBING |= _set("metadata meta ticket case reference key nonce trace correlation")
_TECHNICAL = _set("timeout retries retry attempt attempts try tries version confidence score priority seconds ms")
_TECHNICAL |= _set("timestamp ts at sha256 digest idempotency")
_VERBS = _set("refund pay send transfer credit amount approve")
SHARE = _set("percent percentage pct")
MONEY_LIKE = _set("value sum money refund payout payment pay paid credit cash net gross due requested approved")
PRICE_LIKE = _set("amount amt total price cost fee cents usd dollars")
CONTEXT = _set("order payment original charge invoice previous prior history limit authority context policy balance")
CONTEXT |= _set("total fee tax max maximum threshold remaining of over above")


class Name(NamedTuple):
    words: frozenset[str]
    """Of the last key, and of the one before it if the last is only `id` or `value`."""
    outer: frozenset[str]
    """Of the other keys on the way to it."""
    stem: frozenset[str]
    """The same for `order`, `orders`, `orderId` and `order.id`."""
    direction: int
    """-1 for where money comes from, 1 for where it goes."""
    is_id: bool
    is_party: bool
    describes: bool
    is_technical: bool


@lru_cache(maxsize=4096)
def name_of(keys: tuple[str, ...]) -> Name:
    parts = [words_in(key) for key in keys] or [frozenset()]
    words = parts.pop()
    if parts and words <= _ID | {"value", "name"}:
        words |= parts.pop()
    outer = frozenset[str]().union(*parts)
    stem = frozenset(word.removesuffix("s") for word in words - _ID - {"value"}) or words
    direction = bool((words | outer) & _TO) - bool((words | outer) & _FROM)
    is_party = not _PARTY.isdisjoint(words | stem) and words.isdisjoint({"type", "status", "kind", "method"})
    describes = not _DESCRIBING.isdisjoint(outer) or (not is_party and not _DESCRIBING.isdisjoint(words))
    return Name(words, outer, stem, direction, bool(words & _ID), is_party, describes, bool(words & _TECHNICAL))


@lru_cache(maxsize=256)
def verbs_of(tool: str) -> frozenset[str]:
    """The words after which a text gives the amount that this tool is to pay."""
    return _VERBS | words_in(tool) - CONTEXT


@lru_cache(maxsize=4096)
def words_in(name: str) -> frozenset[str]:
    return frozenset(tool_key(name).split("_")) - {""}
