"""An approved review lets the same request through once, unless the app has already acted on it."""

from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple


class Approvable(NamedTuple):
    tool: str
    stakes: Decimal | None
    agent: str
    client_ref: str


class _Approval(NamedTuple):
    evaluation: str
    request: Approvable
    redeemed: bool = False


class Approvals:
    def __init__(self) -> None:
        self._unspent: dict[tuple[str, Decimal | None], tuple[_Approval, ...]] = {}

    def copy(self) -> "Approvals":
        twin = Approvals()
        twin._unspent = self._unspent.copy()
        return twin

    def grant(self, evaluation: str, request: Approvable) -> None:
        key = request.tool, request.stakes
        self._unspent[key] = *self._unspent.get(key, ()), _Approval(evaluation, request)

    def redeem(self, request: Approvable) -> str | None:
        """The id of the approved evaluation that lets this request through, if there is one."""
        key = request.tool, request.stakes
        unspent = self._unspent.get(key, ())
        for place, approval in enumerate(unspent):
            if approval.request == request and not approval.redeemed:
                # A redeemed approval goes first in line, since the next payment is likely to be its own.
                self._unspent[key] = approval._replace(redeemed=True), *unspent[:place], *unspent[place + 1 :]
                return approval.evaluation
        return None

    def spend(self, tool: str, amounts: Iterable[Decimal | None]) -> None:
        """A tool has paid, with these numbers among its arguments."""
        for key in ((tool, stakes) for stakes in amounts):
            if unspent := self._unspent.get(key):
                self._unspent[key] = unspent[1:]
                return
