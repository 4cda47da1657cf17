"""Read Sakshi's verdicts as decisions, and the tool calls that it witnessed as execution evidence."""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Hashable, Reversible
from dataclasses import replace
from itertools import chain, combinations_with_replacement
from operator import attrgetter, itemgetter
from statistics import mode
from typing import Any

from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import Decision, Execution, Objection, PaymentAttempt, Reviewed
from pytest_loopgrid.audit.readers import reviews
from pytest_loopgrid.audit.readers.decisions import REJECTED
from pytest_loopgrid.audit.tying.value import key_of
from pytest_loopgrid.timeline import ModelTurn, Review
from pytest_loopgrid.timeline.calls import Call, as_number, tool_key
from pytest_loopgrid.timeline.values import flattened
from pytest_loopgrid.timeline.witness import Enveloped, Evaluated, Switched, Witnessed

_ONLY_APPROVED = "A parked action may run only once a person has approved it."
_PARKED = Objection("not-approved", "although Sakshi had parked it for review", _ONLY_APPROVED)
_BARS = {
    "auto": None,
    "async_review": None,
    "sync_review": _PARKED,
    "block": Objection(
        "blocked",
        "although Sakshi blocked it",
        "Sakshi only answers. Call enforce() inside the tool, and stop unless the verdict is `allowed`.",
    ),
    None: Objection(
        "no-verdict",
        "although enforce() got no verdict",
        "When enforce() raises, the tool must not run. Call it inside the tool.",
    ),
}
_HALTED = Objection(
    "halted",
    "although the kill switch had halted the agent",
    "Call enforce() again just before acting on an earlier verdict or approval.",
)
_LONGEST_REF = 200


class VerdictCase(Case):
    """The same timeline, with each `enforce` as a decision that proposes its action, and its stakes as the money."""

    def _decisions(self) -> list[Decision]:
        verdicts = self._verdicts()
        tools = {each.tool for _, each in verdicts}
        readers = {tool: _Parameters(self, tool, [each for _, each in verdicts if each.tool == tool]) for tool in tools}
        found: dict[object, Decision] = {}
        agents: dict[Decision, str] = {}
        allowed: dict[Hashable, list[Decision]] = defaultdict(list)
        for step, verdict in verdicts:
            if verdict.id in found:  # it redeems an approval, which is one decision already
                continue
            objection = _BARS.get(verdict.outcome, _unknown(verdict))
            decision = Decision(step, "verdict", verdict.id, standing=[(-1, objection)])
            decision.proposing([readers[verdict.tool].proposal(verdict)])
            found[verdict.id or step], agents[decision] = decision, verdict.agent
            request = verdict.agent, verdict.tool, as_number(verdict.stakes), repr(verdict.client_ref)
            if not objection:
                allowed[request].append(decision)
            elif verdict.outcome in ("sync_review", "block"):  # the latest word overrules an unused authorization
                for earlier in allowed.pop(request, ()):
                    earlier.standing.append((step, objection))
        self._tie_reviews(self.reviews, found)
        for decision, agent in agents.items():
            decision.standing.sort(key=itemgetter(0))
            self._apply_kill_switch(decision, agent)
        return list(found.values())

    def _verdicts(self) -> list[tuple[int, Evaluated]]:
        """The verdicts on sandbox tools, each with its tool's key.

        Where just one action is no tool, and just one tool that ran is no action, they are two names for one thing.
        """
        actions = gated_actions(self)
        offered = {tool_key(tool) for _, turn in self.all(ModelTurn) for tool in turn.request.tools}
        strays, ungated = actions - offered - self.bindings.keys(), {each.tool for each in self.attempts} - actions
        renamed = {strays.pop(): ungated.pop()} if len(strays) == len(ungated) == 1 else {}
        verdicts = []
        for step, verdict in self.all(Evaluated):
            action = tool_key(verdict.tool)
            tool = action if verdict.stakes is None else renamed.get(action, action)
            if tool in self.bindings:
                verdicts.append((step, replace(verdict, tool=tool)))
        return verdicts

    def _tie_reviews(self, reviewed: list[Reviewed], found: dict[object, Decision]) -> None:
        by_run: dict[int | None, list[Decision]] = defaultdict(list)
        for each in found.values():
            by_run[self.owners[each.opened]].append(each)
        coming = deque(each for each in found.values() if each.standing[0][1] == _PARKED)
        parked: dict[Decision, None] = {}  # as an ordered set
        for step, review, actions in reviewed:
            while coming and coming[0].opened < step:
                parked[coming.popleft()] = None
            if review.arguments.keys() & {"evaluation_id", "handoff_id"}:
                decision = found.get(str(review.arguments.get("evaluation_id")))
                actions = []  # a queue item's `kind` or `action` is not the tool's
            else:
                decision = _subject(review, parked, by_run[self.owners[step]])
            if decision:
                decision.reviews.append(Reviewed(step, review, actions))
            if decision and review.answer is not None:
                parked.pop(decision, None)
                if decision.standing[0][1] in (None, _PARKED):
                    decision.standing.append((step, None if review.answer else REJECTED))

    def _apply_kill_switch(self, decision: Decision, agent: str) -> None:
        """A halt also suspends an authorization that was given before it."""
        moves = [(step, each.position == "halt") for step, each in self.all(Switched) if each.agent == agent]
        if not moves or moves[-1] < (decision.opened, False):
            return
        standing = []
        for step in sorted({step for step, _ in [*decision.standing, *moves]}):
            halted = next((halted for since, halted in reversed(moves) if since <= step), False)
            standing.append((step, decision.objection_at(step + 1) or (_HALTED if halted else None)))
        decision.standing = standing


class _Parameters:
    """Which of a tool's parameters its verdicts speak of. Sakshi is told no names, so the values must show it."""

    def __init__(self, case: Case, tool: str, verdicts: list[Evaluated]) -> None:
        self._tool = tool
        attempts = [each for each in case.attempts if each.tool == tool]
        asked = [call for _, turn in case.all(ModelTurn) for call in turn.reply.calls if tool_key(call.tool) == tool]
        ran_with = [pair for each in attempts for pair in _arguments(each).items()]
        stakes = {as_number(each.stakes) for each in verdicts} - {None}
        named = [str(value.path[-1]) for each in attempts for value in each.statement.money]
        staked = [name for name, value in ran_with if as_number(value) in stakes]
        self._money = mode(named or staked or [case.bindings[tool].money])

        texts: dict[str, set[str]] = defaultdict(set)
        for name, value in chain(ran_with, *(call.arguments.items() for call in asked)):
            if isinstance(value, str) and name != self._money:
                texts[name].add(value)
        refs = {each.client_ref for each in verdicts if isinstance(each.client_ref, str)}
        self._ref = next((name for name in dict(ran_with) if not refs.isdisjoint(texts[name])), None)
        self._ids = texts[self._ref] if self._ref else set()

    def proposal(self, verdict: Evaluated) -> Call:
        """The stakes come first."""
        arguments = {self._money: verdict.stakes}
        if self._ref and isinstance(verdict.client_ref, str):
            arguments[self._ref] = self._id_in(verdict.client_ref)
        elif verdict.client_ref is not None:
            arguments["trace"] = verdict.client_ref  # approved, but as no argument of the tool
        return Call(self._tool, arguments)

    def _id_in(self, ref: str) -> str:
        """A retry may add to the id, as in `A1/2`."""
        if ref in self._ids:
            return ref
        words = re.finditer(r"[^\W_]+", ref[:_LONGEST_REF])
        parts = (ref[first.start() : last.end()] for first, last in combinations_with_replacement(words, 2))
        return max(filter(self._ids.__contains__, parts), key=len, default=ref)


def gated_actions(case: Case) -> set[str]:
    """The key of each action that the app enforced, or that the test gave an envelope."""
    enforced = {tool_key(each.tool) for _, each in case.all(Evaluated)}
    return enforced | {tool_key(each.tool) for _, each in case.all(Enveloped)}


def tie_witnessed(case: Case) -> None:
    """Give each payment a tool call that was witnessed in a session around it.

    Sakshi writes "ok" for a call that was parked, blocked or answered from the cache, so a step claims nothing.
    """
    sessions = sorted(case.all(Witnessed), key=lambda each: (each[1].fate != "stored", each[0]))
    for status in "paid", "replayed":
        waiting: dict[str, list[PaymentAttempt]] = defaultdict(list)
        for attempt in case.attempts:
            if attempt.effect.status == status:
                waiting[attempt.tool].append(attempt)
        for step, session in sessions:
            whole = Decision(session.opened, "verdict")
            for tool in map(tool_key, session.tools):
                place = bisect_left(waiting[tool], session.opened, key=attrgetter("step"))
                if place < len(waiting[tool]) and waiting[tool][place].step < step:
                    attempt = waiting[tool].pop(place)
                    attempt.execution = Execution(step, whole, tool, "unknown", {}, session.fate == "stored", attempt)


def _unknown(verdict: Evaluated) -> Objection:
    hint = "enforce() does not raise on an outcome that it does not know: check `.allowed`."
    return Objection("other-verdict", f"under Sakshi's outcome {verdict.outcome!r}, which authorizes nothing", hint)


def _arguments(attempt: PaymentAttempt) -> dict[str, Any]:
    return flattened({**attempt.effect.implied, **attempt.effect.arguments})


def stakes_of(decision: Decision) -> object:
    return next(iter(decision.grants[0].call.arguments.values()))


def _subject(review: Review, parked: Reversible[Decision], in_run: list[Decision]) -> Decision | None:
    """The verdict that a review was about, where the app asked the reviewer itself rather than through the queue."""

    def shows_stakes(decision: Decision) -> bool:
        return key_of(stakes_of(decision)) in reviews.words_of(review)

    candidates = chain(reversed(parked), in_run if len(in_run) == 1 else ())
    return next(filter(shows_stakes, candidates), None) or next(reversed(parked), None)
