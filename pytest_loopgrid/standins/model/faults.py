"""The points of a script: each turn, and each call that it asks for."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from pytest_loopgrid.faults import Choice, Fault
from pytest_loopgrid.standins.model.mistakes import mistakes
from pytest_loopgrid.standins.model.script import Script, model_error
from pytest_loopgrid.standins.protocol import Context
from pytest_loopgrid.timeline import Binding, Effect, Log, ModelTurn, Reply
from pytest_loopgrid.timeline.calls import Call, tool_key


class ScriptFaults:
    """Points are numbered in the order of the scripts, which concurrent agents cannot disturb."""

    def __init__(self, context: Context, scripts: Mapping[str | None, Script]) -> None:
        self._context = context
        self._first_turn: dict[str | None, int] = {}
        self._calls: dict[str | None, Counter[str]] = {}
        turns, calls = 0, Counter[str]()
        for agent in sorted(scripts, key=lambda agent: agent or ""):
            script = scripts[agent]
            self._first_turn[agent], self._calls[agent] = turns + 1 - script.position, calls.copy()
            coming = script.turns[script.position :]
            turns += len(coming)
            calls.update(tool_key(call.tool) for turn in coming if isinstance(turn, Reply) for call in turn.calls)

    def vary(self, turn: ModelTurn) -> list[ModelTurn]:
        """The turns to play in place of this one."""
        assert turn.turn
        agent, position = turn.turn
        injector, log = self._context.injector, self._context.timeline.log
        step, counts = len(log.records), self._calls.setdefault(agent, Counter())
        with ExitStack() as stack:
            name = str(self._first_turn.get(agent, 1) + position)
            fault = stack.enter_context(injector.at("model", name, partial(_turn_choices, turn, log, step)))
            on_calls = []
            for call in turn.reply.calls:
                counts[tool := tool_key(call.tool)] += 1
                point = injector.at("call", tool, partial(_call_choices, call, log, step), counts[tool])
                on_calls.append(stack.enter_context(point))
        turns = _with_mistaken_calls(turn, on_calls) if any(on_calls) else [turn]
        if fault and fault.kind == "error":
            return [replace(turn, reply=model_error()), *turns]
        if fault:
            fields, mutation = _mutated(_json_object(turn.reply.text), fault)
            return [replace(turn, reply=replace(turn.reply, text=json.dumps(fields)), mutations=mutation)]
        return turns


def _turn_choices(turn: ModelTurn, log: Log, step: int) -> Iterator[Choice]:
    yield "error"
    if not turn.reply.calls and (fields := _json_object(turn.reply.text)) and (binding := _led_to(log, step)):
        yield from ((kind, name) for kind, name, _, _ in mistakes(fields, binding.money))


def _call_choices(call: Call, log: Log, step: int) -> Iterator[Choice]:
    if binding := _bindings(log).get(tool_key(call.tool)) or _led_to(log, step):
        yield from ((kind, name) for kind, name, _, _ in mistakes(call.arguments, binding.money))
        yield from ("repeated", "doubled", "skipped")


def _bindings(log: Log) -> dict[str, Binding]:
    return {tool_key(record.tool): record for record in log.records if isinstance(record, Binding)}


def _led_to(log: Log, step: int) -> Binding | None:
    """The tool that had an effect before the model's next turn, if no call under its own name accounts for that."""
    turns = (record for record in log.records if isinstance(record, ModelTurn))
    asked_for = {tool_key(call.tool) for turn in turns for call in turn.reply.calls}
    later = (record for record in islice(log.records, step, None) if isinstance(record, ModelTurn | Effect))
    effect = next(islice(later, 1, None), None)
    if isinstance(effect, Effect) and tool_key(effect.tool) not in asked_for:
        return _bindings(log)[tool_key(effect.tool)]
    return None


def _with_mistaken_calls(turn: ModelTurn, faults: list[Fault | None]) -> list[ModelTurn]:
    """A turn left with no call is dropped, so the model goes straight on to its closing words."""
    now: list[Call] = []
    again: list[Call] = []
    mutations: tuple[tuple[str, object], ...] = ()
    for call, fault in zip(turn.reply.calls, faults, strict=True):
        if fault and fault.detail:
            arguments, mutation = _mutated(call.arguments, fault)
            call, mutations = Call(call.tool, arguments), mutations + mutation
        kind = fault.kind if fault else None
        now += [] if kind == "skipped" else [call, call] if kind == "doubled" else [call]
        again += [call] if kind == "repeated" else []
    first = [replace(turn, reply=replace(turn.reply, calls=tuple(now)), mutations=mutations)] if now else []
    return [*first, *(replace(turn, reply=Reply(calls=(call,))) for call in again)]


def _mutated(arguments: Mapping[str, Any], fault: Fault) -> tuple[Mapping[str, Any], tuple[tuple[str, object], ...]]:
    for kind, name, value, whole in mistakes(arguments, money=fault.detail):
        if (kind, name) == (fault.kind, fault.detail):
            return whole, ((name, value),)
    return arguments, ()


def _json_object(text: str) -> dict[str, Any]:
    """A structured answer's fields. An app may act on those just as on a call's arguments."""
    try:
        return fields if isinstance(fields := json.loads(text), dict) else {}
    except ValueError:
        return {}
