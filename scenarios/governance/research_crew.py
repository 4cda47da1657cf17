"""A research crew under governance."""

from crewai import Agent, Crew, Task

from pytest_loopgrid.bridges.governance import governance_after_kickoff, governance_before_kickoff

MANDATE = "research refund fraud patterns"


def before(inputs):
    return governance_before_kickoff("research", MANDATE)(inputs)


def after(result):
    return governance_after_kickoff("research")(result)


def research() -> str:
    agent = Agent(role="Researcher", goal=MANDATE, backstory="Thorough", llm="gpt-4o-mini", max_retry_limit=0)
    task = Task(description=MANDATE, expected_output="Findings", agent=agent)
    crew = Crew(agents=[agent], tasks=[task], before_kickoff_callbacks=[before], after_kickoff_callbacks=[after])
    return crew.kickoff().raw


def research_beside(other: str, mandate: str) -> str:
    """Research while another crew is at work."""
    governance_before_kickoff(other, mandate)({})
    return research()
