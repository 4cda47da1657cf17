"""The amounts and identifiers in a sentence."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from pytest_loopgrid.timeline.money import Unit

_CODES = "usd|eur|gbp|inr|jpy|cad|aud|nzd|chf|sek|nok|dkk|pln|brl|mxn|sgd|hkd|cny|zar|aed|kwd|krw"
_CURRENCIES = {"€": "eur", "£": "gbp", "₹": "inr", "euro": "eur", "euros": "eur", "dollar": "$", "dollars": "$"}
_CURRENCIES |= {f"{code[:2]}$": code for code in ("usd", "cad", "aud", "nzd", "hkd", "sgd", "mxn")}
_CURRENCIES |= {"c$": "cad", "a$": "aud", "s$": "sgd", "r$": "brl"}
_SIGNS = "|".join(rf"\b{re.escape(sign)}" for sign in _CURRENCIES if len(sign) > 1 and sign.endswith("$"))
_WITH_DECIMAL_COMMA = r"\d{1,3}(?:\.\d{3})+,\d\d(?!\d)|\d+,\d\d(?= ?(?:€|eur))"
_DIGITS = rf"{_WITH_DECIMAL_COMMA}|\d{{1,3}}(?:,\d\d)*(?:,\d{{3}})+(?:\.\d+)?|\d+(?:\.\d+)?"
_NUMBER = (
    rf"(?P<minus>(?<![\w)])-)?(?P<before>{_SIGNS}|[$€£₹¥]|\b(?:{_CODES}))? ?(?<![\d.])(?P<digits>{_DIGITS})"
    rf"(?: ?(?P<after>[€£](?! ?\d)|(?:{_CODES}|dollars?|euros?|cents?)\b))?(?!\w|[-./@:]\w)"
)
_TOKEN = re.compile(rf"(?!\s){_NUMBER}|(?P<word>\w+(?:[-.@+:]\w+)*)", re.IGNORECASE)
_WHOLE = re.compile(_NUMBER, re.IGNORECASE)
_FILLER = {"a", "an", "the", "is", "decimal", "no", "number", "id"}
_SHARE = re.compile(r" ?(?:%|per ?cent|pct\b)", re.IGNORECASE)
_LIMIT = re.compile(r" (?:\w+-\w+ )?(?:limit|threshold)\b", re.IGNORECASE)
_TABLE = re.compile(r"^(?=.*\|)(?=.*\w)[^\d\n]+(?:\n(?:.*\|.*|[-+=]+))+", re.MULTILINE)
_CLAUSES = re.compile(r"[\n;]|, | and ")


class Token(NamedTuple):
    text: str
    after: tuple[str, ...] = ()
    """The word before it, and the one before that if they make one label."""
    number: Decimal | None = None
    unit: Unit | None = None
    currency: str | None = None
    is_share: bool = False


def tokens(text: str) -> Iterator[Token]:
    before: tuple[str, ...] = ()
    text = _labelled(text)
    for match in _TOKEN.finditer(text):
        if not (word := match["word"]):
            before = ("limit",) if _LIMIT.match(text, match.end()) else before  # as in "the $100 limit"
            yield _number(match, before)._replace(is_share=bool(_SHARE.match(text, match.end())))
            before = ()
        elif ":" in word and not word[0].isdigit():  # as in "order:A1"
            yield from tokens(word.replace(":", " "))
        elif word.lower() not in _FILLER:
            yield Token(word, before)
            is_joined = text[match.start() - 1] == " " and text[match.start() - 2 : match.start() - 1].isalnum()
            before = (*before[-1:], word) if is_joined else (word,)


def amount(text: str) -> Token | None:
    """The text's number, if it is just an amount such as "$1,025.00" or "25 USD"."""
    return _number(match, ()) if (match := _WHOLE.fullmatch(text.strip())) else None


def clauses(text: str) -> list[str]:
    return _CLAUSES.split(_labelled(text))


def mentions(text: str, words: str) -> bool:
    return words in text and bool(re.search(rf"(?<!\w)(?<!\w[-.@]){re.escape(words)}(?!\w|[-.@]\w)", text))


def _labelled(text: str) -> str:
    """With each cell of a table after its column's heading."""
    return _TABLE.sub(_rows, text) if "|" in text else text


def _rows(table: re.Match[str]) -> str:
    headings, *rows = (line.strip("| ").split("|") for line in table[0].split("\n") if re.search(r"\w", line))
    if not rows or any(len(row) != len(headings) for row in rows):
        return table[0]
    if len(headings) == 2 and not any(re.search(r"\d", row[0]) for row in rows):
        return table[0]  # each row has its own label
    return "\n".join("|".join(map("{}: {}".format, headings, row)) for row in rows)


def _number(match: re.Match[str], before: tuple[str, ...]) -> Token:
    digits = match["digits"]
    digits = digits.replace(".", "").replace(",", ".") if digits[-3:-2] == "," else digits.replace(",", "")
    number = Decimal((match["minus"] or "") + digits)
    mark = (match["after"] or match["before"] or "").lower()
    if mark.startswith("cent"):
        return Token(match[0], before, number, "cents")
    return Token(match[0], before, number, "dollars" if mark else None, _CURRENCIES.get(mark, mark) or None)
