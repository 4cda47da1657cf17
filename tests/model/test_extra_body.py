"""Plain JSON bypasses the OpenAI SDK's walk over its types, and nobody can tell."""

from contextlib import nullcontext
from functools import wraps

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_loopgrid.standins.model.wire import extra_body

openai = pytest.importorskip("openai")

KEYS = st.sampled_from(["role", "content", "type", "text", "tool_calls", "function", "parameters", "file", "data"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["user", "function", "é", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
ITEMS = st.lists(st.dictionaries(KEYS, VALUES, max_size=3), max_size=3)
HELLO = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def both_ways():
    """The bodies that a call sends without the bypass and with it."""
    bodies = []
    transport = httpx.MockTransport(lambda request: bodies.append(request.content) or httpx.Response(200, json={}))
    http = httpx.Client(transport=transport)
    client = openai.OpenAI(base_url="http://127.0.0.1:0/v1", api_key="none", http_client=http)

    def send(ask):
        for way in nullcontext(), extra_body.used():
            with way:
                ask(client)
        return bodies[-2:]

    return send


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(ITEMS, ITEMS)
def test_any_json_is_sent_as_the_sdk_would_send_it(both_ways, messages, tools):
    usual, quick = both_ways(lambda client: client.chat.completions.create(model="m", messages=messages, tools=tools))
    assert quick == usual
    usual, quick = both_ways(lambda client: client.responses.create(model="m", input=messages, tools=tools))
    assert quick == usual


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"messages": iter(HELLO)},
        lambda: {"messages": [{"role": "user", "content": "Hi", "name": openai.NOT_GIVEN}]},
        lambda: {"messages": [openai.types.chat.ChatCompletionMessage(role="assistant", content="Hello")]},
        lambda: {"messages": HELLO, "extra_body": {"messages": [], "top_k": 3}},
    ],
)
def test_anything_else_takes_the_sdks_own_way(both_ways, options):
    usual, quick = both_ways(lambda client: client.chat.completions.create(model="m", **options()))
    assert quick == usual


def test_a_tracer_sees_the_apps_own_arguments(both_ways, monkeypatch):
    completions, seen = openai.resources.chat.Completions, []
    create = completions.create

    @wraps(create)
    def traced(self, **options):
        seen.append(options["messages"])
        return create(self, **options)

    monkeypatch.setattr(completions, "create", traced)
    both_ways(lambda client: client.chat.completions.create(model="m", messages=HELLO))
    assert seen == [HELLO, HELLO]
