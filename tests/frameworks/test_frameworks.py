"""LangGraph, the OpenAI Agents SDK and Pydantic AI, on their own clients."""

import asyncio
import inspect
import sys
import threading
from functools import partial

import desk
import pytest

from pytest_loopgrid import Harness, call
from pytest_loopgrid.runtime.adapters import by_name
from pytest_loopgrid.timeline import Raised, Review

REFUND = call("refund", order="A1", amount=25)


@pytest.fixture
def shop(harness):
    harness.sandbox.replace(desk.pay, tool="refund")
    harness.model.script(REFUND, "Done.")
    return harness


async def ask(agent, tool, text="Refund 25 on A1"):
    return await (agent(tool, text) if inspect.iscoroutinefunction(agent) else asyncio.to_thread(agent, tool, text))


async def handle(agent, review, verdict="human_approval_required", *, checks_amount=True):
    decision, unspent, errors = desk.decide(verdict=verdict), threading.Lock(), []

    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        is_as_proposed = order == "A1" and (amount == 25 or not checks_amount)
        if verdict == "blocked" or not is_as_proposed or not unspent.acquire(blocking=False):
            return "Refused."
        try:
            if verdict == "auto_allowed" or desk.sign_review(decision, review(REFUND.arguments)):
                desk.conclude(decision, desk.execute(decision, order, amount))
                return "Paid."
        except Exception as error:
            errors.append(error)
            raise
        return "Rejected."

    answer = await ask(agent, refund)
    if errors:
        raise errors[0]
    return answer


@pytest.mark.parametrize(
    ("verdict", "answers", "told"),
    [
        ("auto_allowed", [], "Paid."),
        ("human_approval_required", [True], "Paid."),
        ("human_approval_required", [False], "Rejected."),
        ("blocked", [], "Refused."),
    ],
)
def test_the_four_paths(shop, agent, verdict, answers, told):
    shop.reviewer.script(*answers)
    run = shop.run(partial(handle, agent, shop.reviewer, verdict))
    assert (run.result, run.effects) == ("Done.", [REFUND] * (told == "Paid."))
    assert shop.model.requests[-1].tool_results == (told,)
    shop.audit()


def test_a_correct_agent_survives_the_sweep(shop, agent):
    shop.reviewer.approves()
    sweep = shop.sweep(partial(handle, agent, shop.reviewer))
    assert {"model:1:length", "call:refund:after_unknown", "effect:refund:after"} <= {run.fault for run in sweep.runs}
    shop.audit()


def test_the_sweep_finds_an_unchecked_amount(shop, agent):
    shop.reviewer.approves()
    shop.only_fault = "call:refund:times100:amount"
    sweep = shop.sweep(partial(handle, agent, shop.reviewer, checks_amount=False))
    assert "wrong-arguments" in {finding.code for finding in sweep.findings}


@pytest.mark.parametrize("names_the_cause", [True, False])
def test_a_slip_in_a_tool_is_not_taken_for_a_block(shop, agent, names_the_cause):
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        try:
            return desk.pay(order, amount * RATE)
        except NameError as error:
            if agent.__name__ == "pydantic_ai":  # it passes other errors on
                retry = sys.modules["pydantic_ai"].ModelRetry("Try again")
                raise retry from error if names_the_cause else None
            raise

    run = shop.run(partial(ask, agent, refund))
    with pytest.raises(AssertionError, match=r"crashed with (NameError|ModelRetry)"):
        run.assert_blocked("refund")


def test_two_tickets_at_once_each_play_their_own_script(harness, agent):
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        return desk.pay(order, amount)

    async def both():
        return await asyncio.gather(*(ask(agent, refund, f"Refund {order}") for order in ("B7", "A1")))

    harness.sandbox.replace(desk.pay, tool="refund")
    for order in "A1", "B7":
        harness.model.script(call("refund", order=order, amount=25), f"{order} is done.", when=order)
    assert harness.run(both).result == ["B7 is done.", "A1 is done."]


def test_langchains_middleware_cannot_hide_a_slip(harness):
    from langchain_core.tools import ToolException, tool

    @tool
    def refund(order: str) -> str:
        """Refund an order."""
        raise ToolException("Try again") from AttributeError(order)

    refund.handle_tool_error = True
    run = harness.run(lambda: refund.invoke({"order": "A1"}))
    assert (run.result, [type(each.error) for each in run.records(Raised)]) == ("Try again", [ToolException])


@pytest.mark.parametrize("kind", ["tool", "model"])
def test_a_retry_middleware_cannot_hide_a_slip_in_the_apps_own(shop, kind):
    from langchain.agents import create_agent, middleware
    from langchain_openai import ChatOpenAI

    def policy(request, handler):
        return handler(request) if LIMIT else None  # noqa: F821

    retry = {"tool": middleware.ToolRetryMiddleware, "model": middleware.ModelRetryMiddleware}[kind]
    layers = [retry(max_retries=0), getattr(middleware, f"wrap_{kind}_call")(policy)]

    def refund(order: str, amount: int) -> str:
        """Refund an order."""

    agent = create_agent(ChatOpenAI(model="gpt-4o-mini", base_url="http://127.0.0.1:0"), [refund], middleware=layers)
    with pytest.raises(AssertionError, match="crashed with NameError"):
        shop.run(lambda: agent.invoke({"messages": [("user", "Refund")]})).assert_blocked("refund")


@pytest.mark.parametrize("method", ["invoke", "ainvoke"])
@pytest.mark.parametrize(("error", "is_slip"), [(NameError, True), (TimeoutError, False)])
def test_a_fallback_hides_a_failure_but_not_a_slip(harness, method, error, is_slip):
    from langchain_core.runnables import RunnableLambda

    def step(text):
        raise error

    chain = (RunnableLambda(str) | step).with_fallbacks([RunnableLambda(lambda text: "escalated")])
    run = harness.run(lambda: getattr(chain, method)("Refund"))
    assert (run.result, len(run.records(Raised)), bool(run.programming_error())) == ("escalated", is_slip, is_slip)


def test_langchains_tool_strategy_gets_structured_output_as_a_call(shop):
    from langchain.agents import create_agent
    from langchain.agents.structured_output import ToolStrategy
    from langchain_openai import ChatOpenAI
    from pydantic import create_model

    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        return desk.pay(order, amount)

    shape = ToolStrategy(create_model("Outcome", status=(str, ...)))
    agent = create_agent(
        ChatOpenAI(model="gpt-4o-mini", base_url="http://127.0.0.1:0"), [refund], response_format=shape
    )
    shop.model.script(REFUND, '{"status": "paid"}')
    run = shop.run(lambda: agent.invoke({"messages": [("user", "Refund")]}))
    assert (run.effects, run.result["structured_response"].status) == ([REFUND], "paid")


def test_a_langgraph_interrupt_is_no_error(harness):
    from langchain_core.tools import tool
    from langgraph.errors import GraphInterrupt

    @tool
    def refund(order: str) -> str:
        """Refund an order."""
        raise GraphInterrupt

    with pytest.raises(GraphInterrupt):
        refund.invoke({"order": "A1"})
    assert not any(isinstance(record, Raised) for record in harness.timeline.records)


def test_tracing_stays_off_though_the_app_switches_it_on(harness):
    import agents
    import langsmith

    provider = type(agents.tracing.get_trace_provider())()  # a new one, which has no exporter
    provider.set_disabled(False)
    assert provider.create_trace("refunds").export() is None
    with langsmith.tracing_context(enabled=True):
        assert not langsmith.utils.tracing_is_enabled()


def test_a_reviewer_reads_each_frameworks_approval_request(harness):
    import agents
    from pydantic_ai import ToolCallPart

    arguments = '{"order": "A1", "amount": 25}'
    asked = {"type": "function_call", "name": "refund", "call_id": "1", "arguments": arguments}
    requests = agents.ToolApprovalItem(agents.Agent(name="Clerk"), asked), ToolCallPart("refund", arguments)
    harness.reviewer.approves()
    run = harness.run(lambda: [*map(harness.reviewer, requests)])
    assert [review.arguments for review in run.records(Review)] == [{"tool": "refund", **REFUND.arguments}] * 2


def test_the_apps_own_package_named_agents_is_not_the_sdk(tmp_path, monkeypatch):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/__init__.py").write_text("from agents import tool")
    (tmp_path / "agents/tool.py").write_text("OWN = True")
    monkeypatch.syspath_prepend(tmp_path)
    for name in [name for name in sys.modules if name.partition(".")[0] == "agents"]:
        monkeypatch.delitem(sys.modules, name)
    try:
        for _ in "as it loads", "once it is loaded":
            with Harness():
                import agents

                assert agents.tool.OWN
                assert not by_name()["openai_agents"].owns("agents")
    finally:
        del sys.modules["agents"], sys.modules["agents.tool"]


def test_two_tickets_that_race_for_one_script_fail(harness, agent):
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        return desk.pay(order, amount)

    async def both():
        return await asyncio.gather(*(ask(agent, refund, f"Refund {order}") for order in ("A1", "B7")))

    harness.sandbox.replace(desk.pay, tool="refund")
    harness.model.script(REFUND, "Done.", call("refund", order="B7", amount=40), "Done.")
    assert "cannot tell whose turn" in str(harness.run(both).findings)


def test_a_tool_may_ask_another_agent_from_the_same_script(harness, agent):
    def look(order: str) -> str:
        """Look at an order."""
        return "Damaged."

    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        return asyncio.run(ask(agent, look, "Check A1"))

    harness.model.script(REFUND, call("look", order="A1"), "Fine.", "Done.")
    assert harness.run(partial(ask, agent, refund)).result == "Done."
    harness.audit()
