"""The agent on CrewAI."""

import os
from collections.abc import Callable

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool


async def agent(message: str, refund: Callable[..., str]) -> None:
    llm = LLM(model="gpt-4o-mini", base_url=os.environ.get("OPENAI_BASE_URL"))
    clerk = Agent(role="Support", goal="Refund what is owed", backstory="Fair", llm=llm, tools=[tool(refund)])
    task = Task(description=message, expected_output="What was done", agent=clerk)
    await Crew(agents=[clerk], tasks=[task], tracing=False).kickoff_async()
