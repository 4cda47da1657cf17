"""The ways in which Core turns a request down."""

from typing import Any

from pytest_loopgrid.standins.core.messages import CoreReply


class Refusal(Exception):
    """An error answer, whose body is `{"detail": detail}`."""

    def __init__(self, status: int, detail: Any) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail

    def reply(self) -> CoreReply:
        return CoreReply(self.status, {"detail": self.detail})


class Conflict(Refusal):
    """A refusal by the lifecycle or the idempotency rules."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(409, {"code": code, "message": message})


class Crash(Refusal):
    """An input on which the real Core answers 500. This one refuses it, says why, and tells its watchers."""

    def __init__(self, field: str, problem: str, status: int = 422) -> None:
        self.message = f"{field} {problem}: the real Core would answer 500 and store nothing"
        error = {"type": "breaks_core", "loc": ["body", *field.split(".")], "msg": self.message}
        super().__init__(status, [error] if status == 422 else self.message)

    def reply(self) -> CoreReply:
        return CoreReply(self.status, {"detail": self.detail}, breaks=[self.message])
