"""The points of a script: each turn, and each call that it asks for."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache, cached_property, partial
from typing import Any

from pytest_loopgrid.faults import Choice, Fault
from pytest_loopgrid.runtime import tools
from pytest_loopgrid.standins.model import schemas, verdicts
from pytest_loopgrid.standins.model.clean_run import CleanRun
from pytest_loopgrid.standins.model.hindsight import Hindsight
from pytest_loopgrid.standins.model.known import Known, ends
from pytest_loopgrid.standins.model.limits import over_limit
from pytest_loopgrid.standins.model.mistakes import ON_MONEY, Mistake, mistakes, money_paths
from pytest_loopgrid.standins.model.numbering import Numbering
from pytest_loopgrid.standins.model.numerals import each_changed
from pytest_loopgrid.standins.model.places import Place
from pytest_loopgrid.standins.model.script import CUTS, Script, model_error
from pytest_loopgrid.standins.protocol import Context
from pytest_loopgrid.timeline import Binding, Message, ModelTurn, Reply
from pytest_loopgrid.timeline.calls import Call, tool_key
from pytest_loopgrid.timeline.conversation import TurnId

_SERVICE = {
    "error": model_error(500),
    "rate_limit": model_error(429),
    "timeout": model_error("timeout"),
    "outage": model_error("outage"),
    "content_filter": model_error("content_filter"),
    "length": model_error("length"),
    "stream_cut": model_error("stream_cut"),
}
_IN_PROSE = "times100", "over_limit"
UNKNOWN_CALL = Call("unknown_tool")


class ScriptFaults:
    """For one run of a sweep."""

    def __init__(self, context: Context, scripts: Collection[Script], clean: CleanRun) -> None:
        self._injector, self._log = context.injector, context.timeline.log
        self._numbering, self._hindsight = Numbering(scripts, clean.turns), Hindsight(self._log)
        self._clean = clean

    def vary(self, turn: ModelTurn, before: Place | None) -> tuple[list[ModelTurn], bool]:
        """The turns to play in place of this one, and whether it is still due after them."""
        assert turn.turn
        at = _Turn(turn, turn.turn, self._clean, before, len(self._log.records), self._hindsight)
        with ExitStack() as stack:
            name = self._numbering.turn(turn.turn)
            fault = stack.enter_context(self._injector.at("model", name, at.choices, like=at.likeness))
            if fault and (first := at.instead(fault)):
                return [first], True
            on_calls = []
            for place, call in enumerate(() if turn.reply.failed else turn.reply.calls):
                tool, number = tool_key(call.tool), self._numbering.call(turn.turn, place, call)
                like = repr((tool, turn.request.agent, sorted(call.arguments)))
                point = self._injector.at("call", tool, partial(at.call_choices, call), number, like=like)
                on_calls.append(stack.enter_context(point))
        if any(on_calls):
            return at.with_mistaken_calls(on_calls), False
        return [at.with_mistaken_answer(fault) if fault else turn], False


@dataclass
class _Turn:
    """What can go wrong with one turn. Hindsight picks the faults worth a run; playing one needs only its id."""

    turn: ModelTurn
    id: TurnId
    clean: CleanRun
    before: Place | None
    step: int
    hindsight: Hindsight

    @property
    def likeness(self) -> str:
        request, reply = self.turn.request, self.turn.reply
        role = next((message.text[:200] for message in request.messages[:1] if message.role == "system"), "")
        fields = self._structured.fields if self._structured else None
        said = [call.tool for call in reply.calls[:3]] or (list(fields) if isinstance(fields, dict) else [])
        return repr((request.agent, request.tools, re.sub(r"\w*\d\w*", "", role), said))

    def choices(self) -> Iterator[Choice]:
        request, reply = self.turn.request, self.turn.reply
        if reply.failed:
            return
        self.hindsight.catch_up()
        yield from (kind for kind in _SERVICE if kind != "stream_cut" or request.streamed)
        if self.hindsight.bindings and not reply.calls:
            binding = self.hindsight.led_to(self.id) or next(iter(self.hindsight.bindings.values()))
            yield from _offered(self._answers_mistakes(), binding)
            if not self._structured and verdicts.flipped(reply.text):
                yield "flipped"
            if not self._structured and self.hindsight.led_to(self.id):  # an app may read the amount out of prose
                yield from (kind for kind in _IN_PROSE if self._prose_with(kind) != reply.text)
        follower = self.hindsight.followers.get(self.id)
        on_offer = () if request.tool_choice == "none" else request.tools
        for tool in on_offer:  # once in a conversation, when the model has done all that it was asked
            is_last_chance = not (follower and tool in follower.request.tools)
            if is_last_chance and tool_key(tool) in self.hindsight.bindings and self._unasked(tool):
                yield "unasked", tool
        yield from self._reactions()

    def call_choices(self, call: Call) -> Iterator[Choice]:
        self.hindsight.catch_up()
        if binding := self._binding(call, self.id):
            yield from _offered(self._mistakes(call), binding)
            request = self.turn.request
            ruled_out = ["doubled", "after_unknown"] * (not request.parallel)
            ruled_out += ["skipped"] * (request.tool_choice == "required")
            yield from (kind for kind in ("repeated", "doubled", "skipped", "after_unknown") if kind not in ruled_out)
        elif self.hindsight.bindings and self.id not in self.hindsight.followers:
            # The model is never told how this call went: it is a structured answer in the form of a call.
            yield from _offered(self._mistakes(call), next(iter(self.hindsight.bindings.values())))

    def instead(self, fault: Fault) -> ModelTurn | None:
        """What the model does first, if this fault puts off the turn."""
        turn = self.turn
        if failure := _SERVICE.get(fault.kind):
            return replace(turn, reply=replace(turn.reply, failure=failure.failure) if fault.kind in CUTS else failure)
        if fault.kind == "unasked" and (call := self._unasked(fault.detail)):
            return ModelTurn(turn.request, Reply(calls=(call,)), follows=turn.follows)
        if fault.kind == "again" and self.before and (calls := self._calls_to_retry()):
            earlier = replace(self.before.played, request=turn.request, reply=Reply(calls=calls))
            for mistake in self._changes(calls[0]):
                if mistake.detail == fault.detail:
                    changed = Reply(calls=(Call(calls[0].tool, mistake.made_in(calls[0].arguments)),))
                    return replace(earlier, reply=changed, mutations=(mistake.mutation, *earlier.mutations))
            return earlier
        return None

    def with_mistaken_answer(self, fault: Fault) -> ModelTurn:
        turn = self.turn
        if self._structured and (mistake := _find(self._answers_mistakes(), fault)):
            text = self._structured.text_with(mistake.made_in(self._structured.fields))
            return replace(turn, reply=Reply(text), mutations=(mistake.mutation,))
        if fault.kind == "flipped" and (flipped := verdicts.flipped(turn.reply.text)):
            return replace(turn, reply=Reply(flipped))
        if fault.kind in _IN_PROSE and not fault.detail:
            return replace(turn, reply=Reply(self._prose_with(fault.kind)))
        return turn

    def with_mistaken_calls(self, faults: Sequence[Fault | None]) -> list[ModelTurn]:
        """A turn left with no call is dropped, so the model goes straight on to its closing words."""
        turn = self.turn
        now: list[Call] = []
        again: list[Call] = []
        mutations: tuple[tuple[str, object], ...] = ()
        for call, fault in zip(turn.reply.calls, faults, strict=True):
            if fault and fault.detail and (mistake := _find(self._mistakes(call), fault)):
                call, mutations = Call(call.tool, mistake.made_in(call.arguments)), (*mutations, mistake.mutation)
            kind = fault.kind if fault else ""
            now += {"skipped": [], "doubled": [call, call], "after_unknown": [UNKNOWN_CALL, call]}.get(kind, [call])
            again += [call] if kind == "repeated" else []
        first = [replace(turn, reply=replace(turn.reply, calls=tuple(now)), mutations=mutations)] if now else []
        return [*first, *(replace(turn, reply=Reply(calls=(call,))) for call in again)]

    def _prose_with(self, kind: str) -> str:
        change = self._known.over_limit if kind == "over_limit" else Decimal(100).__mul__
        return each_changed(self.turn.reply.text, change)

    def _reactions(self) -> Iterator[Choice]:
        """After a tool's error, real models mostly ask again: as before, or with an argument changed."""
        before = self.before
        if not (before and (calls := self._calls_to_retry()) and (binding := self._binding(calls[0], before.id))):
            return
        results = self.turn.request.tool_results[-len(before.played.reply.calls) :]
        if self.hindsight.tool_failed(before.step + 1, self.step, results):
            if calls != self.turn.reply.calls:
                yield "again"
            changes = self._changes(calls[0])
            money = money_paths(changes, binding.money)
            others = [each for each in changes if each.path not in money]
            for change in *ends([each for each in changes if each.path in money], 3), *ends(others, 3):
                yield "again", change.detail

    def _calls_to_retry(self) -> tuple[Call, ...]:
        """Those of the turn before: the bound ones, or all if the model knows the tool by another name."""
        self.hindsight.catch_up()
        calls = self.before.played.reply.calls if self.before and not self.before.played.reply.failed else ()
        return tuple(call for call in calls if tool_key(call.tool) in self.hindsight.bindings) or calls

    def _changes(self, call: Call) -> list[Mistake]:
        """One small change to each value. A model that was refused tries less money, not more."""
        return list({each.path: each for each in self._mistakes(call) if each.kind in ("changed", "lowered")}.values())

    def _unasked(self, tool: str) -> Call | None:
        """A call from the tool's schema. If the model has already called the tool, that call about another record."""
        earlier = (call for message in self._history for call in message.calls)
        made = [call for call in (*earlier, *self.turn.reply.calls) if tools.is_same(call.tool, tool)]
        if not made:
            schema = {**self._schema(tool), "type": "object"}
            return Call(tool, schemas.example(tool, schema, schema, self._known)) if "properties" in schema else None
        swaps = (each for each in self._mistakes(made[-1]) if each.kind.startswith("swapped"))
        others = (Call(tool, each.made_in(made[-1].arguments)) for each in swaps if isinstance(each.value, str))
        return next((call for call in others if call not in made), None)

    def _binding(self, call: Call, id: TurnId) -> Binding | None:
        return self.hindsight.bindings.get(tool_key(call.tool)) or self.hindsight.led_to(id)

    def _mistakes(self, call: Call) -> list[Mistake]:
        if (key := (self.id, repr(call))) not in self.clean.mistakes:
            found = mistakes(call.arguments, self._schema(call.tool), self._known) if call.raw is None else ()
            self.clean.mistakes[key] = list(found)
        return self.clean.mistakes[key]

    def _answers_mistakes(self) -> list[Mistake]:
        return list(mistakes(self._structured.fields, {}, self._known)) if self._structured else []

    def _schema(self, tool: str) -> Any:
        offered = self.turn.request.schemas
        return offered.get(tools.as_offered(tool, offered), {})

    @property
    def _history(self) -> Sequence[Message]:
        """As on the clean run, so that a mistake's id means the same after other faults."""
        return self.clean.requests.get(self.id, self.turn.request).messages

    @cached_property
    def _structured(self) -> verdicts.Structured | None:
        return None if self.turn.reply.calls else verdicts.structured(self.turn.reply.text)

    @cached_property
    def _known(self) -> Known:
        self.hindsight.catch_up()
        records = self.clean.records or self.hindsight.log.records
        limit = cache(partial(over_limit, records=records, bindings=self.hindsight.bindings))
        return Known(self._history, self.hindsight.orders(self.step), limit)


def _offered(found: Sequence[Mistake], binding: Binding) -> Iterator[Choice]:
    money = money_paths(found, binding.money)
    return ((each.kind, each.detail) for each in found if each.kind not in ON_MONEY or each.path in money)


def _find(found: Sequence[Mistake], fault: Fault) -> Mistake | None:
    return next((each for each in found if (each.kind, each.detail) == (fault.kind, fault.detail)), None)
