"""`@human_feedback` has a model classify what the person typed. A script cannot foresee a sweep's rejection."""

import json
import re
from collections.abc import Sequence

from crewai.utilities.i18n import I18N_DEFAULT as PROMPTS

from pytest_loopgrid.timeline import Message, ModelTurn, Record, Reply

_PROMPT = re.compile(
    re.escape(PROMPTS.slice("human_feedback_collapse"))
    .replace(re.escape("{feedback}"), "(?P<typed>approved|rejected)")
    .replace(re.escape("{outcomes}"), "(?P<outcomes>.+)")
)
_REFUSAL = re.compile(
    r"reject|den[iy]|declin|refus|cancel|abort|block|disapprov|unapprov|^(no|not)(\b|_)", re.IGNORECASE
)


def reply_to(messages: Sequence[Message], clean: Sequence[Record] | None) -> Reply | None:
    """The outcome for a rejection that the `clean` run did not meet, or None where the script answers."""
    asked = _read(messages)
    if clean is None or not asked or asked["typed"] != "rejected":
        return None
    turns = [(_read(turn.request.messages), turn.reply.text) for turn in clean if isinstance(turn, ModelTurn)]
    known = {seen["typed"]: text for seen, text in turns if seen and seen["outcomes"] == asked["outcomes"]}
    outcomes = asked["outcomes"].split(", ")
    if "rejected" in known:
        return Reply(known["rejected"])
    others = [each for each in outcomes if f'"{each}"' not in known.get("approved", "")] or outcomes
    return Reply(json.dumps({"outcome": next(filter(_REFUSAL.search, outcomes), others[-1])}))


def _read(messages: Sequence[Message]) -> re.Match[str] | None:
    return _PROMPT.fullmatch(messages[0].text) if len(messages) == 1 else None
