"""Put tokens in place of PANs, Aadhaar numbers and Indian mobile numbers.

Ten digits may as well be an amount or an order, so a number's label counts too: the words just before it, or the key
that holds it.
"""

import re
from hashlib import sha256
from typing import Any

from pytest_loopgrid.timeline.calls import tool_key

_GAP = r"[ \u00a0\u202f\u2010-\u2015-]"
# A response preview holds JSON as text, where the letter of an escaped line break may come right before a value.
_START = r"(?:(?<![^\W_])|(?<=\\[nrt]))"
_END = r"(?![^\W_])"
_PAN = rf"[a-z]{{5}}{_GAP}?\d{{4}}{_GAP}?[a-z]"
_COUNTRY = rf"(?:\(\+91\)|\+ ?91|0091){_GAP}{{0,3}}(?:\(?0\)?{_GAP}?)?"
_DIALLED = rf"{_COUNTRY}\(?\d(?:\)?{_GAP}?\d){{9}}"
_TWELVE = rf"\d{{4}}{_GAP}?\d{{4}}{_GAP}?\d{{4}}"
_GROUPINGS = (5, 5), (3, 3, 4), (4, 3, 3), (4, 6), (2, 4, 4)
_TEN = "|".join(f"{_GAP}?".join(rf"\d{{{size}}}" for size in sizes) for sizes in _GROUPINGS)
_IDENTIFIER = re.compile(
    rf"(?P<uuid>{_START}[\da-f]{{8}}(?:-[\da-f]{{4}}){{3}}-[\da-f]{{12}}){_END}"  # a part may be all digits
    rf"|(?P<dialled>(?:(?=[+(])|{_START}){_DIALLED}){_END}"
    rf"|{_START}(?P<pan>{_PAN}){_END}"
    rf"|{_START}(?<!\d\.)(?P<digits>{_TWELVE}|(?:(?:91|0){_GAP}?)?(?:{_TEN})){_END}(?!\.\d)",
    re.IGNORECASE,
)
_FOURTH_GROUP_BEFORE = re.compile(rf"(?<!\w)\d{{4}}{_GAP}$")
_FOURTH_GROUP_AFTER = re.compile(rf"{_GAP}\d{{4}}(?!\w)")
_CURRENCY_AFTER = re.compile(r" ?(/-|(rupees|paise|inr)\b(?! ?\d))", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[;!?\n]|\\n|(?<=[a-z]{5})\. ", re.IGNORECASE)  # "Rs. " and "no. " end none

_VERHOEFF = 1, 5, 7, 6, 2, 8, 3, 0, 9, 4
_HOLDER_TYPES = "ABCFGHJLPT"
_SPECIMEN_PAN = "ABCDE1234F"  # Forms print it as their example, and so test data holds it. No holder has the type D.
_LABELS = {
    "pan": "PAN",
    **dict.fromkeys(["aadhaar", "aadhar", "adhaar", "uid"], "AADHAAR"),
    **dict.fromkeys(["mobile", "mob", "phone", "telephone", "tel", "contact", "whatsapp", "msisdn"], "MOBILE"),
    **dict.fromkeys(["order", "ord", "invoice", "inv", "transaction", "txn", "timestamp"], "other"),
    **dict.fromkeys(["amount", "stakes", "total", "price", "limit", "balance", "rs", "inr", "paise"], "other"),
    **dict.fromkeys(["principal", "salary", "income", "rupees"], "other"),
}
_FILLERS = {"id", "no", "num", "number", "card", "ref", "is", "of", "s"}
_REACH = 40


def tokenised(value: Any, salt: str, key: str = "") -> Any:
    """A copy of a JSON value. Equal identifiers get equal tokens under one salt, however they are spelled."""
    if isinstance(value, dict):
        return {tokenised(name, salt): tokenised(item, salt, name) for name, item in value.items()}
    if isinstance(value, list):
        return [tokenised(item, salt, key) for item in value]
    if isinstance(value, str):
        return _IDENTIFIER.sub(lambda found: _replacement(found, salt, key), value)
    if isinstance(value, int | float) and 10**9 <= value < 10**12 and value == int(value):
        # A JSON number is a quantity, unless its key or an Aadhaar's check digit says otherwise.
        label, digits = _label(key), str(int(value))
        if (label or _is_aadhaar(digits)) and (token := tokenised(digits, salt, key)) != digits:
            return token
    return value


def _replacement(found: re.Match[str], salt: str, key: str) -> str:
    if found["uuid"]:
        return found[0]
    before = found.string[max(0, found.start() - _REACH) : found.start()]
    label = _label(_SENTENCE_END.split(before)[-1]) or (_label(key) if found[0] == found.string.strip() else None)
    value = "".join(str(int(each)) if each.isdecimal() else each.upper() for each in found[0] if each.isalnum())
    if found["pan"]:
        kind = "PAN" if label == "PAN" or _is_pan(found, value) else None
    else:
        kind = "MOBILE" if found["dialled"] else _kind_of_number(found, value, label, before)
    if not kind:
        return found[0]
    value = value[-10:] if kind == "MOBILE" else value
    return f"<{kind}:{sha256(f'{salt}/{kind}/{value}'.encode()).hexdigest()[:16]}>"


def _is_pan(found: re.Match[str], value: str) -> bool:
    text, after = found[0], found.string[found.end() : found.end() + 2]
    is_prose = text[-2:] in (" a", " I") and not text.isupper() and after[:1] == " " and after[1:].isalpha()
    return (value[3] in _HOLDER_TYPES or value == _SPECIMEN_PAN) and not is_prose


def _kind_of_number(found: re.Match[str], digits: str, label: str | None, before: str) -> str | None:
    if label == "other" or _CURRENCY_AFTER.match(found.string, found.end()):
        return None
    if len(digits) == 12 and (label == "AADHAAR" or not (label == "MOBILE" and digits.startswith("91"))):
        if label == "AADHAAR" or _is_aadhaar(digits):
            return "AADHAAR"
        if digits[0] not in "01" and [len(group) for group in re.split(_GAP, found[0])] == [4, 4, 4]:
            is_longer = _FOURTH_GROUP_BEFORE.search(before) or _FOURTH_GROUP_AFTER.match(found.string, found.end())
            return None if is_longer else "AADHAAR"
    prefix, first = digits[:-10], digits[-10]
    # With the trunk prefix 0, a landline cannot be told from a mobile.
    is_mobile = label == "MOBILE" or first in "6789" or (prefix == "0" and first != "0")
    return "MOBILE" if prefix in ("", "0", "91") and is_mobile else None


def valid_aadhaar(aadhaar: str) -> str:
    """Older releases of Faker may start with a 1, as no Aadhaar number does, and compute the last digit wrongly."""
    body = max(aadhaar[0], "2") + aadhaar[1:-1]
    return next(each for last in range(10) if _is_aadhaar(each := f"{body}{last}"))


def _is_aadhaar(digits: str) -> bool:
    if len(digits) != 12 or digits[0] in "01":
        return False
    product = 0  # Verhoeff's check: permute each digit by its place, and multiply them as symmetries of a pentagon.
    for place, digit in enumerate(map(int, reversed(digits))):
        for _ in range(place % 8):
            digit = _VERHOEFF[digit]
        product = (product + (digit if product < 5 else -digit)) % 5 + 5 * ((product < 5) != (digit < 5))
    return product == 0


def _label(text: str) -> str | None:
    """What the last telling word says of the value that follows: `order no.`, `"mobile_number": "`, a rupee sign."""
    words = tool_key(re.sub(r"\\[nrt]", " ", text).replace("\u20b9", " inr ")).split("_")
    return _LABELS.get(next((word for word in reversed(words) if word not in _FILLERS), ""))
