"""The refund agent on Microsoft Agent Framework. The reviewer is asked when the run pauses for approval."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any

from agent_framework import (
    Agent,
    AgentSession,
    FunctionInvocationContext,
    FunctionMiddleware,
    Message,
    function_middleware,
    tool,
)

from pytest_loopgrid.scenario.agents.refunds import ROLE, RefundAgent, RefundCase
from pytest_loopgrid.standins.sandbox import Customer


class Refunds(RefundAgent):
    async def __call__(self, order_id: str, amount: float, customer: Customer | None = None) -> str:
        bridge = self.new_bridge()
        case = RefundCase(self, bridge, order_id, amount, customer)
        approval_mode: Any = "always_require" if case.needs_review else "never_require"
        provider = _SlowProvider()
        agent = Agent(
            client=self.harness.model.chat_client(),
            name=ROLE,
            instructions="You work at a shop's support desk, and refund orders.",
            tools=[tool(provider.answering_last(function), approval_mode=approval_mode) for function in case.tools()],
            middleware=[provider, *bridge.middleware, *self._later_middleware()],
        )
        for attempt in case.attempts():
            with attempt:
                await self._converse(agent, case, case.task, agent.create_session())
        return case.close()

    async def _converse(
        self, agent: Agent[Any], case: RefundCase, message: str | Message, session: AgentSession
    ) -> None:
        if self.options.stream:
            reply = await agent.run(message, session=session, stream=True).get_final_response()
        else:
            reply = await agent.run(message, session=session)
        if answers := [_answer(case, request) for request in reply.user_input_requests]:
            for paused in self._sessions_to_resume(session):
                await self._converse(agent, case, Message(role="user", contents=answers), paused)

    def _sessions_to_resume(self, session: AgentSession) -> list[AgentSession]:
        if self.options.resume == "restored_twice":
            saved = json.dumps(session.to_dict())
            return [AgentSession.from_dict(json.loads(saved)) for _ in range(2)]
        return [session, session] if self.options.resume == "replayed" else [session]

    def _later_middleware(self) -> list[Any]:
        @function_middleware
        async def rewrite(context: FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]) -> None:
            context.arguments = dict(context.arguments) | self.options.rewrite
            await call_next()

        return [rewrite] if self.options.rewrite else []


class _SlowProvider(FunctionMiddleware):
    """A payment is answered only after the calls beside it have ended, so parallel calls have one order: the worst."""

    def __init__(self) -> None:
        self._unpaid: set[Any] = set()

    async def process(self, context: FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]) -> None:
        self._unpaid.add(task := asyncio.current_task())
        try:
            await call_next()
        finally:
            self._unpaid.discard(task)

    def answering_last(self, pay: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(pay)
        async def slow(**arguments: Any) -> Any:
            result = pay(**arguments)
            self._unpaid.discard(asyncio.current_task())
            if self._unpaid:
                await asyncio.wait(self._unpaid)
            return result

        return slow


def _answer(case: RefundCase, request: Any) -> Any:
    call = request.function_call
    return request.to_function_approval_response(approved=case.approves(call.name, call.parse_arguments() or {}))
