"""How turns are spelled in files: in scenarios and in recorded scripts alike."""

from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from pytest_loopgrid.standins.model.answer import as_json
from pytest_loopgrid.standins.model.script import as_reply, model_error
from pytest_loopgrid.timeline import Reply
from pytest_loopgrid.timeline.calls import Call
from pytest_loopgrid.timeline.conversation import Failure
from pytest_loopgrid.yaml_file import Strict, Text


class StoredCall(Strict):
    """`{call: refund, arguments: {amount: 25}}`, or `{call: refund, raw: "{amount"}` for malformed arguments."""

    call: str = Field(min_length=1)
    arguments: dict[str, Any] = Field(default_factory=dict)
    raw: Text | None = None

    @model_validator(mode="after")
    def _one_kind_of_arguments(self) -> Self:
        if self.arguments and self.raw is not None:
            raise ValueError("a call has `arguments` or `raw`, not both")
        return self

    def as_call(self) -> Call:
        return Call(self.call, self.arguments, self.raw)


def _kind(value: object) -> str | None:
    if isinstance(value, dict):
        return "<error>" if value.keys() & {"error", "model_error"} else "<call>"
    return "<text>" if isinstance(value, str) else "<list>" if isinstance(value, list) else None


def _one_of(kinds: str) -> Discriminator:
    message = f"expected {kinds}. Put quotes around text that reads as a number, true, false or null"
    return Discriminator(_kind, custom_error_type="turn", custom_error_message=message)


_Text = Annotated[str, Tag("<text>")]
_Call = Annotated[StoredCall, Tag("<call>")]
_Parts = Annotated[list[Annotated[_Text | _Call, _one_of("text or a call")]], Field(min_length=1), Tag("<list>")]


class StoredError(Strict):
    """`{error: 500}`, `{error: timeout}`, or `{error: length, turn: ...}` for a turn that is cut short."""

    error: Annotated[int, Field(ge=400, le=599)] | Failure
    turn: Annotated[_Text | _Call | _Parts, _one_of("text, a call or a list of both")] | None = None

    @field_validator("error", mode="before")
    @classmethod
    def _known(cls, error: Any) -> Any:
        model_error(error)  # one message, where the union would give one for each of its members
        return error

    @model_validator(mode="after")
    def _fits(self) -> Self:
        read_turn(self)
        return self


StoredTurn = Annotated[
    _Text | _Call | _Parts | Annotated[StoredError, Tag("<error>")], _one_of("text, a call, a list of both or an error")
]


def read_turn(turn: StoredTurn) -> Reply:
    if isinstance(turn, StoredError):
        return model_error(turn.error, None if turn.turn is None else read_turn(turn.turn))
    parts = turn if isinstance(turn, list) else [turn]
    return as_reply([part if isinstance(part, str) else part.as_call() for part in parts])


def spell_turn(reply: Reply) -> object:
    """The plain data that `StoredTurn` reads back as this reply."""
    if reply.failed:
        cut = {"turn": spell_turn(Reply(reply.text, reply.calls))} if reply.text or reply.calls else {}
        return {"error": reply.status or reply.failure, **cut}
    parts: list[object] = [reply.text] if reply.text or not reply.calls else []
    for call in reply.calls:
        arguments = {"arguments": as_json(call.arguments)} if call.raw is None else {"raw": call.raw}
        parts.append({"call": call.tool, **arguments})
    return parts[0] if len(parts) == 1 else parts
