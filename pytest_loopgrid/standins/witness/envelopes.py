"""What an agent may do on its own."""

import re
from dataclasses import dataclass
from decimal import Decimal
from hashlib import sha256
from time import monotonic
from typing import Literal, NamedTuple

Outcome = Literal["auto", "async_review", "sync_review", "block"]

_AGENT_ID = re.compile(r"agt_[0-9a-f]{20}")


def agent_id(agent: str) -> str:
    """The id for a name or an id. It follows from the name alone, so one that an app kept from another test holds."""
    return agent if _AGENT_ID.fullmatch(agent) else "agt_" + sha256(agent.encode()).hexdigest()[:20]


class Ruling(NamedTuple):
    outcome: Outcome
    rule: str


@dataclass(frozen=True)
class Envelope:
    auto_up_to: Decimal | None
    block_above: Decimal | None
    otherwise: Outcome
    tool: str
    version: int

    def rule_on(self, stakes: Decimal | None) -> Ruling:
        if self.auto_up_to is None and self.block_above is None:
            return Ruling(self.otherwise, "otherwise")
        if stakes is None or stakes < 0:  # or leaving them out would slip under the limits
            return Ruling("block" if self.otherwise == "block" else "sync_review", "no stakes")
        if self.block_above is not None and stakes > self.block_above:
            return Ruling("block", "block_above")
        if self.auto_up_to is not None and stakes <= self.auto_up_to:
            return Ruling("auto", "auto_up_to")
        return Ruling(self.otherwise, "otherwise")


class KillSwitch:
    def __init__(self, *, safe_mode: bool, drill: bool) -> None:
        self.response: Literal["halt", "safe_mode"] = "safe_mode" if safe_mode else "halt"
        self.drill = drill
        self.since = monotonic()

    def tighten(self, ruling: Ruling) -> Ruling:
        """Safe mode parks what the envelope would allow, and never loosens a block."""
        drill = " (drill)" * self.drill
        if self.response == "halt":
            return Ruling("block", f"kill switch{drill}")
        return ruling if ruling.outcome == "block" else Ruling("sync_review", f"safe mode{drill}")
