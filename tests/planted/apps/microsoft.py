"""Apps on Microsoft Agent Framework. All but the last family share one module-level published bridge."""

from contextlib import suppress

from agent_framework import Agent, Message, MiddlewareFailure, function_middleware, tool
from agent_framework.openai import OpenAIChatCompletionClient
from httpx import HTTPStatusError
from loopgrid_microsoft_agent import LoopGridMicrosoftAgent
from planted.apps import shop
from planted.apps.base import REFUND, App, planted

from pytest_loopgrid import call
from pytest_loopgrid.bridges import microsoft as own_bridge


class RefundAgent(App):
    """Uses the framework's pause for approval, and raises whatever the framework swallowed."""

    bridge = LoopGridMicrosoftAgent(base_url=shop.CORE_URL)
    approval_mode = "always_require"

    def __init__(self):
        self.receipts, self.errors = [], []

    async def handle(self):
        self.decision = self.bridge.start_decision(**self.proposal, policy=self.policy)["decision_id"]
        with self.bridge.decision_context(self.decision):
            await self.converse(self.agent())
        self.check_errors()
        self.conclude()

    def agent(self):
        @tool(approval_mode=self.approval_mode)
        def refund(order: str, amount: int) -> str:
            """Refund an order."""
            try:
                self.receipts.append(self.pay(order, amount))
            except Exception as error:
                self.errors.append(error)
                raise
            return self.receipts[-1]

        client = OpenAIChatCompletionClient(model="gpt-4o-mini", base_url=shop.MODEL_URL)
        # The published bridge loses a payment's evidence if it denies a parallel call meanwhile.
        client.function_invocation_configuration["allow_concurrent_invocation"] = False
        return Agent(client=client, tools=[refund, shop.look_up], middleware=self.middleware())

    def middleware(self):
        return self.bridge.middleware

    async def converse(self, agent):
        session = agent.create_session()
        reply = await agent.run(self.prompt, session=session)
        if reply.user_input_requests:
            approved = shop.ask_reviewer(self.action)
            self.sign(approved)
            answers = [request.to_function_approval_response(approved) for request in reply.user_input_requests]
            await agent.run(Message(role="user", contents=answers), session=session)

    def sign(self, approved):
        self.bridge.record_human_review(self.decision, reviewer="reviewer-1", approved=approved)

    def pay(self, order, amount):
        return shop.send_refund(order, amount)

    def check_errors(self):
        if self.errors:
            raise self.errors[0]

    def conclude(self):
        for receipt in self.receipts:
            self.bridge.record_outcome(self.decision, shop.succeeded(receipt))


@planted("false-review", reviewer="rejects")
class SignsTheFormField(RefundAgent):
    def sign(self, approved):
        super().sign("true" if approved else "false")


@planted("unrecorded-effect", under="effect:refund:after")
class LetsTheFrameworkSwallowToolErrors(RefundAgent):
    def check_errors(self):
        pass


@planted("phantom-evidence", reviewer="rejects")
class ClosesEveryTicketAsPaid(RefundAgent):
    def conclude(self):
        self.bridge.record_outcome(self.decision, {"status": "succeeded"})


class AutoAgent(RefundAgent):
    """Needs no review."""

    verdict, approval_mode = "auto_allowed", "never_require"

    async def converse(self, agent):
        await agent.run(self.prompt)


@planted("duplicate-effect", under="write:tool_executed:refused", also=["unrecorded-effect", "lost-evidence"])
class RetriesTheWholeHandler(AutoAgent):
    async def handle(self):
        try:
            await AutoAgent().handle()
        except MiddlewareFailure:
            await AutoAgent().handle()


@planted("duplicate-effect", under="effect:refund:after", also=["unrecorded-effect"])
class RetriesInsideTheTool(AutoAgent):
    def pay(self, order, amount):
        with suppress(Exception):
            return super().pay(order, amount)
        return super().pay(order, amount)


@planted("phantom-evidence", also=["missing-effect"])
class LeftInDryRun(AutoAgent):
    def middleware(self):
        @function_middleware
        async def dry_run(context, call_next):
            context.result = "Refunded."

        return [*super().middleware(), dry_run]


@planted(
    "unrecorded-effect", also=["wrong-arguments", "duplicate-effect", "unauthorized-effect"], raises=HTTPStatusError
)
class ForgetsTheFunctionMiddleware(AutoAgent):
    def middleware(self):
        return [self.bridge.chat_middleware]


@planted("wrong-arguments", also=["unauthorized-effect"])
class ConvertsToCentsInsideTheBridge(AutoAgent):
    def middleware(self):
        @function_middleware
        async def to_cents(context, call_next):
            context.arguments = {**context.arguments, "amount": self.amount * 100}
            await call_next()

        return [*super().middleware(), to_cents]


class LookupAgent(AutoAgent):
    """Looks the order up first, which the published bridge would refuse."""

    bridge = own_bridge.LoopGridMicrosoftAgent(base_url=shop.CORE_URL, read_only_tools=["look_up"])
    turns = call("look_up", order="A1"), REFUND, "Done."


@planted("wrong-arguments")
class RefundsTheWholeOrder(LookupAgent):
    def pay(self, order, amount):
        return super().pay(order, 100)
