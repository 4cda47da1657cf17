"""Set up a harness's stand-ins as a scenario file says."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from pytest_loopgrid.runtime import errors
from pytest_loopgrid.scenario.crews import WitnessFault
from pytest_loopgrid.scenario.format import (
    AnyReplacement,
    ApprovesIf,
    ArmedFault,
    Format,
    ReviewerReplacement,
    ToolFault,
    ToolReplacement,
)
from pytest_loopgrid.scenario.matching import matches
from pytest_loopgrid.standins.model.turns import read_turn
from pytest_loopgrid.standins.reviewer import Reviewer
from pytest_loopgrid.timeline.shown import named_values
from pytest_loopgrid.yaml_file import YamlFile, suggestion

if TYPE_CHECKING:
    from pytest_loopgrid.harness import Harness


def arrange(harness: "Harness", keys: Format, file: YamlFile) -> None:
    for target, replacement in keys.replace.items():
        with blaming(file, "replace", target):
            _replace(harness, target, replacement)
    if keys.evidence is not None:
        harness.evidence = keys.evidence
    harness.ignore(*keys.ignore)
    for place, name in enumerate(keys.invariants):
        with blaming(file, "invariants", place):
            harness.invariant(pkgutil.resolve_name(name))
    if keys.model:
        harness.model.script(*map(read_turn, keys.model))
    for agent, turns in keys.agents.items():
        harness.model.script(*map(read_turn, turns), agent=agent)
    _instruct(harness.reviewer, keys)
    for fault in keys.faults:
        with blaming(file, "fail"):
            _arm(harness, fault)
    for place, envelope in enumerate(keys.witness.envelopes):
        with blaming(file, "witness", "envelopes", place):
            harness.witness.envelope(**dict(envelope))
    if keys.witness.halt:
        harness.witness.halt(**dict(keys.witness.halt))
    for report in keys.governance.reports:
        harness.governance.add_report(**dict(report))


@contextmanager
def blaming(file: YamlFile, *keys: str | int) -> Iterator[None]:
    """Give an error in setting up the line that asked for it, and the line of the user's code that raised it."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__ or error
        where = f" ({type(cause).__name__} at {place})" if (place := errors.location(cause)) else ""
        raise file.error(keys, f"{error}{where}") from error


def _instruct(reviewer: Reviewer, keys: Format) -> None:
    given = keys.reviewer
    if isinstance(given, ApprovesIf):
        reviewer.approves_if(partial(_was_shown, given.approves_if))
    elif isinstance(given, list):
        reviewer.script(*map(_answer, given))
    elif given == "approves":
        reviewer.approves()
    elif given == "rejects":
        reviewer.rejects()


def _was_shown(wanted: dict[str, Any], /, *shown: Any, **named: Any) -> bool:
    values = named_values([*shown], named)
    if missing := [name for name in wanted if name not in values]:  # a typo would reject everything
        raise LookupError(f"the reviewer was not shown {missing[0]}. {suggestion(missing[0], [*values])}")
    return matches(wanted, values)


def _answer(word: str | bool) -> bool | Exception:
    if word == "times_out":
        return TimeoutError("the reviewer did not answer in time")
    return ConnectionError("the reviewer could not be reached") if word == "raises" else word in (True, "approves")


def _replace(harness: "Harness", target: str, how: AnyReplacement) -> None:
    if how == "reviewer":
        harness.reviewer.replace(target)
    elif isinstance(how, ReviewerReplacement):
        harness.reviewer.replace(target, approved=how.approved, rejected=how.rejected)
    else:
        options: dict[str, Any] = dict(ToolReplacement(tool=how) if isinstance(how, str) else how)
        if isinstance(options["arguments"], str):
            options["arguments"] = pkgutil.resolve_name(options["arguments"])
        returns = options.pop("returns")
        harness.sandbox.replace(target, returns=lambda receipt: _with_receipt(returns, receipt), **options)


def _with_receipt(value: object, receipt: str) -> object:
    if isinstance(value, dict):
        return {key: _with_receipt(item, receipt) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_receipt(item, receipt) for item in value]
    return value.replace("$receipt", receipt) if isinstance(value, str) else value


def _arm(harness: "Harness", fault: ArmedFault) -> None:
    if isinstance(fault, ToolFault):
        harness.sandbox.fail(fault.tool, fault.mode, fault.occurrence)
    elif isinstance(fault, WitnessFault):
        harness.witness.fail(fault.witness, fault.mode, fault.occurrence)
    else:
        harness.core.fail(fault.write, fault.mode, fault.occurrence)
