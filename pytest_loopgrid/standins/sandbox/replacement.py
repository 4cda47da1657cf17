"""How a call of one of the app's functions reads as an effect."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypedDict, get_args

from pytest_loopgrid.faults import check_choice
from pytest_loopgrid.standins.sandbox.failures import Failures, Raises, checked, instance, is_raisable
from pytest_loopgrid.standins.sandbox.ledger import DECLINED, Provider
from pytest_loopgrid.timeline import Binding, Effect
from pytest_loopgrid.timeline.money import Unit
from pytest_loopgrid.timeline.values import attributes, flattened, snapshot

Renaming = Mapping[str, str] | Callable[..., Mapping[str, Any]]
RECEIPT: Any = object()
_UNKNOWN = object()


Allow = bool | Callable[..., object] | None


class ReplaceOptions(TypedDict, total=False):
    """Of `replace` and `replace_tool`."""

    returns: object
    """A value, or a function of the parameters and of `receipt`."""
    arguments: Renaming | None
    """Renames the parameters to the tool's, or is a function of them that returns the tool's arguments."""
    money: str
    unit: Unit
    allow: Allow
    """True, or a function of the tool's arguments: the calls that need no person."""
    idempotency_key: str | None
    per_decision: int
    free_text: Collection[str]
    raises: Raises
    declined: object
    """Like `returns`, or an exception."""


@dataclass(frozen=True)
class Replacement:
    tool: str
    returns: object = RECEIPT
    arguments: Renaming | None = None
    money: str = "amount"
    unit: Unit = "dollars"
    allow: Allow = None
    idempotency_key: str | None = "idempotency_key"
    per_decision: int = 1
    free_text: Collection[str] = ()
    raises: Raises = None
    declined: object = _UNKNOWN

    def __post_init__(self) -> None:
        check_choice("a unit", self.unit, get_args(Unit))
        if self.per_decision < 1:
            raise ValueError(f"per_decision is at least 1, not {self.per_decision}")
        if not (self.allow is None or isinstance(self.allow, bool) or callable(self.allow)):
            raise TypeError(f"allow is True, or a function of the tool's arguments, not {self.allow!r}")
        if inspect.iscoroutinefunction(self.allow):
            raise TypeError("allow cannot be async")
        Failures.of(self.raises)
        if is_raisable(self.declined):
            checked(self.declined)

    @cached_property
    def failures(self) -> Failures:
        return Failures.of(self.raises)

    @cached_property
    def binding(self) -> Binding:
        free_text = frozenset([self.free_text] if isinstance(self.free_text, str) else self.free_text)
        allows = self.allows if callable(self.allow) else None
        return Binding(self.tool, self.money, self.per_decision, free_text, self.unit, allows=allows)

    def effect(self, passed: dict[str, Any], defaults: dict[str, Any]) -> Effect:
        given = defaults | passed
        if callable(self.arguments):
            passed, defaults = dict(_call_by_name(self.arguments, given)), {}
        elif self.arguments:
            passed, defaults = _renamed(passed, self.arguments), _renamed(defaults, self.arguments)
        arguments, implied = snapshot(passed), snapshot(defaults)
        implied |= {name: item for value in arguments.values() for name, item in attributes(value).items()}
        key = (flattened(snapshot(given)) | flattened(implied | arguments)).get(self.idempotency_key or "")
        if self.idempotency_key in arguments:
            implied[self.idempotency_key] = arguments.pop(self.idempotency_key)
        return Effect(self.tool, arguments, idempotency_key=key, implied=implied, given=snapshot(given))

    def allows(self, effect: Effect) -> bool | None:
        if not callable(self.allow):
            return self.allow
        return bool(_call_by_name(self.allow, {**effect.given, **flattened({**effect.implied, **effect.arguments})}))

    def provider(self, given: dict[str, Any], no_reply: Callable[[], Exception] | None = None) -> Provider:
        failures = Failures(self.failures.own, no_reply)
        return Provider(partial(_answer, self.returns, given), partial(self._decline, given), failures)

    def can_decline(self, result: object) -> bool:
        """Only where the test has said, or its result shows, what a decline looks like."""
        return self.declined is not _UNKNOWN or _has_status(result)

    def _decline(self, given: dict[str, Any], receipt: str) -> object:
        if isinstance(self.declined, Exception | type) and is_raisable(self.declined):
            return instance(self.declined)
        if self.declined is not _UNKNOWN:
            return _answer(self.declined, given, receipt)
        usual: Any = _answer(self.returns, given, receipt)
        return {**usual, "status": DECLINED["status"]} if _has_status(usual) else DECLINED.copy()

    def check(self, parameters: Mapping[str, inspect.Parameter]) -> None:
        """Refuse a name that the function does not have: a typo would leave that argument unaudited."""
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        if not takes_any and (unknown := self.unknown_among(parameters)):
            raise ValueError(unknown)

    def unknown_among(self, parameters: Collection[str]) -> str | None:
        """What to say if an option names something that is not one of these."""
        named = {self.money, self.idempotency_key or self.money, *self.binding.free_text}
        known, used = set(parameters), named - {"amount", "idempotency_key"}
        if callable(self.arguments):
            used = _required(self.arguments)
        elif self.arguments:
            known |= set(self.arguments.values())
            used |= set(self.arguments)
        for answer in self.returns, self.declined:
            if inspect.isroutine(answer):
                used |= _required(answer) - {"receipt"}
        if unknown := sorted(used - known):
            return f"the replaced function has no parameter {unknown[0]!r}; it has {', '.join(parameters)}"
        return None


def _answer(stated: object, given: dict[str, Any], receipt: str) -> object:
    if inspect.isroutine(stated):
        return _call_by_name(stated, given | {"receipt": receipt})
    return receipt if stated is RECEIPT else _copied(stated)


def _copied(value: object) -> object:
    """The app may change what it is given. Objects other than plain containers stay themselves."""
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return [*map(_copied, value)] if type(value) is list else value


def _has_status(result: object) -> bool:
    return isinstance(result, Mapping) and isinstance(result.get("status"), str)


def _renamed(values: dict[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {names.get(name, name): value for name, value in values.items()}


def _required(function: Callable[..., object]) -> set[str]:
    parameters = inspect.signature(function).parameters.values()
    gathering = inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL
    return {each.name for each in parameters if each.default is each.empty and each.kind not in gathering}


def _call_by_name(function: Callable[..., Any], values: dict[str, Any]) -> Any:
    parameters = inspect.signature(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return function(**{name: value for name, value in values.items() if takes_all or name in parameters})
