"""Read Sakshi's verdicts as decisions, and the tool calls that it witnessed as execution evidence."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Reversible
from itertools import chain
from operator import attrgetter

from pytest_loopgrid.actions import Call, tool_key
from pytest_loopgrid.audit import reviews
from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.decisions import NOT_APPROVED, REJECTED
from pytest_loopgrid.audit.facts import Attempt, Bar, Decision, Execution, Reviewed
from pytest_loopgrid.timeline import Review
from pytest_loopgrid.witness.events import Evaluated, Switched, Witnessed

_BARS = {
    "auto": None,
    "async_review": None,
    "sync_review": NOT_APPROVED._replace(words="although Sakshi had parked it for review"),
    "block": Bar("blocked", "although Sakshi blocked it"),
    None: Bar("no-verdict", "although enforce() got no verdict"),
}
_HALTED = Bar("halted", "although the kill switch had halted the agent")


class VerdictCase(Case):
    """The same timeline, with each `enforce` as a decision that proposes its action, and its stakes as the money."""

    def _decisions(self, reviewed: list[Reviewed]) -> list[Decision]:
        found: dict[object, Decision] = {}
        agents: dict[Decision, str] = {}
        for step, verdict in self.all(Evaluated):
            if tool_key(verdict.tool) in self.bindings and verdict.id not in found:
                bar = _BARS.get(verdict.outcome, _unknown(verdict))
                decision = Decision(step, self._proposal(verdict), "verdict", verdict.id, standing=[(-1, bar)])
                found[verdict.id or step], agents[decision] = decision, verdict.agent
        self._tie_reviews(reviewed, found)
        for decision, agent in agents.items():
            self._apply_kill_switch(decision, agent)
        return list(found.values())

    def _proposal(self, verdict: Evaluated) -> Call:
        reference = {} if verdict.client_ref is None else {"client_ref": verdict.client_ref}
        return Call(verdict.tool, {self.bindings[tool_key(verdict.tool)].money: verdict.stakes, **reference})

    def _tie_reviews(self, reviewed: list[Reviewed], found: dict[object, Decision]) -> None:
        by_run: dict[int | None, list[Decision]] = defaultdict(list)
        for each in found.values():
            by_run[self.owners[each.opened]].append(each)
        coming = deque(each for each in found.values() if each.standing[0][1] == _BARS["sync_review"])
        parked: dict[Decision, None] = {}  # as an ordered set
        for step, review in reviewed:
            while coming and coming[0].opened < step:
                parked[coming.popleft()] = None
            if review.arguments.keys() & {"evaluation_id", "handoff_id"}:
                decision = found.get(str(review.arguments.get("evaluation_id")))
            else:
                decision = _subject(review, parked, by_run[self.owners[step]])
            if decision:
                if review.answer is not None:
                    parked.pop(decision, None)
                decision.reviews.append(Reviewed(step, review))
                if review.answer is not None and decision.standing[0][1] in (None, _BARS["sync_review"]):
                    decision.standing.append((step, None if review.answer else REJECTED))

    def _apply_kill_switch(self, decision: Decision, agent: str) -> None:
        """A halt also suspends leave that was given before it."""
        moves = [(step, each.position == "halt") for step, each in self.all(Switched) if each.agent == agent]
        if not moves or moves[-1] < (decision.opened, False):
            return
        standing = []
        for step in sorted({step for step, _ in [*decision.standing, *moves]}):
            halted = next((halted for since, halted in reversed(moves) if since <= step), False)
            standing.append((step, decision.bar_at(step + 1) or (_HALTED if halted else None)))
        decision.standing = standing


def tie_witnessed(case: Case) -> None:
    """Give each payment a tool call that was witnessed in a session around it.

    Sakshi writes "ok" for a call that was parked, blocked or answered from the cache, so a step claims nothing.
    """
    sessions = sorted(case.all(Witnessed), key=lambda each: (each[1].fate != "stored", each[0]))
    for status in "paid", "replayed":
        waiting: dict[str, list[Attempt]] = defaultdict(list)
        for attempt in case.attempts:
            if attempt.effect.status == status:
                waiting[attempt.tool].append(attempt)
        for step, session in sessions:
            whole = Decision(session.opened, Call(""), "verdict")
            for tool in map(tool_key, session.tools):
                place = bisect_left(waiting[tool], session.opened, key=attrgetter("step"))
                if place < len(waiting[tool]) and waiting[tool][place].step < step:
                    attempt = waiting[tool].pop(place)
                    attempt.execution = Execution(step, whole, tool, "unknown", {}, session.fate == "stored", attempt)


def _unknown(verdict: Evaluated) -> Bar:
    return Bar("other-verdict", f"under Sakshi's outcome {verdict.outcome!r}, which authorizes nothing")


def _subject(review: Review, parked: Reversible[Decision], in_run: list[Decision]) -> Decision | None:
    """The verdict that a review was about, where the app asked the reviewer itself rather than through the queue."""

    def shows_stakes(decision: Decision) -> bool:
        stakes = next(iter(decision.proposal.arguments.values()))
        return reviews.mentions(review, stakes) or stakes in review.arguments.values()

    candidates = chain(reversed(parked), in_run if len(in_run) == 1 else ())
    return next(filter(shows_stakes, candidates), None) or next(reversed(parked), None)
