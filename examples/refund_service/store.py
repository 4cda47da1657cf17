"""The books: orders, and at most one refund for each ticket."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, payment_intent TEXT NOT NULL, email TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS refunds (
    ticket TEXT PRIMARY KEY,
    order_id TEXT NOT NULL,
    cents INTEGER NOT NULL,
    status TEXT NOT NULL,
    reviewer TEXT,
    decision TEXT
);
"""


@dataclass(frozen=True)
class Refund:
    """`status` goes from waiting to approved or rejected, then to submitted, and then to refunded or failed."""

    ticket: str
    order: str
    cents: int
    status: str
    reviewer: str | None
    decision: str | None
    payment_intent: str
    email: str

    @property
    def action(self) -> dict[str, object]:
        return {"tool": "refund", "order": self.order, "amount": self.cents / 100}


class Store:
    """Each change is one statement, so that two requests at once cannot both make it."""

    def __init__(self, path: Path | str) -> None:
        self._path = path
        with closing(sqlite3.connect(path)) as database:
            database.executescript(SCHEMA)

    def add_order(self, id: str, payment_intent: str, email: str) -> None:
        self._execute("INSERT INTO orders VALUES (?, ?, ?)", id, payment_intent, email)

    def has_order(self, id: str) -> bool:
        return bool(self._execute("SELECT 1 FROM orders WHERE id = ?", id))

    def propose(self, ticket: str, order: str, cents: int, status: str) -> None:
        """A ticket's first proposal stands."""
        self._execute("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?, ?, NULL, NULL)", ticket, order, cents, status)

    def review(self, ticket: str, status: str, reviewer: str) -> None:
        """So does its first review."""
        change = "UPDATE refunds SET status = ?, reviewer = ? WHERE ticket = ? AND status = 'waiting'"
        self._execute(change, status, reviewer, ticket)

    def set_decision(self, ticket: str, decision: str) -> None:
        self._execute("UPDATE refunds SET decision = ? WHERE ticket = ?", decision, ticket)

    def move(self, ticket: str, to: str, *, only_from: tuple[str, ...]) -> bool:
        """Whether this call made the change."""
        change = f"UPDATE refunds SET status = ? WHERE ticket = ? AND status IN ({', '.join('?' * len(only_from))})"
        return bool(self._execute(f"{change} RETURNING 1", to, ticket, *only_from))

    def refund(self, ticket: str) -> Refund | None:
        query = "SELECT refunds.*, payment_intent, email FROM refunds JOIN orders ON order_id = id WHERE ticket = ?"
        return next((Refund(*row) for row in self._execute(query, ticket)), None)

    def cents(self, status: str) -> int:
        """The sum of the refunds with this status."""
        return self._execute("SELECT coalesce(sum(cents), 0) FROM refunds WHERE status = ?", status)[0][0]

    def clear_refunds(self) -> None:
        self._execute("DELETE FROM refunds")

    def _execute(self, statement: str, *values: object) -> list[tuple]:
        with closing(sqlite3.connect(self._path)) as database, database:
            return database.execute(statement, values).fetchall()
