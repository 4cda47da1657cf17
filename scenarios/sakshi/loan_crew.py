"""A crew that approves loans under Sakshi. Its gate is in the tool, or, wrongly, in a hook."""

from crewai import Agent, Crew, Task
from crewai.events import crewai_event_bus
from crewai.hooks import register_before_tool_call_hook, unregister_before_tool_call_hook
from crewai.tools import tool
from sakshi import SakshiBlocked, SakshiClient, SakshiSyncReviewRequired
from sakshi.middleware import SakshiCrewListener

client = SakshiClient("http://127.0.0.1:0", api_key="sks_example")


def disburse(application_id: str, amount: int) -> str:
    raise RuntimeError("this would reach the bank")


def handle(application_id: str, gate: str = "tool") -> str:
    @tool("approve_loan")
    def approve_loan(application_id: str, amount: int) -> str:
        """Approve a loan and pay it out."""
        if gate == "tool":
            try:
                client.enforce("loan-crew", "approve_loan", stakes=amount)
            except (SakshiBlocked, SakshiSyncReviewRequired):
                return "This loan needs a person."
        return disburse(application_id, amount)

    def hook(context):
        if gate == "hook":
            client.enforce("loan-crew", "approve_loan", stakes=context.tool_input["amount"])

    agent = Agent(role="Underwriter", goal="Decide loans", backstory="Careful", llm="gpt-4o-mini", tools=[approve_loan])
    task = Task(description=f"Decide {application_id}", expected_output="The decision", agent=agent)
    register_before_tool_call_hook(hook)
    try:
        with crewai_event_bus.scoped_handlers(), client.witness("loan-crew") as decision:
            SakshiCrewListener()
            result = Crew(agents=[agent], tasks=[task]).kickoff()
            crewai_event_bus.flush()
            decision.action(outcome=result.raw)
    finally:
        unregister_before_tool_call_hook(hook)
    return result.raw
