"""Ids and time that follow from a seed, so that the same calls give the same bytes."""

from datetime import UTC, datetime, timedelta
from hashlib import sha256

_EPOCH = datetime(2026, 1, 1, 9, tzinfo=UTC)
_TICK = timedelta(milliseconds=1)


class Ids:
    """Random-looking ids. Each prefix counts on its own, so drawing one kind never shifts another."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._drawn: dict[str, int] = {}

    def new(self, prefix: str, digits: int, salt: str = "") -> str:
        """`prefix` and up to 64 hex digits."""
        count = self._drawn[prefix] = self._drawn.get(prefix, 0) + 1
        return prefix + sha256(f"{self._seed}/{prefix}/{count}/{salt}".encode()).hexdigest()[:digits]

    def copy(self) -> "Ids":
        twin = Ids(self._seed)
        twin._drawn = self._drawn.copy()
        return twin


class Clock:
    """UTC time that moves only when something is recorded, or when told to. `copy.copy` forks it."""

    def __init__(self, seed: int) -> None:
        self.now = _EPOCH + timedelta(seconds=seed % 86_400, microseconds=1)

    def tick(self) -> datetime:
        self.now += _TICK
        return self.now
