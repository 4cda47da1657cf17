"""The agent on Microsoft Agent Framework."""

import os
from collections.abc import Callable

from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient


async def agent(message: str, refund: Callable[..., str]) -> None:
    client = OpenAIChatCompletionClient(model="gpt-4o-mini", base_url=os.environ.get("OPENAI_BASE_URL"))
    await Agent(client=client, instructions="Refund what is owed.", tools=[refund]).run(message)
