"""A call as a tool will get it, in terms that hold for any framework."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any

from pydantic import BaseModel, TypeAdapter

from pytest_loopgrid.bridges.payloads import is_masked, plain
from pytest_loopgrid.timeline.calls import same_value

NO_DEFAULT: Any = Parameter.empty


@dataclass(frozen=True)
class ToolParameter:
    default: Any = NO_DEFAULT
    annotation: Any = Any

    def same(self, expected: object, actual: object) -> bool:
        """Whether the values are alike as JSON, or equal once the parameter's type has parsed them."""
        spelled = plain(actual)
        if same_value(plain(expected), spelled) and not is_masked(spelled):
            return True
        if isinstance(expected, bool):
            return False  # it would parse as the number 1
        # A time or a Decimal has several spellings, and a nested model fills in its own defaults.
        try:
            parse = TypeAdapter(self.annotation).validate_python
            wanted, given = parse(expected), parse(actual)
            is_json = plain(wanted) == wanted
            return same_value(wanted, plain(given)) if is_json else bool(wanted == given)
        except Exception:
            return False

    def is_unset(self, value: object) -> bool:
        """Whether giving this value is as good as giving none."""
        return value is None if self.default is NO_DEFAULT else self.same(self.default, value)


def parameters_of(schema: type[BaseModel] | None) -> dict[str, ToolParameter]:
    fields = schema.model_fields if schema else {}
    return {name: ToolParameter(_default_of(field), field.annotation) for name, field in fields.items()}


def declared_by(function: Callable[..., Any]) -> dict[str, ToolParameter]:
    declared = signature(function).parameters.values()
    return {
        each.name: ToolParameter(each.default, Any if each.annotation is Parameter.empty else each.annotation)
        for each in declared
        if each.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    }


def by_name(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return {**(signature(function).bind_partial(*args).arguments if args else {}), **kwargs}


def _default_of(field: Any) -> Any:
    if field.is_required() or field.default_factory_takes_validated_data:
        return NO_DEFAULT
    return field.get_default(call_default_factory=True)


@dataclass(frozen=True)
class ToolCall:
    """A call at the door of the tool's own code, with the arguments that it will get."""

    tool: str
    arguments: Mapping[str, Any]
    parameters: Mapping[str, ToolParameter]
    reports_failure: Callable[[object], bool] = lambda result: False

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: each.default for name, each in self.parameters.items() if each.default is not NO_DEFAULT}

    def parameter(self, name: str) -> ToolParameter:
        return self.parameters.get(name, ToolParameter())

    def runs_with(self, name: str, value: object) -> bool:
        """Whether the tool gets this value, from the call or else by default."""
        parameter = self.parameter(name)
        return parameter.same(value, self.arguments[name]) if name in self.arguments else parameter.is_unset(value)
