"""What the stand-ins saw for themselves, and the app's own assertions."""

from collections.abc import Iterable, Iterator
from traceback import walk_tb

from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.results.finding import AuditError, Finding
from pytest_loopgrid.runtime import errors
from pytest_loopgrid.runtime.user_code import is_users
from pytest_loopgrid.timeline import Alarm, Raised, Redelivered, RunEnded

_HINTS = {"unplayed": "The app stopped early, or the script is longer than the run that it describes."}


def alarms(case: Case) -> Iterable[Finding]:
    for step, alarm in case.all(Alarm):
        yield Finding(alarm.code, alarm.message, step, alarm.cause, hint=_HINTS.get(alarm.code, ""))


def broken_assertion(case: Case) -> Iterator[Finding]:
    """Under a fault any other exception is a fair way to stop, but an `assert` says that this cannot happen."""
    usual, seen = case.terms.trial.clean.asserts if case.terms.trial else set(), set()
    for step, error in failed_assertions(case):
        place = errors.location(error)
        if case.is_faulty(step) and place not in usual and (case.owners[step], place) not in seen:
            seen.add((case.owners[step], place))
            words = str(error).partition("\n")[0][:200]
            message = f"an assert failed in the app at {place}{f': {words}' if words else ''}"
            hint = "If the app means to refuse here, raise an error of its own: python -O skips an assert."
            yield Finding("broken-invariant", message, step, f"assert:{place}", hint=hint)


def failed_assertions(case: Case) -> Iterator[tuple[int, BaseException]]:
    """Those in the user's code, whether they reached the test or a framework swallowed them."""
    raised = [(step, each.error) for step, each in case.all(Raised) if not each.injected]
    ended = [(step, each.error) for step, each in case.all(RunEnded)]
    for step, error in *raised, *ended, *((step, each.error) for step, each in case.all(Redelivered)):
        for each in errors.chain(error):
            if isinstance(each, AssertionError) and not isinstance(each, AuditError) and _is_the_apps(each):
                yield step, each


def _is_the_apps(error: BaseException) -> bool:
    files = [frame.f_code.co_filename for frame, _ in walk_tb(error.__traceback__)]
    return bool(files) and is_users(files[-1])
