"""Set up a harness's stand-ins as a scenario file says."""

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from pytest_loopgrid.runtime import errors
from pytest_loopgrid.scenario.crews import WitnessFault
from pytest_loopgrid.scenario.format import ApprovesIf, ArmedFault, Format, ToolFault, Typed
from pytest_loopgrid.scenario.matching import matches
from pytest_loopgrid.scenario.replacements import AnyReplacement, ReviewerReplacement, ToolOptions, ToolReplacement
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
    tools = keys.replace_tool
    for name, options in (tools if isinstance(tools, dict) else dict.fromkeys(tools, ToolOptions())).items():
        with blaming(file, "replace_tool", name):
            harness.sandbox.replace_tool(name, **_options(options))
    for target, tool in keys.observe.items():
        with blaming(file, "observe", target):
            harness.sandbox.observe(target, tool=tool)
    if stripe := keys.stripe:
        with blaming(file, "stripe"):
            provider = harness.sandbox.stripe(stripe.tool, unit=stripe.unit, allow=_imported(stripe.allow))
        for place, payment in enumerate(stripe.payments):
            with blaming(file, "stripe", "payments", place):
                provider.payment(**dict(payment))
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
    for text, turns in keys.conversations.items():
        with blaming(file, "conversations", text):
            harness.model.script(*map(read_turn, turns), when=text)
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
    if keys.quorum:
        reviewer.quorum(keys.quorum)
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


def _answer(word: str | bool | Typed) -> bool | str | Exception:
    if isinstance(word, Typed):
        return word.types
    if word == "times_out":
        return TimeoutError("the reviewer did not answer in time")
    return ConnectionError("the reviewer could not be reached") if word == "raises" else word in (True, "approves")


def _replace(harness: "Harness", target: str, how: AnyReplacement) -> None:
    if how == "reviewer":
        harness.reviewer.replace(target)
    elif isinstance(how, ReviewerReplacement):
        harness.reviewer.replace(target, approved=how.approved, rejected=how.rejected)
    else:
        harness.sandbox.replace(target, **_options(ToolReplacement(tool=how) if isinstance(how, str) else how))


def _options(given: ToolOptions) -> dict[str, Any]:
    options = {name: getattr(given, name) for name in given.model_fields_set}
    for name in options.keys() & {"arguments", "allow", "raises"}:
        options[name] = _imported(options[name])
    for name in options.keys() & {"returns", "declined"}:
        options[name] = _answering(options[name])
    return options


def _imported(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_imported, value)]
    return pkgutil.resolve_name(value) if isinstance(value, str) else value


def _answering(value: object) -> Callable[[str], object]:
    return lambda receipt: _with_receipt(value, receipt)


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
