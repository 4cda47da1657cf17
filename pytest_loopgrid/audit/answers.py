"""A "no" to a request stands, whoever else said "yes" and however often the app opens it afresh."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable

from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import Action, PaymentAttempt, Reviewed, fingerprint
from pytest_loopgrid.audit.readers.reviews import words_of
from pytest_loopgrid.timeline import ModelTurn, Redelivered


class Answers:
    """What the reviewer said of each payment, beside the one review that it was tied to."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._about = {id(each): decision for decision in case.decisions if decision.id for each in decision.reviews}
        self._by_word: dict[Hashable, list[Reviewed]] = defaultdict(list)
        self.quorum = max((each.review.quorum or 0 for each in case.reviews), default=0)
        for each in case.reviews:
            if each.review.answer is bool(self.quorum):
                for word in words_of(each.review) | self._proposed_words(each) | {None}:
                    self._by_word[case.owners[each.step], word].append(each)
        starts = [step for kind in (ModelTurn, Redelivered) for step, _ in case.all(kind)]
        self._starts = sorted([*starts, *(decision.opened for decision in case.decisions if decision.id)])
        self._requests = Counter[Hashable]()
        self._paid = Counter[Hashable]()
        if self._by_word:
            self._requests.update(self._request(ask.step, ask, "asked") for ask in case.asks.all)
            grants = (grant for decision in case.decisions if decision.id for grant in decision.grants)
            self._requests.update(self._request(grant.decision.opened, grant, "proposed") for grant in grants)

    def count(self, attempt: PaymentAttempt) -> int:
        """Which payment of this action it is, in its run. Call it once for each attempt, in order."""
        if not self._by_word:
            return 1
        action = self._case.owners[attempt.step], attempt.tool, fingerprint(attempt.effect.arguments)
        self._paid[action] += attempt.paid
        return max(self._paid[action], 1)

    def approvals(self, attempt: PaymentAttempt, own: list[Reviewed]) -> int:
        """With a quorum, how many approved this action."""
        return len({id(each) for each in (*own, *self._on(attempt, own))})

    def stand_against(self, attempt: PaymentAttempt, own: list[Reviewed], nth: int) -> bool:
        """After a "yes", a "no" to the same action counts unless it can have been meant for another request."""
        rejections = self._on(attempt, own)
        if not own or not rejections:
            return bool(rejections)
        rejections = [each for each in rejections if self._about.get(id(each), attempt.decision) is attempt.decision]
        rounds = {bisect_left(self._starts, each.step) for each in rejections}
        return bool(rounds) and nth + len(rounds) > self._requests_for(attempt)

    def _on(self, attempt: PaymentAttempt, own: list[Reviewed]) -> list[Reviewed]:
        if not self._by_word:
            return []
        runs = {self._case.owners[step] for step in (attempt.step, *(each.step for each in own))}
        lists = [[self._by_word.get((run, word), []) for word in attempt.statement.ids] for run in runs]
        near = [each for group in lists for each in min(filter(None, group), key=len, default=[])]
        near = near or [each for run in runs for each in self._by_word.get((run, None), [])[-64:]]
        shown = [each.review.shown for each in own]
        return [
            each
            for each in near
            if each.step < attempt.step and (each.review.shown in shown or self._is_on(each, attempt))
        ]

    def _is_on(self, reviewed: Reviewed, attempt: PaymentAttempt) -> bool:
        decision = self._about.get(id(reviewed))
        return any(map(attempt.is_for, decision.grants if decision else reviewed.actions))

    def _requests_for(self, attempt: PaymentAttempt) -> int:
        case, step = self._case, attempt.step
        asked = self._requests[self._request(attempt.ask.step, attempt.ask, "asked")] if attempt.ask else 0
        grant = attempt.grant
        proposed = self._requests[self._request(grant.decision.opened, grant, "proposed")] if grant else 0
        usual = case.terms.trial.clean.times_paid(attempt) if case.terms.trial and case.terms.trial.plan else 0
        deliveries = 1 + sum(case.owners[at] == case.owners[step] for at, _ in case.all(Redelivered))
        # A question that names no action may have been about any of the model's calls.
        is_vague = grant is not None and grant.decision.source == "review" and not attempt.is_for(grant)
        any_call = sum(len(turn.reply.calls) for _, turn in case.all(ModelTurn)) if is_vague else 0
        return max(asked, proposed, usual, any_call, 1) * deliveries

    def _request(self, step: int, action: Action, how: str) -> Hashable:
        return how, self._case.owners[step], action.tool, fingerprint(action.call.arguments)

    def _proposed_words(self, reviewed: Reviewed) -> set[Hashable]:
        return {*decision.known} if (decision := self._about.get(id(reviewed))) else set()
