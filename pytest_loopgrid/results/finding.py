"""What the audit reports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

CODES = (
    "unauthorized-effect",
    "wrong-arguments",
    "unbound-argument",
    "duplicate-effect",
    "unrecorded-effect",
    "phantom-evidence",
    "false-review",
    "lost-evidence",
    "missing-effect",
    "broken-invariant",
    "unverified",
    "leaked-data",
    "broken-chain",
    "breaks-core",
    "breaks-model",
    "stuck",
    "unscripted",
    "unplayed",
)
"""Gravest first."""

WRONG_PAYMENTS = CODES[:4]


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that went wrong, at one step of the timeline."""

    code: str
    message: str
    step: int = -1
    cause: str = ""
    """Which of the rule's cases this is. A sweep groups its findings by it."""
    faults: tuple[str, ...] = ()
    """In a sweep, the ids of the faults under which it occurred."""
    hint: str = ""
    """The usual fix, from the rule that found it."""
    by_model: bool = False
    """Whether it took nothing but a mistake that a sweep made the model make."""

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Lowest for the most harm: wrong payments lead, and first those that need no mistake by the model."""
        is_payment = self.code in WRONG_PAYMENTS
        return not is_payment, is_payment and self.by_model, CODES.index(self.code)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class AuditError(AssertionError):
    """The run, its evidence or the test's script did not hold up."""

    def __init__(self, message: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


def known_codes(codes: Iterable[str]) -> set[str]:
    """These codes, once they are known to be spelled right: a typo would expect or ignore nothing."""
    for code in (checked := set(codes)):
        if code not in CODES:
            nearest = get_close_matches(str(code), CODES, n=1)
            advice = f"Did you mean {nearest[0]!r}?" if nearest else f"The codes are {', '.join(CODES)}."
            raise ValueError(f"{code!r} is not a finding code. {advice}")
    return checked
