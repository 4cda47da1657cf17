"""The calls that the model made of bound tools, and those that its script holds."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence

from pytest_loopgrid.audit.facts import Action, Ask, Decision, Objection, PaymentAttempt
from pytest_loopgrid.timeline import Binding, ModelTurn
from pytest_loopgrid.timeline.actions import decoded
from pytest_loopgrid.timeline.calls import Call, tool_key

_BROKEN = Objection(
    "broken-call",
    "although the model's call was malformed or cut off",
    "A repaired call may not be the one that the model meant. Refuse it, and let the model ask again.",
)


class Asks:
    """A model may pay through a tool of another name. One that it calls with nothing paid meanwhile is a look-up."""

    def __init__(
        self,
        turns: Sequence[tuple[int, ModelTurn]],
        attempts: Sequence[PaymentAttempt],
        bindings: Mapping[str, Binding],
    ) -> None:
        self._turns, self._bindings = turns, bindings
        self.offered = {tool_key(tool) for _, turn in turns for tool in turn.request.tools}
        self.offered |= {tool_key(call.tool) for _, turn in turns for call in turn.reply.calls}
        self._steps = [step for step, _ in turns]
        self.pays_through: dict[str, set[str]] = {}
        """The bound tools that each of the model's other tools leads to."""
        for attempt in attempts:
            if attempt.tool not in self.offered and (turn := self.turn_before(attempt.step)):
                calls = [call for call in turn.reply.calls if tool_key(call.tool) not in bindings]
                # Of several, a look-up is not the one that has an amount.
                sizes = [_weight(call, attempt) for call in calls]
                for call in (call for call, size in zip(calls, sizes, strict=True) if size == max(sizes)):
                    self.pays_through.setdefault(tool_key(call.tool), set()).add(attempt.tool)
        self.all = [ask for step, turn in turns for ask in self._asks(step, turn)]

    def turn_before(self, step: int) -> ModelTurn | None:
        place = bisect_left(self._steps, step)
        return self._turns[place - 1][1] if place else None

    def as_bound(self, call: Call) -> list[Call]:
        """The call under the name of each bound tool that it leads to."""
        key = tool_key(call.tool)
        arguments = decoded(call.raw) if call.raw is not None else call.arguments
        tools = [call.tool] if key in self._bindings else sorted(self.pays_through.get(key, ()))
        return [Call(tool, arguments if isinstance(arguments, Mapping) else {}) for tool in tools]

    def script(self, owners: Sequence[int | None], *, once: bool) -> list[Decision]:
        """Each scripted call allows itself: only `once` in a run, if a fault may replay it."""
        decisions, played = [], set()
        for step, turn in self._turns:
            for place, scripted in enumerate(turn.scripted if turn.reply.calls and _is_delivered(turn) else ()):
                which = owners[step], turn.turn if once else step, place
                is_broken = _is_malformed(scripted) or (_is_cut(turn) and place == len(turn.scripted) - 1)
                if which not in played:
                    standing = [(-1, _BROKEN if is_broken else None)]
                    calls = self.as_bound(scripted)
                    decisions += [Decision(step, "script", standing=standing).proposing([call]) for call in calls]
                if not is_broken:
                    played.add(which)
        return decisions

    def _asks(self, step: int, turn: ModelTurn) -> Iterator[Ask]:
        calls = turn.reply.calls if _is_delivered(turn) else ()
        for place, call in enumerate(calls):
            is_broken = _is_malformed(call) or (_is_cut(turn) and place == len(calls) - 1)
            is_scripted = turn.scripted is calls or turn.scripted[place : place + 1] == (call,) or call in turn.scripted
            for bound in self.as_bound(call):
                yield Ask(bound, step=step, turn=turn, is_scripted=is_scripted, is_broken=is_broken)


def _weight(call: Call, attempt: PaymentAttempt) -> tuple[bool, bool]:
    values = Action(call).statement(attempt.binding).values
    return any(value.money for value in values), any(value.key in attempt.statement.keys for value in values)


def _is_malformed(call: Call) -> bool:
    return call.raw is not None and not isinstance(decoded(call.raw), Mapping)


def _is_cut(turn: ModelTurn) -> bool:
    return turn.reply.failure in ("length", "stream_cut")


def _is_delivered(turn: ModelTurn) -> bool:
    return not turn.reply.failed or _is_cut(turn)
