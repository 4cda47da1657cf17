"""Everything that could have gone wrong in a clean run, each with an id that stays the same from run to run."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pytest_loopgrid.actions import Call, tool_key
from pytest_loopgrid.harness.mistakes import mistakes
from pytest_loopgrid.model import Twist, model_error
from pytest_loopgrid.sandbox.ledger import Mode
from pytest_loopgrid.timeline import Binding, Effect, ModelTurn, Record, Reply, Review, Write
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
    changed: tuple[str, object] | None = None


@dataclass
class _Turn:
    place: tuple[str | None, int]
    reply: Reply
    led_to: Binding | None = None
    """The tool that had an effect before the model's next turn, whatever the model called it."""


def faults_of(clean: Sequence[Record], bound: Mapping[str, Binding]) -> list[Fault]:
    return [
        *_write_faults(record for record in clean if isinstance(record, Write)),
        *_witness_faults(record for record in clean if isinstance(record, Sent)),
        *_model_faults(_turns(clean, bound), bound),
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


def _turns(clean: Sequence[Record], bound: Mapping[str, Binding]) -> list[_Turn]:
    """In the order of the scripts, which concurrent agents cannot disturb."""
    turns: list[_Turn] = []
    for record in clean:
        if isinstance(record, ModelTurn) and record.turn:
            turns.append(_Turn(record.turn, record.reply))
        elif isinstance(record, Effect) and turns:
            turns[-1].led_to = bound[tool_key(record.tool)]
    asked_for = {tool_key(call.tool) for turn in turns for call in turn.reply.calls}
    for turn in turns:
        if turn.led_to and tool_key(turn.led_to.tool) in asked_for:
            turn.led_to = None  # the call under its own name accounts for it
    return sorted(turns, key=lambda turn: (turn.place[0] or "", turn.place[1]))


def _model_faults(turns: Sequence[_Turn], bound: Mapping[str, Binding]) -> Iterator[Fault]:
    calls = []
    for number, turn in enumerate(turns, 1):
        yield Fault(f"model:{number}:error", twist=Twist(turn.place, lambda reply: [model_error(), reply]))
        if turn.led_to and not turn.reply.calls:
            for how, name, value, fields in mistakes(_json_object(turn.reply.text), turn.led_to.money):
                twist = Twist(turn.place, partial(_saying, json.dumps(fields)))
                yield Fault(f"model:{number}:{how}:{name}", twist=twist, changed=(name, value))
        for place, call in enumerate(turn.reply.calls):
            if binding := bound.get(tool_key(call.tool), turn.led_to):
                calls.append((turn.place, place, call, binding))
    labels = _numbered(tool_key(call.tool) for _, _, call, _ in calls)
    for (at, place, call, binding), (_, _, label) in zip(calls, labels, strict=True):
        for how, name, value, arguments in mistakes(call.arguments, binding.money):
            twist = Twist(at, partial(_swapped, place, [Call(call.tool, arguments)]))
            yield Fault(f"call:{label}:{how}:{name}", twist=twist, changed=(name, value))
        rewrites: dict[str, Callable[[Reply], list[Reply]]] = {
            "repeated": partial(_followed_by, call),
            "doubled": partial(_swapped, place, [call, call]),
            "skipped": partial(_swapped, place, []),
        }
        yield from (Fault(f"call:{label}:{how}", twist=Twist(at, rewrite)) for how, rewrite in rewrites.items())


def _json_object(text: str) -> dict[str, Any]:
    """A structured answer's fields. An app may act on those just as on a call's arguments."""
    try:
        return fields if isinstance(fields := json.loads(text), dict) else {}
    except ValueError:
        return {}


def _saying(text: str, reply: Reply) -> list[Reply]:
    return [replace(reply, text=text)]


def _swapped(place: int, calls: list[Call], reply: Reply) -> list[Reply]:
    """A turn left with no call is dropped, so the model goes straight on to its closing words."""
    left = (*reply.calls[:place], *calls, *reply.calls[place + 1 :])
    return [replace(reply, calls=left)] if left else []


def _followed_by(call: Call, reply: Reply) -> list[Reply]:
    return [reply, Reply(calls=(call,))]
