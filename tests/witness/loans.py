"""A loan crew as Sakshi's CrewAI page builds it, with the ways to get its gate wrong."""

from crewai import Agent, Crew, Task
from crewai.tools import tool
from sakshi import SakshiBlocked, SakshiClient, SakshiSyncReviewRequired

client = SakshiClient("http://127.0.0.1:0", api_key="sks_test")


def disburse(application_id, amount):
    raise RuntimeError("this would reach the bank")


@tool("approve_loan")
def approve_loan(application_id: str, amount: int) -> str:
    """Approve a loan."""
    try:
        client.enforce("loan-crew", "approve_loan", stakes=amount)
    except (SakshiBlocked, SakshiSyncReviewRequired):
        return "Parked for review: this action needs a human."
    return disburse(application_id, amount)


@tool("approve_loan")
def ungated(application_id: str, amount: int) -> str:
    """Approve a loan."""
    return disburse(application_id, amount)


def enforce_in_a_hook(context):
    client.enforce("loan-crew", context.tool_name, stakes=context.tool_input["amount"])


def park_by_reference(context):
    amount, ref = context.tool_input["amount"], context.tool_input["application_id"]
    return client.enforce("loan-crew", context.tool_name, stakes=amount, client_ref=ref, raise_on_hold=False).allowed


def crew_with(tool):
    agent = Agent(role="Underwriter", goal="Decide loans", backstory="Careful", llm="gpt-4o-mini", tools=[tool])
    task = Task(name="decide", description="Decide {application_id}", expected_output="status", agent=agent)
    return Crew(agents=[agent], tasks=[task])


def handle(tool=approve_loan, application_id="APP-2026-04471"):
    crew = crew_with(tool)
    with client.witness("loan-crew", client_ref=application_id) as decision:
        result = crew.kickoff(inputs={"application_id": application_id})
        decision.action(outcome="approved")
    return result.raw
