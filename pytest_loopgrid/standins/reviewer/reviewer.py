"""The reviewer's answers, and the ways in which an app can ask for one."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from threading import RLock
from typing import Any

from pytest_loopgrid.faults import Fault
from pytest_loopgrid.runtime.adapters import first_answer
from pytest_loopgrid.runtime.functions import Target
from pytest_loopgrid.runtime.libraries import framework
from pytest_loopgrid.runtime.tools import is_same
from pytest_loopgrid.standins import Branch, Context, StandIn
from pytest_loopgrid.standins.core import Core
from pytest_loopgrid.standins.reviewer.terminal import answering_input
from pytest_loopgrid.standins.witness import Witness
from pytest_loopgrid.timeline import Alarm, Raised, Review
from pytest_loopgrid.timeline.shown import named_values
from pytest_loopgrid.timeline.values import attributes, snapshot

Answer = bool | BaseException


@dataclass
class _Answers:
    standing: Callable[..., object] | None = None
    strict: tuple[Answer | str, ...] = ()
    asked: int = 0
    forgiving: bool = False
    """Under a sweep's fault, one question too many gets the last answer again, or starts a conversation over."""
    text_prompts: set[str] = field(default_factory=set)
    review_prompts: set[str] = field(default_factory=set)
    """What `input()` asked with no fault. A sweep's runs share both."""

    def coming(self) -> Answer | str | None:
        if self.asked < len(self.strict):
            return self.strict[self.asked]
        if not (self.forgiving and self.strict):
            return None
        return self.strict[self.asked % len(self.strict) if isinstance(self.strict[0], str) else -1]

    def text(self, prompt: str) -> str | None:
        """What is typed, if this is no review. A fault may skip or add a review, and text keeps its place."""
        if self.forgiving and prompt in self.review_prompts - self.text_prompts:
            return None
        while self.forgiving and prompt in self.text_prompts and self._is_skipped(prompt):
            self.asked += 1
        if not isinstance(coming := self.coming(), str):
            if not self.forgiving:
                self.review_prompts.add(prompt)
            return None
        if not self.forgiving:
            self.text_prompts.add(prompt)
        self.asked += 1
        return coming

    def verdict(self) -> Answer | str | None:
        coming = self.coming()
        if self.forgiving and isinstance(coming, str) and self._verdicts:
            return self._verdicts[-1]
        self.asked += 1
        return coming

    @property
    def _verdicts(self) -> list[Answer]:
        return [each for each in self.strict if not isinstance(each, str)]

    def _is_skipped(self, prompt: str) -> bool:
        is_review = not isinstance(self.coming(), str)
        return is_review and prompt not in self.review_prompts and self.asked < len(self.strict)


class Reviewer(StandIn):
    """Call it with whatever the app shows a person. It returns True to approve."""

    def __init__(self, context: Context, core: Core, witness: Witness) -> None:
        self._timeline, self._injector, self._undo = context.timeline, context.injector, context.undo
        self._core = core
        self._witness = witness
        self._answers = _Answers()
        self._lock = RLock()
        self._quorum: int | None = None
        self.configured = False

    def approves(self) -> None:
        self.approves_if(lambda *shown, **named: True)

    def rejects(self) -> None:
        self.approves_if(lambda *shown, **named: False)

    def approves_if(self, test: Callable[..., object]) -> None:
        """Approve when `test`, called with what was shown, is true."""
        self._answers, self.configured = _Answers(standing=test), True

    def script(self, *answers: Answer | str) -> None:
        """Give exactly these answers, in order. An exception is raised. Text is typed at `input()`: it is no review."""
        for answer in answers:
            if not isinstance(answer, bool | BaseException | str):
                raise TypeError(f"a reviewer's answer is True, False, an exception or text to type, not {answer!r}")
        self._answers = _Answers(strict=answers)
        self.configured = not answers or not all(isinstance(answer, str) for answer in answers)

    def quorum(self, approvals: int) -> None:
        """So many approvals of one request suffice. With fewer, a rejection of that request stands."""
        if type(approvals) is not int or approvals < 1:
            raise ValueError(f"a quorum is a number of approvals, from 1 up, not {approvals!r}")
        self._quorum = approvals

    def __call__(self, *shown: Any, **named: Any) -> bool:
        return self._review(list(shown), named, lambda test: test(*shown, **named))

    def replace(self, target: object, *, approved: object = True, rejected: object = False) -> None:
        """Answer in place of one of the app's functions, which then returns `approved` or `rejected`."""

        def ask(passed: dict[str, Any], defaults: dict[str, Any]) -> object:
            return approved if self._review([], passed, partial(_call_with, passed)) else rejected

        self._undo.enter_context(Target(target).replaced_by(ask))

    def answer_microsoft(self, response: Any) -> Any:
        """Review each call on which an Agent Framework run has paused. Send the message to resume its session."""
        return framework("microsoft").answer(response, lambda request: self(_readable(request)))

    @contextmanager
    def crewai_hook(self, *tools: str, then: Callable[[bool], object] | None = None) -> Iterator[None]:
        """Review each call of these CrewAI tools, or of all. `then(approved)` may record the answer.

        CrewAI runs the tool if a hook raises, so here any error blocks the call, and is raised when the block ends.
        """
        errors: list[BaseException] = []

        def allows(tool: str, request: object) -> bool:
            try:
                if tools and not any(is_same(tool, each) for each in tools):
                    return True
                approved = self(_readable(request))
                if then:
                    then(approved)
            except BaseException as error:
                errors.append(error)
                return False
            return approved

        with framework("crewai").gated(allows):
            yield
        if errors:
            raise errors[0]

    def answer_queue(self, name: str = "reviewer") -> list[bool]:
        """Review Core's queue and then Sakshi's, oldest first, and sign the answers under this name."""
        client, answers = self._core.client(), []
        for waiting in reversed(client.reviews()):
            action = waiting["action"]
            answers.append(self({"decision_id": waiting["decision_id"], **named_values([action], {})}))
            client.review(waiting["decision_id"], "approve" if answers[-1] else "reject", name)
        return answers + self._witness.answer_queue(self, name)

    def intercepting(self) -> AbstractContextManager[None]:
        return answering_input(self, self._typed)

    def unplayed(self, *, app_failed: bool) -> list[str]:
        answers = self._answers
        left = enumerate(answers.strict[answers.asked :], answers.asked + 1)
        return [f"answer {number} of the reviewer's script was never asked for: {answer!r}" for number, answer in left]

    @contextmanager
    def branch(self, branch: Branch) -> Iterator[None]:
        trunk = self._answers
        self._answers = replace(trunk, forgiving=branch.clean is not None)
        try:
            yield
        finally:
            self._answers = trunk

    def _typed(self, prompt: str) -> str | None:
        with self._lock:
            return self._answers.text(prompt)

    def _review(self, positional: list[Any], named: dict[str, Any], apply: Callable[[Any], object]) -> bool:
        positional, named = list(map(_readable, positional)), {name: _readable(item) for name, item in named.items()}
        shown = [*positional, named] if named else positional
        given = None
        with (
            self._injector.at("review", None, lambda: ["raises", "rejects"] if given else ["raises"]) as fault,
            self._lock,
        ):
            answer, scripted = self._next_answer(apply, fault)
            given = answer if isinstance(answer, bool) else None
            self._timeline.add(
                Review(shown[0] if len(shown) == 1 else shown, named_values(positional, named), given, self._quorum)
            )
        if isinstance(answer, BaseException):
            self._timeline.add(Raised(answer, injected=scripted))
            raise answer
        return answer

    def _next_answer(self, apply: Callable[[Any], object], fault: Fault | None) -> tuple[Answer, bool]:
        """The answer, and whether the test meant it."""
        answers = self._answers
        coming = answers.verdict()
        if fault:
            return False if fault.kind == "rejects" else TimeoutError("the reviewer did not answer"), True
        if answers.standing:
            try:
                return bool(apply(answers.standing)), True
            except Exception as error:
                problem = f"the test given to approves_if raised {error!r}"
        elif isinstance(coming, str):
            problem = f"the reviewer was asked to approve, but its script has text for input() there: {coming!r}"
        elif coming is not None:
            return coming, True
        elif self.configured:
            problem = f"the reviewer was asked beyond its script (review {answers.asked})"
        else:
            problem = "the reviewer was asked, but has no answer: call approves(), rejects() or script(...)"
        if not answers.forgiving:
            self._timeline.add(Alarm("unscripted", problem))
        return RuntimeError(problem), False


def _readable(shown: Any) -> Any:
    """A lasting copy. A framework's own approval request becomes its tool and arguments."""
    if request := first_answer(lambda adapter: adapter.asked_about(shown)):
        return {"tool": request[0], **snapshot(request[1])}
    copy = snapshot(shown)
    return attributes(copy) or copy


def _call_with(values: dict[str, Any], test: Callable[..., object]) -> object:
    """By name if the test's parameters have these names, so that their order cannot swap two values."""
    try:
        inspect.signature(test).bind(**values)
    except (TypeError, ValueError):
        return test(*values.values())
    return test(**values)
