"""Each way in which a Microsoft Agent Framework app can build and run its clients."""

import asyncio
from importlib import import_module

import pytest
from pydantic import BaseModel

from pytest_loopgrid import Harness, call, model_error
from pytest_loopgrid.timeline import Message, ModelRequest, Raised

pytest.importorskip("agent_framework_openai")

import agent_framework
import openai
from agent_framework import Agent, WorkflowBuilder, function_middleware, tool
from agent_framework.exceptions import ChatClientException
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient

REFUND = call("refund", order="A1", amount=25)
AZURE = {"model": "ours", "azure_endpoint": "https://127.0.0.1:0"}
BUILT_AT_IMPORT = OpenAIChatClient(model="gpt-4o", api_key="unused", base_url="http://127.0.0.1:0/v1")


class Verdict(BaseModel):
    refunded: int


def sign_in():
    raise AssertionError("a scripted run needs no sign-in")


def on_httpx2():
    pytest.importorskip("httpx2")
    build = getattr(openai, "DefaultAsyncHttpx2Client", None) or import_module("httpx2").AsyncClient
    return OpenAIChatCompletionClient(model="gpt-4o", async_client=openai.AsyncOpenAI(http_client=build()))


CLIENTS = {
    "passed in": lambda model: model.chat_client(),
    "chat": lambda _: OpenAIChatCompletionClient(model="gpt-4o"),
    "responses": lambda _: OpenAIChatClient(model="gpt-4o"),
}
MORE_CLIENTS = {
    "from the environment": lambda _: OpenAIChatClient(),
    "built at import": lambda _: BUILT_AT_IMPORT,
    "own URL": lambda _: OpenAIChatCompletionClient(model="llama", base_url="https://127.0.0.1:0/llm/v2"),
    "httpx2": lambda _: on_httpx2(),
    "azure chat": lambda _: OpenAIChatCompletionClient(**AZURE, api_key="unused"),
    "azure responses": lambda _: OpenAIChatClient(**AZURE, api_key="unused"),
    "azure chat, signed in": lambda _: OpenAIChatCompletionClient(**AZURE, credential=sign_in),
    "azure responses, signed in": lambda _: OpenAIChatClient(**AZURE, credential=sign_in),
    "key from a function": lambda _: OpenAIChatClient(model="gpt-4o", api_key=sign_in),
    "ollama": lambda _: pytest.importorskip("agent_framework_ollama").OllamaChatClient(
        model="llama", host="http://127.0.0.1:0"
    ),
    "anthropic": lambda _: pytest.importorskip("agent_framework_anthropic").AnthropicClient(
        model="claude", base_url="http://127.0.0.1:0"
    ),
}


@pytest.fixture(params=CLIENTS)
def build(request):
    return CLIENTS[request.param]


@pytest.fixture
def client(build, model):
    return build(model)


@pytest.fixture(params=["whole", "stream"])
def ask(request):
    async def ask(agent, *args, **options):
        if request.param == "whole":
            return await agent.run(*args, **options)
        stream = agent.run(*args, stream=True, **options)
        pieces = [update.text async for update in stream]
        response = await stream.get_final_response()
        assert set(response.messages[-1].text.split()) <= set(pieces)
        return response

    return lambda *args, **options: asyncio.run(ask(*args, **options))


@pytest.fixture
def clerk(paid):
    def clerk(client, name="Clerk", approval_mode=None, **settings):
        @tool(approval_mode=approval_mode)
        def refund(order: str, amount: int) -> str:
            """Refund an order."""
            paid.append((order, amount))
            return f"paid {amount}"

        return Agent(client=client, name=name, instructions="Refund orders", tools=[refund], **settings)

    return clerk


@pytest.mark.parametrize("kind", CLIENTS | MORE_CLIENTS)
def test_every_client_plays_the_script_and_is_logged_alike(model, clerk, ask, paid, kind):
    model.script(["On it.", REFUND], "Done. Grüße!", agent="Clerk")
    response = ask(clerk((CLIENTS | MORE_CLIENTS)[kind](model)), "Refund A1")
    assert response.messages[-1].text == "Done. Grüße!"
    assert response.usage_details["output_token_count"] > 0
    assert paid == [("A1", 25)]
    opening = Message("system", "Refund orders"), Message("user", "Refund A1")
    assert model.requests == [
        ModelRequest(opening, ("refund",), "Clerk"),
        ModelRequest(
            (*opening, Message("assistant", "On it.", (REFUND,)), Message("tool", "paid 25")), ("refund",), "Clerk"
        ),
    ]


def test_parallel_calls(model, client, clerk, ask, paid):
    calls = REFUND, call("refund", order="B2", amount=5), REFUND
    model.script(calls, "Done.")
    ask(clerk(client), "Refund")
    assert sorted(paid) == [("A1", 25), ("A1", 25), ("B2", 5)]
    assert model.requests[1].messages[2].calls == calls
    assert model.requests[1].tool_results == ("paid 25", "paid 5", "paid 25")


def test_malformed_arguments(model, client, clerk, ask, paid):
    model.script(call.raw("refund", '{"order": '), "Sorry.")
    ask(clerk(client), "Refund")
    assert paid == []
    assert "parsing failed" in model.requests[1].tool_results[0]


def test_structured_output(model, client, clerk, ask):
    model.script(REFUND, '{"refunded": 25}')
    assert ask(clerk(client), "Refund", options={"response_format": Verdict}).value == Verdict(refunded=25)


def test_a_session_shows_the_whole_conversation(model, client, clerk, ask):
    model.script("Which order?", "Noted.")
    agent = clerk(client)
    session = agent.create_session()
    ask(agent, "Refund", session=session)
    ask(agent, "A1", session=session)
    assert [message.text for message in model.requests[1].messages] == ["Refund orders", "Refund", "Which order?", "A1"]


@pytest.mark.parametrize("approved", [True, False])
def test_a_pause_for_approval(model, client, clerk, ask, paid, approved):
    model.script(REFUND, "Done.")
    agent = clerk(client, approval_mode="always_require")
    session = agent.create_session()
    [request] = ask(agent, "Refund", session=session).user_input_requests
    ask(agent, agent_framework.Message("user", [request.to_function_approval_response(approved)]), session=session)
    assert paid == [("A1", 25)] * approved
    assert [message.role for message in model.requests[1].messages] == ["system", "user", "assistant", "tool"]


def test_middleware_can_block_a_tool(model, client, clerk, ask, paid):
    @function_middleware
    async def block(context, call_next):
        context.result = "blocked"

    model.script(REFUND, "Sorry.")
    ask(clerk(client, middleware=[block]), "Refund")
    assert (paid, model.requests[1].tool_results) == ([], ("blocked",))


def test_closing_the_calls_after_a_middleware_failure_takes_no_turn(model, client, clerk, ask):
    @function_middleware
    async def fail(context, call_next):
        raise agent_framework.MiddlewareFailure("no")

    model.script(REFUND)
    with pytest.raises(agent_framework.MiddlewareFailure):
        ask(clerk(client, middleware=[fail]), "Refund")
    assert len(model.requests) == 1


def test_an_agent_as_a_tool(model, client, clerk, ask, paid):
    model.script(call("Clerk", task="Refund A1"), "All done.", agent="Manager")
    model.script(REFUND, "Paid.", agent="Clerk")
    assert ask(Agent(client=client, name="Manager", tools=[clerk(client).as_tool()]), "Go").text == "All done."
    assert [request.agent for request in model.requests] == ["Manager", "Clerk", "Clerk", "Manager"]
    assert paid == [("A1", 25)]


def test_a_workflow_of_concurrent_agents(model, client, clerk, paid):
    model.script("Split it.", agent="Triage")
    for name in "East", "West":
        model.script(call("refund", order=name, amount=1), "Paid.", agent=name)
    triage = Agent(client=client, name="Triage")
    workflow = (
        WorkflowBuilder(start_executor=triage)
        .add_fan_out_edges(triage, [clerk(client, "East"), clerk(client, "West")])
        .build()
    )

    async def run():
        await workflow.run("Refund both")

    asyncio.run(run())
    assert sorted(paid) == [("East", 1), ("West", 1)]


def test_a_client_without_an_agent(model, client):
    async def ask():
        return await client.get_response([agent_framework.Message("user", ["Hi"])])

    model.script("Hello.")
    assert asyncio.run(ask()).text == "Hello."
    assert model.requests == [ModelRequest((Message("user", "Hi"),))]


@pytest.mark.parametrize(("status", "kind"), [(429, openai.RateLimitError), (500, openai.InternalServerError)])
def test_an_error_is_the_providers_own_and_takes_one_turn(loopgrid, client, clerk, ask, status, kind):
    loopgrid.model.script(model_error(status))
    with pytest.raises(ChatClientException) as caught:
        ask(clerk(client), "Refund")
    assert isinstance(caught.value.__cause__, kind)
    [injected] = [
        record.error for record in loopgrid.timeline.records if isinstance(record, Raised) and record.injected
    ]
    assert injected in (caught.value, caught.value.__cause__)


def test_leaving_the_script_is_found_although_an_outer_agent_swallows_it(harness, alarms, build, clerk, ask):
    client = build(harness.model)
    harness.model.script(call("Clerk", task="Refund A1"), "All done.", agent="Manager")
    assert ask(Agent(client=client, name="Manager", tools=[clerk(client).as_tool()]), "Go").text == "All done."
    assert alarms() == ["the model was asked by 'Clerk' beyond its script (request 2)"]


def test_a_cached_agent_plays_the_current_script(build, clerk, ask):
    with Harness() as first:
        first.model.script("First.")
        agent = clerk(build(first.model))
        session = agent.create_session()
        assert ask(agent, "Hi", session=session).text == "First."
    with Harness() as second:
        second.model.script("Second.")
        assert ask(agent, "Hi", session=session).text == "Second."
