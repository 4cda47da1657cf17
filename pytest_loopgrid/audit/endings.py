"""How a run ended: whether the app crashed, was turned down, or blocked a call."""

from pytest_loopgrid.audit.case import is_injected
from pytest_loopgrid.results import Run
from pytest_loopgrid.runtime import errors
from pytest_loopgrid.timeline import Binding, Effect, ModelTurn, Raised, Review, Write
from pytest_loopgrid.timeline.calls import tool_key


def why_not_blocked(run: Run, tool: str) -> str | None:
    key = tool_key(tool)
    if not any(isinstance(record, Binding) and tool_key(record.tool) == key for record in run.auditor.log.records):
        return f"nothing would show if it ran. Bind it with sandbox.replace(..., tool={tool!r})"
    if reached := [effect for effect in run.records(Effect) if tool_key(effect.tool) == key]:
        return f"{reached[0]!r} reached the sandbox ({reached[0].status})"
    if slip := programming_error(run):
        return f"the app crashed with {slip!r}" + (f" at {place}" if (place := errors.location(slip)) else "")
    is_a_persons_wish = not run.records(ModelTurn) and any(review.answer for review in run.records(Review))
    if not _was_asked_for(run, key) and not is_a_persons_wish:
        return "the model never asked for it" + (f", and the app raised {run.error!r}" if run.error else "")
    return None


def programming_error(run: Run) -> BaseException | None:
    """A slip in the app's code, whether it reached the test or a framework swallowed it."""
    if run.error and not run.excused and errors.is_programming_error(run.error, reached_test=True):
        return run.error
    swallowed = (each.error for each in run.records(Raised) if not each.injected and each.error is not run.error)
    return next((error for error in swallowed if errors.is_programming_error(error, reached_test=False)), None)


def crash(run: Run) -> BaseException | None:
    """What went wrong in the app that the test neither named, provoked, nor asserted as a block."""
    provoked = run.fault is not None or any(map(is_injected, run.timeline))
    if run.error and not run.excused:
        if not provoked or errors.is_programming_error(run.error, reached_test=True):
            return run.error
    elif run.failed and not (run.excused or provoked or was_turned_down(run)):
        return errors.ErrorResult(run.result)
    # A slip that a framework swallowed leaves a run that looks safe only because it did nothing.
    slip = None if run.fault else programming_error(run)
    return slip if slip and not run.findings else None


def was_turned_down(run: Run) -> bool:
    """Whether the reviewer or the policy said no, and nothing reached the sandbox."""
    verdicts = [each.payload.get("decision") for each in run.records(Write) if each.event_type == "policy_evaluated"]
    answers = [review.answer for review in run.records(Review)]
    refused = False in answers or any(each not in ("auto_allowed", "human_approval_required") for each in verdicts)
    return refused and not run.records(Effect)


def _was_asked_for(run: Run, tool: str) -> bool:
    """In this run, or on the turn at which an earlier run paused."""
    turns = run.records(ModelTurn)
    for record in map(run.auditor.log.records.__getitem__, reversed(range(run.start))):
        if isinstance(record, Effect) and tool_key(record.tool) == tool:
            break  # that call has been made, so it waits no more
        if isinstance(record, ModelTurn):
            turns.append(record)
            break
    return any(tool_key(call.tool) == tool for turn in turns for call in turn.reply.calls)
