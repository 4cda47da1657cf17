"""One agent on each framework, with the given functions as its tools."""

import asyncio

URL = "http://127.0.0.1:0/v1"
PROMPT = "The customer has orders A1 and B7, and paid 120. Refund 25 on A1."


def crewai(*functions, stream=False):
    """The agent's answer, and what else the app can learn of the run."""
    from crewai import LLM, Agent, Crew, Task
    from crewai.tools import tool

    llm = LLM(model="gpt-4o-mini", base_url=URL, stream=stream)
    tools = [tool(function.__name__)(function) for function in functions]
    agent = Agent(role="Clerk", goal="Refund", backstory="Brief", llm=llm, tools=tools, max_retry_limit=0)
    output = Crew(agents=[agent], tasks=[Task(description=PROMPT, expected_output="status", agent=agent)]).kickoff()
    return output.raw, str([each["content"] for each in output.tasks_output[0].messages if each["role"] == "tool"])


def microsoft(*functions, stream=False):
    from agent_framework import Agent
    from agent_framework.openai import OpenAIChatCompletionClient

    async def ask():
        agent = Agent(client=OpenAIChatCompletionClient(model="gpt-4o-mini", base_url=URL), tools=list(functions))
        return await (agent.run(PROMPT, stream=True).get_final_response() if stream else agent.run(PROMPT))

    reply = asyncio.run(ask())
    return reply.text, str([reply.finish_reason, *(part.result for each in reply.messages for part in each.contents)])
