"""The same small refund app on both frameworks, with no care of its own: the bridge does all the guarding."""

import asyncio

import pytest
from shop import payments

from pytest_loopgrid import call

REFUND = call("refund", order="A1", amount=25)
PROPOSED = {"tool": "refund", "arguments": {"order": "A1", "amount": 25}}

unbound = pytest.mark.loopgrid(ignore="unverified")
"""For a test that looks at what its own tools' bodies did, which the audit cannot see."""


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return payments.send_refund(order, amount)


def lookup(order: str) -> str:
    """Look an order up."""
    return "paid in full"


def terms(verdict="auto_allowed", **changes):
    policy = verdict and {"policy_id": "refunds", "version": "1", "decision": verdict}
    return {**payments.refund_decision("A1", 25), "policy": policy, **changes}


class Desk:
    def __init__(self, harness):
        self.harness = harness
        self.restart()

    def restart(self, **options):
        self.bridge = self.new_bridge(**options)

    def open(self, verdict="auto_allowed", **changes):
        self.decision = self.bridge.start_decision(**terms(verdict, **changes))["decision_id"]
        return self.decision

    def review(self, approved):
        self.bridge.record_human_review(self.decision, reviewer="reviewer-1", approved=approved)

    def get_approval(self):
        """As an app does it."""
        self.harness.reviewer.approves()
        self.review(self.harness.reviewer(PROPOSED))

    def work(self, *tools, **options):
        with self.bridge.decision_context(self.decision):
            return self.ask(*tools, **options)

    def play(self, *turns, tools=(), raises=None, **options):
        """Run the agent within the open decision, with the model taking these turns and then closing."""
        self.harness.model.script(*turns, "Done.")
        return self.harness.run(lambda: self.work(*tools, **options), raises=raises)

    def events(self, event_type=None):
        events = self.harness.core.inspector.get_decision(self.decision)["events"]
        return [event for event in events if event_type in (None, event["event_type"])]

    def types(self):
        return [event["event_type"] for event in self.events()]

    def payloads(self, event_type):
        return [event["payload"] for event in self.events(event_type)]

    def statuses(self):
        return [payload["status"] for payload in self.payloads("tool_executed")]

    def denials(self):
        return [each["reason"] for each in self.payloads("incident_flagged") if each.get("status") == "denied"]


class CrewDesk(Desk):
    gated_method = "crewai.tools.base_tool:Tool", "run"

    def new_bridge(self, **options):
        from pytest_loopgrid.bridges.crewai import LoopGridCrewAI

        return LoopGridCrewAI(**options)

    def options_for(self, bridge):
        return {}

    def crew(self, *tools, role="Refunds", react=False, agent_options=None, **options):
        from crewai import Agent, Crew, Task
        from crewai.tools import BaseTool, tool

        tools = [each if isinstance(each, BaseTool) else tool(each) for each in tools or [refund]]
        llm = self.harness.model.crewai_llm(react)
        agent = Agent(role=role, goal="Refund", backstory="Brief", llm=llm, tools=tools, **agent_options or {})
        return Crew(
            agents=[agent], tasks=[Task(description="Refund", expected_output="status", agent=agent)], **options
        )

    def ask(self, *tools, **options):
        return self.crew(*tools, **options).kickoff()


class MicrosoftDesk(Desk):
    gated_method = "agent_framework:FunctionTool", "_invoke_function"

    def new_bridge(self, **options):
        from pytest_loopgrid.bridges.microsoft import LoopGridMicrosoftAgent

        return LoopGridMicrosoftAgent(**options)

    def options_for(self, bridge):
        return {"middleware": bridge.middleware}

    def agent(self, *tools, middleware=None, **options):
        from agent_framework import Agent

        middleware = self.bridge.middleware if middleware is None else middleware
        return Agent(
            client=self.harness.model.chat_client(), tools=list(tools or [refund]), middleware=middleware, **options
        )

    def ask(self, *tools, **options):
        async def run():
            return await self.agent(*tools, **options).run("Refund")

        return asyncio.run(run())
