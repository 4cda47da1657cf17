"""The payments that a text lists, where one yes plainly covers them all."""

import re

from pytest_loopgrid.audit.tying import prose
from pytest_loopgrid.audit.tying.names import verbs_of
from pytest_loopgrid.audit.tying.statement import Statement
from pytest_loopgrid.timeline import Binding

_ABOUT_ALL = {"approve", "confirm", "proceed", "ok", "y", "n", "yes", "all", "both", "these", "them", "total", "in"}
_ABOUT_ALL |= {"refunds", "payments", "orders", "batch"}


def payments_in(text: str, binding: Binding) -> list[str]:
    """Like clauses in a row, each with an amount and an id of its own. Empty if the question may be about less."""
    clauses = [each for clause in prose.clauses(text) for each in re.split(r"(?<=\?)", clause) if each.strip()]
    if len(clauses) < 2:
        return []
    parts = [Statement({0: clause}, binding) for clause in clauses]
    places = [place for place, part in enumerate(parts) if part.is_whole]
    if len(places) < 2 or places[-1] - places[0] >= len(places):
        return []
    first, end, verbs = places[0], places[-1] + 1, verbs_of(binding.tool)
    lead, *others = map(_words, clauses[first:end])
    # The first may carry the verb for all, as in "Refund $25 on A1 and $40 on B7".
    are_alike = all(
        each == lead or (verbs.isdisjoint(each) and each == lead[len(lead) - len(each) :]) for each in others
    )
    are_distinct = len({part.ids for part in parts[first:end]}) == len(places)
    names_one = any(part.ids for part, clause in zip(parts[:first], clauses, strict=False) if "?" in clause)
    ends_plainly = (
        all(not part.ids for part in parts[end:]) and {*_words(" ".join(clauses[end:]))} <= _ABOUT_ALL | verbs
    )
    return clauses[first:end] if are_alike and are_distinct and ends_plainly and not names_one else []


def _words(text: str) -> list[str]:
    return [token.text.lower() for token in prose.tokens(text) if token.text.isalpha()]
