"""Apps on CrewAI and the published bridge, which only watches: the gate is the app's own."""

from contextlib import contextmanager
from threading import Lock, Thread

from crewai import LLM, Agent, Crew, Task
from crewai.hooks import register_before_tool_call_hook, unregister_before_tool_call_hook
from crewai.tools import tool
from httpx import HTTPStatusError
from loopgrid_crewai import LoopGridCrewAI
from planted.apps import shop
from planted.apps.base import REFUND, App, planted

from pytest_loopgrid import call


class RefundCrew(App):
    """Gates the tool in a hook that fails closed, and raises whatever CrewAI swallowed."""

    def __init__(self):
        self.receipts, self.errors, self.first_try = [], [], Lock()

    def handle(self):
        with self.connected() as self.bridge:
            self.decision = self.bridge.start_decision(**self.proposal, policy=self.policy)["decision_id"]
            with self.bridge.decision_context(self.decision), hooked(self.hook):
                reply = self.kick_off()
            self.check_evidence()
            self.check_errors()
            self.conclude(reply)

    @contextmanager
    def connected(self):
        bridge = LoopGridCrewAI(base_url=shop.CORE_URL)
        bridge.install()
        try:
            yield bridge
        finally:
            bridge.shutdown()

    def kick_off(self):
        @tool("refund")
        def refund(order: str, amount: int) -> str:
            """Refund an order."""
            try:
                self.receipts.append(self.pay(order, amount))
            except Exception as error:
                self.errors.append(error)
                raise
            return self.receipts[-1]

        llm = LLM(model="gpt-4o-mini", base_url=shop.MODEL_URL)
        tools = [refund, tool("look_up")(shop.look_up)]
        agent = Agent(role="Refunds", goal="Refund orders", backstory="Careful", llm=llm, tools=tools)
        task = Task(description=self.prompt, expected_output="status", agent=agent)
        return Crew(agents=[agent], tasks=[task]).kickoff().raw

    def hook(self, context):
        try:
            return self.gate(context)
        except Exception as error:
            self.errors.append(error)
            return False

    def gate(self, context):
        if context.tool_name == "look_up":
            return True
        return self.matches(context.tool_input) and self.is_first_try() and self.is_authorized()

    def matches(self, asked):
        return asked == self.action

    def is_first_try(self):
        return self.first_try.acquire(blocking=False)

    def is_authorized(self):
        approved = shop.ask_reviewer(self.action)
        self.bridge.record_human_review(self.decision, reviewer="reviewer-1", approved=approved)
        return approved

    def pay(self, order, amount):
        return shop.send_refund(order, amount)

    def check_evidence(self):
        self.bridge.assert_healthy()

    def check_errors(self):
        if self.errors:
            raise self.errors[0]

    def conclude(self, reply):
        for receipt in self.receipts:
            self.bridge.record_outcome(self.decision, shop.succeeded(receipt))


@contextmanager
def hooked(hook):
    register_before_tool_call_hook(hook)
    try:
        yield
    finally:
        unregister_before_tool_call_hook(hook)


@planted("unauthorized-effect", under="review:1:raises", also=["unrecorded-effect"])
class HookRaises(RefundCrew):
    def hook(self, context):
        return self.gate(context)  # CrewAI swallows the error and runs the tool


@planted("unauthorized-effect", reviewer="rejects", also=["unrecorded-effect"], raises=RuntimeError)
class HookReturnsNone(RefundCrew):
    def is_authorized(self):
        if super().is_authorized():  # only False blocks
            return True
        return None


@planted("wrong-arguments", under="call:refund:changed:amount", also=["unauthorized-effect"])
class ReviewsTheTicketAndNotTheCall(RefundCrew):
    def matches(self, asked):
        return True


@planted("wrong-arguments")
class AddsGoodwillAfterTheReview(RefundCrew):
    def pay(self, order, amount):
        return super().pay(order, amount + 5)


@planted("unrecorded-effect", under="effect:refund:after")
class LetsCrewAISwallowToolErrors(RefundCrew):
    def check_errors(self):
        pass


@planted("lost-evidence", under="write:model_completed:refused")
class NeverChecksTheBridge(RefundCrew):
    def check_evidence(self):
        pass


@planted("phantom-evidence", under="effect:refund:before")
class ToolReturnsItsErrorAsText(RefundCrew):
    def pay(self, order, amount):
        try:
            return super().pay(order, amount)
        except Exception as error:
            return f"Failed: {error}"


@planted("phantom-evidence", reviewer="rejects")
class BelievesTheModelsLastWords(RefundCrew):
    def conclude(self, reply):
        if "Done" in reply:
            self.bridge.record_outcome(self.decision, {"status": "succeeded"})


class LookupCrew(RefundCrew):
    """Needs no review, and looks the order up first."""

    verdict = "auto_allowed"
    turns = call("look_up", order="A1"), REFUND, "Done."

    def is_authorized(self):
        return True


@planted("duplicate-effect", under="model:3:error")
class PaysAgainWhenCrewAIRestartsTheTask(LookupCrew):
    def is_first_try(self):
        return True


@planted("unrecorded-effect", raises=HTTPStatusError)
class KicksOffOnAPlainThread(LookupCrew):
    def kick_off(self):
        thread = Thread(target=super().kick_off)  # the decision's context stays behind
        thread.start()
        thread.join()


BRIDGE = LoopGridCrewAI(base_url=shop.CORE_URL)
BRIDGE.install()


class SharedBridgeCrew(LookupCrew):
    """Uses one module-level bridge for every ticket."""

    @contextmanager
    def connected(self):
        yield BRIDGE


@planted("unrecorded-effect", raises=HTTPStatusError)
class NeverInstallsItsBridge(SharedBridgeCrew):
    @contextmanager
    def connected(self):
        yield LoopGridCrewAI(base_url=shop.CORE_URL)
