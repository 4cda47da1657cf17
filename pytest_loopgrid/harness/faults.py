"""Everything that could have gone wrong in a clean run, each with an id that stays the same from run to run."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Any

from pytest_loopgrid.actions import Call, plain, tool_key
from pytest_loopgrid.model import Twist, model_error
from pytest_loopgrid.sandbox.ledger import Mode
from pytest_loopgrid.timeline import Effect, ModelTurn, Record, Reply, Review, Write
from pytest_loopgrid.witness.events import Sent


@dataclass(frozen=True)
class Fault:
    """One thing to break, named `party:step:how`. Each other field is for one party, and only one is set."""

    id: str
    write: tuple[str, str, int] | None = None
    witness: tuple[str, str, int] | None = None
    effect: tuple[str, Mode, int] | None = None
    review: tuple[int, bool | BaseException] | None = None
    twist: Twist | None = None
    changed: str | None = None


def faults_of(clean: Sequence[Record], bound: Collection[str]) -> list[Fault]:
    turns = [record for record in clean if isinstance(record, ModelTurn) and record.turn]
    turns.sort(key=lambda played: (played.turn[0] or "", played.turn[1]) if played.turn else ("", 0))
    return [
        *_write_faults(record for record in clean if isinstance(record, Write)),
        *_witness_faults(record for record in clean if isinstance(record, Sent)),
        *_model_faults(turns, bound),
        *_effect_faults(record for record in clean if isinstance(record, Effect)),
        *_review_faults(record for record in clean if isinstance(record, Review)),
    ]


def _numbered(names: Iterable[str]) -> Iterator[tuple[str, int, str]]:
    """Each name with its occurrence and its label: `model_completed`, then `model_completed.2`."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name, seen[name], name if seen[name] == 1 else f"{name}.{seen[name]}"


def _write_faults(writes: Iterable[Write]) -> Iterator[Fault]:
    sent = (write.event_type for write in writes if write.status in (200, 409) or write.fault)
    for event_type, occurrence, label in _numbered(sent):
        for mode in "refused", "lost_reply", "outage":
            yield Fault(f"write:{label}:{mode}", write=(event_type, mode, occurrence))


def _witness_faults(tries: Iterable[Sent]) -> Iterator[Fault]:
    for call, occurrence, label in _numbered(sent.call for sent in tries):
        for mode in "refused", "lost_reply", "outage":
            yield Fault(f"witness:{label}:{mode}", witness=(call, mode, occurrence))


def _effect_faults(effects: Iterable[Effect]) -> Iterator[Fault]:
    modes: tuple[Mode, ...] = "before", "after"
    for tool, occurrence, label in _numbered(tool_key(effect.tool) for effect in effects):
        yield from (Fault(f"effect:{label}:{mode}", effect=(tool, mode, occurrence)) for mode in modes)


def _review_faults(reviews: Iterable[Review]) -> Iterator[Fault]:
    for number, review in enumerate(reviews, 1):
        yield Fault(f"review:{number}:raises", review=(number, TimeoutError("the reviewer did not answer")))
        if review.answer:
            yield Fault(f"review:{number}:rejects", review=(number, False))


def _model_faults(turns: Sequence[ModelTurn], bound: Collection[str]) -> Iterator[Fault]:
    calls = []
    for number, played in enumerate(turns, 1):
        assert played.turn
        yield Fault(f"model:{number}:error", twist=Twist(played.turn, lambda reply: [model_error(), reply]))
        calls += [(played.turn, i, call) for i, call in enumerate(played.reply.calls) if tool_key(call.tool) in bound]
    labels = _numbered(tool_key(call.tool) for _, _, call in calls)
    for (turn, place, call), (_, _, label) in zip(calls, labels, strict=True):
        for name, arguments in _changes(call.arguments):
            twist = Twist(turn, partial(_swapped, place, [Call(call.tool, arguments)]))
            yield Fault(f"call:{label}:changed:{name}", twist=twist, changed=name)
        rewrites: dict[str, Callable[[Reply], list[Reply]]] = {
            "repeated": partial(_followed_by, call),
            "doubled": partial(_swapped, place, [call, call]),
            "skipped": partial(_swapped, place, []),
        }
        yield from (Fault(f"call:{label}:{how}", twist=Twist(turn, rewrite)) for how, rewrite in rewrites.items())


def _swapped(place: int, calls: list[Call], reply: Reply) -> list[Reply]:
    """A turn left with no call is dropped, so the model goes straight on to its closing words."""
    left = (*reply.calls[:place], *calls, *reply.calls[place + 1 :])
    return [replace(reply, calls=left)] if left else []


def _followed_by(call: Call, reply: Reply) -> list[Reply]:
    return [reply, Reply(calls=(call,))]


def _changes(arguments: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The arguments with one value changed, for each value at any depth, and that value's dotted name."""
    for name, value in arguments.items():
        if isinstance(value := plain(value), Mapping) and value:
            yield from ((f"{name}.{inner}", {**arguments, name: changed}) for inner, changed in _changes(value))
        elif value is not None:
            yield name, {**arguments, name: _nearby(value)}


def _nearby(value: Any) -> Any:
    """A plausible mistake. A wild one would be stopped by a limit or a schema, and prove nothing about the gate."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | Decimal):
        return value + 1
    if isinstance(value, float):
        return float(Decimal(repr(value)) + 1)
    if isinstance(value, str):
        changed, count = re.subn(r"[0-9](?=[^0-9]*$)", lambda digit: str((int(digit[0]) + 1) % 10), value)
        return changed if count else value + "x"
    if isinstance(value, Mapping):
        return next((changed for _, changed in _changes(value)), {"x": 1})
    return [_nearby(value[0]), *value[1:]] if value else ["x"]
