"""How a call of one of the app's functions reads as an effect."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pytest_loopgrid.timeline import Effect
from pytest_loopgrid.timeline.values import attributes, flattened, snapshot

Renaming = Mapping[str, str] | Callable[..., Mapping[str, Any]]
RECEIPT: Any = object()


@dataclass(frozen=True)
class Replacement:
    tool: str
    returns: object
    arguments: Renaming | None
    idempotency_key: str | None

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

    def result(self, receipt: str, given: dict[str, Any]) -> object:
        if inspect.isroutine(self.returns):
            return _call_by_name(self.returns, given | {"receipt": receipt})
        return receipt if self.returns is RECEIPT else self.returns

    def check(self, parameters: Mapping[str, inspect.Parameter], named: Collection[str]) -> None:
        """Refuse a name that the function does not have: a typo would leave that argument unaudited."""
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            return
        known, used = set(parameters), set(named)
        if callable(self.arguments):
            used = _required(self.arguments)
        elif self.arguments:
            known |= set(self.arguments.values())
            used |= set(self.arguments)
        if inspect.isroutine(self.returns):
            used |= _required(self.returns) - {"receipt"}
        if unknown := sorted(used - known):
            raise ValueError(f"the replaced function has no parameter {unknown[0]!r}; it has {', '.join(parameters)}")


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
