"""Money that came back."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Reversal:
    """The paid effect with this receipt failed afterwards, so its money is back."""

    receipt: str
