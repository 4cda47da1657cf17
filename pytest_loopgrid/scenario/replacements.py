"""The keys by which a scenario file puts stand-ins behind an app's functions and tools."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, Discriminator, Field, StrictBool, Tag

from pytest_loopgrid.scenario.matching import unset
from pytest_loopgrid.timeline.money import Unit
from pytest_loopgrid.yaml_file import Strict, Text


def _importable(name: str) -> str:
    if not all(part.isidentifier() for part in name.replace(":", ".", 1).split(".")) or name.isidentifier():
        raise ValueError(f"{name!r} should name a function as package.module:function")
    return name


Function = Annotated[str, AfterValidator(_importable)]


class ToolOptions(Strict):
    """The options of `sandbox.replace_tool`."""

    tool: Text = unset()
    returns: Any = "$receipt"
    """What the function returns. The text $receipt, anywhere in it, becomes the receipt id."""
    arguments: dict[str, Text] | Function = unset()
    """The tool's name for each parameter, or a function of the parameters that returns the tool's arguments."""
    money: str = "amount"
    idempotency_key: str | None = "idempotency_key"
    per_decision: int = Field(default=1, ge=1)
    free_text: list[str] = Field(default_factory=list)
    unit: Unit = "dollars"
    allow: StrictBool | Function = unset()
    """The calls that need no person: true for all, or a function of the tool's arguments."""
    raises: Function | list[Function] = unset()
    """The provider's own exception classes, as package.module:Class."""
    declined: Any = unset()
    """What the function returns when the provider declines, spelled as `returns` is."""


class ToolReplacement(ToolOptions):
    """The options of `sandbox.replace`."""

    tool: Text


class StripePayment(Strict):
    """The arguments of `payment`."""

    order: Text
    total: Decimal = Field(default=Decimal(100), gt=0)
    id: Text = unset()
    currency: Text = "usd"


class StripeSetup(Strict):
    """The options of `sandbox.stripe`, and the payments that can be refunded."""

    tool: Text = "refund"
    unit: Unit = "dollars"
    allow: StrictBool | Function = unset()
    payments: list[StripePayment] = Field(min_length=1)


class ReviewerReplacement(Strict):
    """The reviewer, in place of a function that returns something other than true and false."""

    approved: Any
    rejected: Any


def _kind_of_replacement(given: object) -> str:
    if not isinstance(given, dict):
        return "<name>"
    return "ReviewerReplacement" if given.keys() & {"approved", "rejected"} else "ToolReplacement"


AnyReplacement = Annotated[
    Annotated[Text, Tag("<name>")]
    | Annotated[ToolReplacement, Tag("ToolReplacement")]
    | Annotated[ReviewerReplacement, Tag("ReviewerReplacement")],
    Discriminator(_kind_of_replacement),
]
