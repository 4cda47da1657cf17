"""Where in the user's own code an exception passed, and who stopped it."""

import traceback
from collections.abc import Iterator
from pathlib import Path

from pydantic_core import ValidationError

from pytest_loopgrid.runtime.adapters import adapters
from pytest_loopgrid.runtime.user_code import is_users
from pytest_loopgrid.timeline.quoting import brief

_LONGEST_REASON, _FIELDS = 300, 3
_PROGRAMMING_ERRORS = NameError, AttributeError, TypeError, ImportError


class ErrorResult(Exception):
    """Stands for a result that the test's `failed` calls an error."""


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(frame.filename)]


def passed_user(error: BaseException) -> bool:
    return any(is_users(frame.f_code.co_filename) for frame, _ in traceback.walk_tb(error.__traceback__))


def location(error: BaseException) -> str | None:
    """The user's deepest line, as `file:line`."""
    frames = user_frames(error)
    return f"{short_path(frames[-1].filename)}:{frames[-1].lineno}" if frames else None


def catcher(error: BaseException) -> str:
    """Who caught it: a traceback ends at the frame that did."""
    if not error.__traceback__ or is_users((frame := error.__traceback__.tb_frame).f_code.co_filename):
        return "the app"
    package, _, part = frame.f_globals.get("__name__", "").partition(".")
    if package.startswith("loopgrid_") or part.startswith("bridges"):
        return "the bridge"
    return next((adapter.title for adapter in adapters() if adapter.owns(package)), "the app")


def passed_through(error: BaseException, module: str) -> bool:
    names = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(name.startswith(module) for name in names)


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that led to it."""
    seen, pending = set(), [error]
    while pending:
        if (current := pending.pop()) is not None and id(current) not in seen:
            seen.add(id(current))
            yield current
            pending += [current.__cause__ or current.__context__, *getattr(current, "exceptions", ())]


def causes_shown(error: BaseException) -> list[BaseException]:
    """The error and those that led to it, less any that a library raised and handled for itself, as in a probe."""
    named = {id(each) for each in _causes(error)}
    return [each for each in chain(error) if id(each) in named or passed_user(each)]


def reason(error: BaseException) -> str:
    """The message's first line. Pydantic's gives only a count, so the fields follow, without their values."""
    message = "".join(traceback.format_exception_only(error)[:1]).partition(": ")[2]
    words = brief(message.strip().partition("\n")[0], _LONGEST_REASON)
    invalid = next((each for each in chain(error) if isinstance(each, ValidationError)), None)
    if not invalid or str(invalid).partition("\n")[0] not in message:
        return words
    fields = [(".".join(map(str, each["loc"])), each["msg"]) for each in invalid.errors()[:_FIELDS]]
    return f"{words}: " + "; ".join(brief(": ".join(filter(None, field)), _LONGEST_REASON) for field in fields)


def is_programming_error(error: BaseException, *, reached_test: bool) -> bool:
    """Whether it is a slip in the code. One that a framework absorbed or wrapped counts if the user's code threw it."""
    if reached_test and isinstance(error, _PROGRAMMING_ERRORS):
        return True
    # An app may handle a TypeError and raise its own error, but nothing expects a NameError.
    slips = *_causes(error), *(each for each in chain(error) if isinstance(each, NameError))
    return any(isinstance(each, _PROGRAMMING_ERRORS) and _thrown_by_user(each) for each in slips)


def short_path(filename: str) -> str:
    path = Path(filename)
    if path.parent.name.startswith("ipykernel_"):  # a notebook's cell, under a name that differs on every run
        return "cell"
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else filename


def _causes(error: BaseException) -> list[BaseException]:
    """Errors that were passed on in a wrapper, not those that were handled before another was raised."""
    return [
        error,
        *(cause for each in chain(error) for cause in [each.__cause__, *getattr(each, "exceptions", ())] if cause),
    ]


def _thrown_by_user(error: BaseException) -> bool:
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    # A call that does not fit a replaced function's signature fails in our code, but is the caller's slip.
    stand_in = next((place for place, name in enumerate(files) if name.startswith("<loopgrid")), len(files))
    return stand_in > 0 and is_users(files[stand_in - 1])
