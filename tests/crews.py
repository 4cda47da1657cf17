"""A one-agent crew for tests of the harness's CrewAI support."""

from crewai import Agent, Crew, Task


def small_crew(*tools, description="Refund order A1", **options):
    agent = Agent(role="Refunds", goal="Refund orders", backstory="Careful", llm="gpt-4o-mini", tools=list(tools))
    return Crew(agents=[agent], tasks=[Task(description=description, expected_output="status", agent=agent)], **options)
