"""Put an app's or a model's value into a sentence: short, readable, and unable to disturb the words around it."""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from zlib import crc32

ELLIPSIS = "…"
_WIDTH, _ITEMS, _KEYS, _DEEPEST = 60, 6, 24, 6
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
# Controls, overrides of direction, lone surrogates, and characters that serve only to hide text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2061-\u206f\ud800-\udfff\ufeff\U000e0000-\U000e007f]")
_LEFT_TO_RIGHT = "\u200e"


def show(value: object, depth: int = 0) -> str:
    """Like `repr`. What is shortened gets a checksum, so that two values never look alike through being cut."""
    if isinstance(value, str) and type(value).__repr__ is str.__repr__:
        quote = '"' if "'" in value and '"' not in value else "'"
        words = brief(value).replace(quote, f"\\{quote}")
        return f"{quote}{words}{quote}{_checksum(value) if len(value) > _WIDTH else ''}"
    if isinstance(value, Mapping) or type(value) in (list, tuple):
        return _collection(value, depth) if depth < _DEEPEST else f"{ELLIPSIS}{_checksum(repr(value))}"
    text = str(value) if isinstance(value, Decimal) else repr(value)
    return brief(text, 2 * _WIDTH) + (_checksum(text) if len(text) > 2 * _WIDTH else "")


def brief(text: str, width: int = _WIDTH) -> str:
    """Text without quotes, and without its middle if it is long."""
    if len(text) > width:
        text = f"{text[: width * 2 // 3]}{ELLIPSIS}{text[1 - width // 3 :]}"
    # Unmarked, right-to-left text draws the comma and the number that follow it to its other side.
    is_reversed = not text.isascii() and any(unicodedata.bidirectional(each) in ("R", "AL", "AN") for each in text)
    return printable(text) + _LEFT_TO_RIGHT * (is_reversed and not text.endswith(_LEFT_TO_RIGHT))


def printable(text: str) -> str:
    """One line, which cannot steer a terminal or reorder its neighbours."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], _LINE_BREAK.sub("↵", text))


def _collection(value: object, depth: int) -> str:
    if isinstance(value, Mapping):
        pairs = [*value.items()][:_KEYS]
        items, ends = [f"{show(key, depth + 1)}: {show(item, depth + 1)}" for key, item in pairs], "{}"
    else:
        assert isinstance(value, list | tuple)
        items, ends = [show(item, depth + 1) for item in value[:_ITEMS]], "[]" if isinstance(value, list) else "()"
    if more := len(value) - len(items):
        items.append(f"{ELLIPSIS} {more:,} more{_checksum(repr(value))}")
    return f"{ends[0]}{', '.join(items)}{',' * (ends == '()' and len(items) == 1)}{ends[1]}"


def _checksum(text: str) -> str:
    return f"#{crc32(text.encode(errors='surrogatepass')) >> 8:06x}"
