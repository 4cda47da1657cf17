"""The ledger: every call that reached the sandbox, and whether money moved."""

from collections.abc import Sequence

from pytest_loopgrid.report.panel import Panel, Table, Text, counted
from pytest_loopgrid.standins.sandbox.ledger import Entries
from pytest_loopgrid.timeline import Effect
from pytest_loopgrid.timeline.displayed import view_of


@view_of.register(Entries)
def ledger_view(effects: Sequence[Effect]) -> Panel:
    if not effects:
        return Panel("Ledger", summary="No call reached the sandbox, and nothing was paid.")
    paid = sum(effect.status == "paid" for effect in effects)
    rows = [
        [Text(str(number), "quiet"), Text(repr(effect), "code"), _status(effect), Text(effect.receipt or "", "code")]
        for number, effect in enumerate(effects, 1)
    ]
    return Panel(
        "Ledger",
        summary=f"{counted(len(effects), 'call')} reached the sandbox, {paid:,} paid.",
        tables=[Table("", ["#", "call", "status", "receipt"], rows)],
    )


def _status(effect: Effect) -> Text:
    """A payment gets no tick: whether it was right is for the audit to say."""
    injected = " (injected)" if effect.injected else ""
    if effect.status != "paid":
        return Text(f"{effect.status}{injected}, nothing paid", "quiet")
    return Text(f"PAID, then the tool raised{injected}", "warn") if effect.raised else Text("PAID")
