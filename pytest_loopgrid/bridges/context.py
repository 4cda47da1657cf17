"""The block in which an agent works on a decision."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, ContextDecorator, ExitStack
from copy import copy
from typing import Any, Generic, Self, TypeVar

from pytest_loopgrid.bridges.errors import BridgeError
from pytest_loopgrid.bridges.scope import DecisionScope

Owner = TypeVar("Owner")


class DecisionContext(ContextDecorator, Generic[Owner]):
    """For `with` or `async with`. Leaving it waits for Core, which the latter does off the event loop."""

    def __init__(
        self,
        bridge: Owner,
        scoped: Callable[[], AbstractContextManager[DecisionScope]],
        flavored: Callable[[BridgeError], BridgeError],
    ) -> None:
        self._bridge, self._scoped, self._flavored = bridge, scoped, flavored

    def _recreate_cm(self) -> Self:
        return copy(self)  # as a decorator, each call has a block of its own

    def __enter__(self) -> Owner:
        self._stack = ExitStack()
        self._scope = self._stack.enter_context(self._scoped())
        return self._bridge

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._leave(error)
        self._report(self._scope.gate.finish(error), error)

    async def __aenter__(self) -> Owner:
        return self.__enter__()

    async def __aexit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._leave(error)
        self._report(await asyncio.to_thread(self._scope.gate.finish, error), error)

    def _leave(self, error: BaseException | None) -> None:
        self._stack.close()
        if error is not None:
            self._scope.abandoned = True
            if self._scope.gate.ran and not isinstance(error, BridgeError):
                self._scope.gate.evidence.crashed(error)

    def _report(self, missing: BridgeError | None, error: BaseException | None) -> None:
        gate = self._scope.gate
        unmet = gate.unmet()
        if error is None:
            if problem := missing or unmet:
                raise self._flavored(problem)
        # The app must learn that the action ran, or it may take the error as a reason to start again.
        elif missing and gate.ran and isinstance(error, Exception) and not isinstance(error, type(missing)):
            raise self._flavored(missing) from error
