"""Each way in which the model service fails, as the provider's SDK shows it to the app."""

import pytest

from pytest_loopgrid import call, model_error
from pytest_loopgrid.timeline import Raised, Reply

openai = pytest.importorskip("openai")

USER = [{"role": "user", "content": "Refund A1"}]
REFUND = call("refund", order="A12", amount=250, note="late")
CUT = '{"order": "A12", "amount": 2'
ASK = {
    "chat": lambda **more: openai.OpenAI().chat.completions.create(model="m", messages=USER, **more),
    "responses": lambda **more: openai.OpenAI().responses.create(model="m", input=USER, **more),
}


@pytest.mark.parametrize("api", ASK)
@pytest.mark.parametrize(
    ("turn", "error", "code"),
    [
        (Reply(failure="timeout"), openai.APITimeoutError, None),
        (Reply(failure="outage"), openai.APIConnectionError, None),
        (Reply("Not streamed.", failure="stream_cut"), openai.APIConnectionError, None),
        (Reply(failure="content_filter"), openai.BadRequestError, "content_filter"),
        (model_error(429), openai.RateLimitError, "rate_limit_exceeded"),
    ],
)
def test_one_turn_is_one_injected_failure_after_the_sdks_retries(loopgrid, api, turn, error, code):
    loopgrid.model.script(turn, "Hello.")
    run = loopgrid.run(ASK[api], raises=error)
    assert (type(run.error), run.error.code) == (error, code)
    assert Raised(run.error, injected=True) in run.timeline
    assert "Hello." in ASK[api]().to_json()


@pytest.mark.parametrize(
    ("text", "cut"), [("Refund 250 on A12.", "Refund 2"), ('{"a": 10, "b": "No. 44"}', '{"a": 1'), ("Approved", "Appr")]
)
def test_text_is_cut_within_a_number_if_it_has_one(model, text, cut):
    model.script(Reply(text, failure="length"))
    choice = ASK["chat"]().choices[0]
    assert (choice.message.content, choice.finish_reason) == (cut, "length")


def test_a_call_is_cut_at_the_token_limit(model):
    model.script(*[Reply(calls=(REFUND,), failure="length")] * 2)
    assert ASK["chat"]().choices[0].message.tool_calls[0].function.arguments == CUT
    response = ASK["responses"]()
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert response.output[0].arguments == CUT


def test_a_stream_ends_without_its_closing_events(model):
    model.script(*[Reply(calls=(REFUND,), failure="stream_cut")] * 2)
    _, *choices = (chunk.choices[0] for chunk in ASK["chat"](stream=True))
    assert "".join(each.delta.tool_calls[0].function.arguments for each in choices) == CUT
    assert choices[-1].finish_reason is None
    _, _, _, *deltas = ASK["responses"](stream=True)
    assert "".join(each.delta for each in deltas) == CUT
    assert [request.streamed for request in model.requests] == [True, True]


@pytest.mark.parametrize("kind", ["OpenAIChatClient", "OpenAIChatCompletionClient", None])
def test_agent_framework_names_the_content_filter(loopgrid, kind):
    clients = pytest.importorskip("agent_framework_openai")
    from agent_framework import Agent

    client = getattr(clients, kind)(model="m") if kind else loopgrid.model.chat_client()
    loopgrid.model.script(Reply(failure="content_filter"))
    run = loopgrid.run(lambda: Agent(client=client).run("Hi"))
    assert isinstance(run.error, clients.OpenAIContentFilterException)


@pytest.mark.parametrize("kind", ["OpenAIChatClient", "OpenAIChatCompletionClient", None])
def test_a_request_holds_the_tools_schemas_and_the_calls_ids(loopgrid, kind):
    clients = pytest.importorskip("agent_framework_openai")
    from agent_framework import Agent

    def look_up(order: str) -> str:
        return order

    client = getattr(clients, kind)(model="m") if kind else loopgrid.model.chat_client()
    loopgrid.model.script(call("look_up", order="A1"), "Done.")
    loopgrid.run(lambda: Agent(client=client, tools=[look_up]).run("Hi"))
    request = loopgrid.model.requests[1]
    assert request.schemas["look_up"]["required"] == ["order"]
    assert request.messages[-2].call_ids == request.messages[-1].call_ids != ()
