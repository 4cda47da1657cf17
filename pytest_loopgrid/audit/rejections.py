"""A "no" still stands if the app opens the same action afresh, or pays it on the strength of another "yes"."""

from collections import Counter, defaultdict
from collections.abc import Hashable

from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import Attempt, fingerprint
from pytest_loopgrid.audit.reviews import words_of
from pytest_loopgrid.timeline import ModelTurn
from pytest_loopgrid.timeline.calls import Call, proposed_call, tool_key
from pytest_loopgrid.timeline.values import texts


class Rejections:
    def __init__(self, case: Case) -> None:
        self._owners = case.owners
        self._actions: dict[Hashable, list[tuple[int, Call]]] = defaultdict(list)
        """What was rejected, by run and by the value of its first argument."""
        self._words: dict[Hashable, int] = {}
        """Where only text was shown: the step at which each word was first rejected in a run."""
        self._decisions = Counter(case.owners[decision.opened] for decision in case.decisions)
        turns = case.all(ModelTurn)
        self._calls = Counter((case.owners[at], tool_key(call.tool)) for at, turn in turns for call in turn.reply.calls)
        tied = {id(review): decision.proposal for decision in case.decisions for _, review in decision.reviews}
        for step, review in case.reviews:
            if review.answer is False:
                action, run = tied.get(id(review)) or proposed_call(review.arguments), case.owners[step]
                for name in [*action.arguments][:1]:
                    self._actions[run, fingerprint(action.arguments, [name])].append((step, action))
                for word in () if action.arguments else words_of(review.shown):
                    self._words.setdefault((run, word), step)

    def stand_against(self, attempt: Attempt) -> bool:
        assert attempt.decision
        run = self._owners[attempt.step]
        approvals = [each for each in attempt.decision.reviews if each.review.answer]
        if attempt.decision.source == "review":
            subject = next(texts(attempt.effect.arguments), None)
            rejected = self._words.get((run, subject), attempt.step) < attempt.step
            return rejected and not any(subject in words_of(review.shown) for _, review in approvals)
        # After a "yes", a "no" to the same action may be meant for a second request. With only one, it overrules.
        if not self._actions or (approvals and max(self._decisions[run], self._calls[run, attempt.tool]) > 1):
            return False
        since = approvals[-1].step if approvals else -1
        keys = ((run, fingerprint(attempt.arguments, [name])) for name in attempt.arguments)
        rejected_actions = (each for key in keys for each in self._actions.get(key, ()))
        return any(since < step < attempt.step and _is_same(action, attempt) for step, action in rejected_actions)


def _is_same(action: Call, attempt: Attempt) -> bool:
    names_it = tool_key(action.tool) in (attempt.tool, "") and attempt.money_name in action.arguments
    return names_it and not attempt.differences(action.arguments)
