"""How the built-in agents can be set up, and what they can be asked."""

from decimal import Decimal
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, field_validator, model_validator

from pytest_loopgrid.standins.core.rules.privacy import PrivacyMode
from pytest_loopgrid.yaml_file import Strict, Text, as_written

Framework = Literal["crewai", "microsoft"]
BridgeName = Literal["own", "published"]
Mistake = Literal["skips_review", "hides_tool_errors", "trusts_the_model", "cites_first_receipt", "signs_email"]

_ONLY_ON: dict[str, Framework] = {"react": "crewai", "cache": "crewai", "resume": "microsoft"}


def as_tool_arguments(given: Any) -> Any:
    """A file may say `order` for the tools' `order_id`, and may write an id such as 1001 without quotes."""
    if not isinstance(given, dict):
        return given
    spelling = "order_id" if "order_id" in given else "order"
    return dict(("order_id", as_written(value)) if name == spelling else (name, value) for name, value in given.items())


class RefundRequest(Strict):
    """The refund that the agent is asked for, and so proposes."""

    order_id: Text = "A1"
    amount: int | Annotated[float, Field(allow_inf_nan=False)] = 25

    @model_validator(mode="before")
    @classmethod
    def _respelled(cls, given: Any) -> Any:
        return as_tool_arguments(given)

    @field_validator("amount", mode="before")
    @classmethod
    def _exact(cls, amount: object) -> object:
        if isinstance(amount, bool):
            raise ValueError("should be a number")
        if isinstance(amount, Decimal):
            raise ValueError("has more digits than the agent's tool can carry")
        return amount


class Options(Strict):
    """How the built-in agent is set up."""

    policy: Text = "human_approval_required"
    """The verdict that it records. Only under human_approval_required does it ask the reviewer."""
    limit_usd: int | float | None = None
    """The limit of its authority."""
    privacy_mode: PrivacyMode = "redacted"
    review: Literal["once", "each_call"] = "once"
    """Show the reviewer the proposed action once, or each call that the model makes."""
    stream: bool = False
    runs: int = Field(default=1, ge=1, le=10)
    """How often it runs the agent under one decision."""
    retries: int = Field(default=0, ge=0, le=10)
    """How often it starts again, under the same decision, when the agent raises."""
    rewrite: dict[str, Any] = Field(default_factory=dict)
    """Arguments that a later hook or middleware changes."""
    mistakes: list[Mistake] = Field(default_factory=list)
    """Bugs to plant in the app."""
    react: bool = False
    """CrewAI only: call tools in ReAct text."""
    cache: bool = False
    """CrewAI only: cache tool results."""
    resume: Literal["once", "replayed", "restored_twice"] = "once"
    """Microsoft only: send the approval once, twice to one session, or to two copies of the paused session."""

    @property
    def frameworks(self) -> list[Framework]:
        """Those on which these options mean something."""
        return [framework for framework in get_args(Framework) if not self.foreign_to(framework)]

    def foreign_to(self, framework: Framework) -> list[str]:
        changed = self.model_dump(exclude_defaults=True)
        return [name for name in changed if _ONLY_ON.get(name, framework) != framework]
