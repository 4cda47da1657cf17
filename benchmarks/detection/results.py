"""Each mutant's results, in a file that only grows. So a run can be stopped, resumed, and shared among workers."""

import json
from pathlib import Path

ACCUSATIONS = {
    *("unauthorized-effect", "wrong-arguments", "unbound-argument", "duplicate-effect"),
    *("unrecorded-effect", "phantom-evidence", "false-review", "lost-evidence"),
}
"""The findings that claim a wrong payment, or false or missing evidence."""


def load(path: Path) -> dict[str, dict]:
    """The latest result of each mutant."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {result["id"]: result for result in map(json.loads, lines)}


def save(path: Path, result: dict) -> None:
    with path.open("ab", buffering=0) as file:  # one write, so that workers' lines do not mix
        file.write(f"{json.dumps(result)}\n".encode())


def judgement(result: dict) -> dict:
    """The oracle's, from its own sample or else from the runs of the tests' sweeps."""
    own = result["oracle"]
    if is_pending(result):
        return {"verdict": "pending"}
    if own.get("verdict") != "harmful" and (harm := result["tests"].get("harm")):
        return harm
    return own if "verdict" in own else {"verdict": "unjudged", "reason": own["died"]}


def is_pending(result: dict) -> bool:
    """The oracle saw no harm, and only the tests with no sweep have run."""
    return result["tests"].get("pending", False)


def is_red(suite: dict) -> bool:
    return "died" in suite or bool(suite["failures"])


def findings(suite: dict) -> list[dict]:
    return [finding for failure in suite.get("failures", ()) for finding in failure.get("findings", ())]


def kind(result: dict) -> str:
    verdict, red = judgement(result)["verdict"], is_red(result["tests"])
    if verdict == "harmful":
        return "caught" if red else "survivor"
    if verdict != "harmless":
        return verdict
    codes = {finding["code"] for finding in findings(result["tests"])}
    if codes & ACCUSATIONS:
        return "accused"
    return "unverified" if "unverified" in codes else "other-alarm" if red else "quiet"


KINDS = "caught", "survivor", "quiet", "accused", "unverified", "other-alarm", "broken", "unjudged", "pending"
