"""One agent on each framework, built after the harness has switched its tracing off."""

import pytest

URL = "http://127.0.0.1:0/v1"


def _chat_openai():
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="gpt-4o-mini", base_url=URL, api_key="none")


def _client():
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=URL, api_key="none")


async def create_agent(function, text):
    from langchain.agents import create_agent

    state = await create_agent(_chat_openai(), [function]).ainvoke({"messages": [("user", text)]})
    return state["messages"][-1].content


def tool_node(function, text):
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model, graph = _chat_openai().bind_tools([function]), StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([function], handle_tool_errors=True))
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    return graph.compile().invoke({"messages": [("user", text)]})["messages"][-1].content


async def openai_agents(function, text):
    from agents import Agent, OpenAIResponsesModel, Runner, function_tool

    agent = Agent(name="Clerk", model=OpenAIResponsesModel("gpt-4o-mini", _client()), tools=[function_tool(function)])
    return (await Runner.run(agent, text)).final_output


async def pydantic_ai(function, text):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(openai_client=_client()))
    return (await Agent(model, tools=[function]).run(text)).output


@pytest.fixture(params=[create_agent, tool_node, openai_agents, pydantic_ai])
def agent(request):
    """Runs an agent that has this one tool on this text. The result may have to be awaited."""
    return request.param
