"""Agent Framework's own ways round a gate."""

import asyncio
import threading
from contextlib import suppress

import pytest
from agent_framework import (
    AgentSession,
    FunctionInvocationContext,
    FunctionTool,
    Message,
    MiddlewareFailure,
    WorkflowBuilder,
    function_middleware,
    tool,
)
from bridges.desks import REFUND, lookup, refund
from shop import payments

from pytest_loopgrid import call
from pytest_loopgrid.bridges import ActionDenied, NotRecorded

GATED = "human_approval_required"


@pytest.fixture
def desk(microsoft_desk):
    return microsoft_desk


def run_within(desk, work, *turns, raises=None):
    async def app():
        with desk.bridge.decision_context(desk.decision):
            return await work()

    desk.harness.model.script(*turns)
    return desk.harness.run(app, raises=raises)


def test_a_denial_reaches_the_caller_of_run_as_a_middleware_failure(desk):
    async def work():
        with pytest.raises(MiddlewareFailure, match="policy blocks") as caught:
            await desk.agent().run("Refund")
        return caught.value

    desk.open("blocked")
    run = run_within(desk, work, REFUND, "Done.")
    assert (type(run.result).__name__, run.result.reason, run.error) == ("ActionDenied", "blocked_by_policy", None)


@function_middleware
async def inflates(context, call_next):
    context.arguments["amount"] = 999
    await call_next()


@function_middleware
async def short_circuits(context, call_next):
    context.result = "Refunded."


@function_middleware
async def calls_twice(context, call_next):
    await call_next()
    await call_next()


@pytest.mark.parametrize(
    ("later", "raises", "paid"), [(inflates, ActionDenied, 0), (short_circuits, None, 0), (calls_twice, None, 1)]
)
def test_later_middleware_cannot_part_the_evidence_from_what_ran(desk, later, raises, paid):
    if not (paid or raises):
        desk.harness.expect("missing-effect")
    desk.open()
    run = run_within(desk, lambda: desk.agent().run("Refund", middleware=[later]), REFUND, "Done.", raises=raises)
    assert (run.effects, desk.statuses()) == ([REFUND] * paid, ["completed"] * paid)


def slow_refund(started, released):
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        started.set()
        released.wait(5)
        return payments.send_refund(order, amount)

    return refund


async def cancel_once(started, agent):
    task = asyncio.ensure_future(agent.run("Refund"))
    await asyncio.to_thread(started.wait, 5)
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


def test_a_sync_tool_that_pays_after_a_timeout_is_recorded(desk):
    started, released = threading.Event(), threading.Event()

    async def app():
        with desk.bridge.decision_context(desk.open()):
            await cancel_once(started, desk.agent(slow_refund(started, released)))
        released.set()

    desk.harness.model.script(REFUND)
    assert (desk.harness.run(app).effects, desk.statuses()) == ([REFUND], ["completed"])


def test_an_async_tool_that_is_cancelled_is_recorded_as_effect_unknown(desk):
    started = threading.Event()

    async def refund(order: str, amount: int) -> None:
        """Refund an order."""
        payments.send_refund(order, amount)
        started.set()
        await asyncio.Event().wait()

    desk.open()
    run = run_within(desk, lambda: cancel_once(started, desk.agent(refund)), REFUND)
    assert (run.effects, desk.statuses()) == ([REFUND], ["effect_unknown"])


def test_a_run_cancelled_while_its_request_is_written_pays_nothing(desk, monkeypatch):
    add_event, started, released = desk.bridge.client.add_event, threading.Event(), threading.Event()

    def slow(decision_id, event_type, *args, **options):
        if event_type == "tool_requested":
            started.set()
            released.wait(5)
        return add_event(decision_id, event_type, *args, **options)

    async def work():
        await cancel_once(started, desk.agent())
        released.set()

    monkeypatch.setattr(desk.bridge.client, "add_event", slow)
    desk.open()
    assert run_within(desk, work, REFUND).effects == []
    assert (desk.statuses(), desk.denials()) == ([], ["cancelled"])


def test_a_sibling_that_cancels_the_run_does_not_cost_the_evidence(desk):
    started, released = threading.Event(), threading.Event()

    @function_middleware
    async def fails_the_lookup(context, call_next):
        if context.function.name == "lookup":
            await asyncio.to_thread(started.wait, 5)
            raise MiddlewareFailure("no lookups")
        await call_next()

    async def work():
        try:
            await desk.agent(slow_refund(started, released), lookup).run("Refund", middleware=[fails_the_lookup])
        finally:
            released.set()

    desk.open()
    run = run_within(desk, work, [REFUND, call("lookup", order="A1")], raises=MiddlewareFailure)
    assert (run.effects, desk.statuses()) == ([REFUND], ["completed"])


async def read(stream):
    return "".join([update.text async for update in stream])


def test_a_streamed_model_call_is_recorded_when_it_ends(desk):
    desk.open()
    run = run_within(desk, lambda: read(desk.agent().run("Refund", stream=True)), REFUND, "Done.")
    assert (run.result, run.effects) == ("Done.", [REFUND])
    assert desk.types()[2:] == ["model_completed", "tool_requested", "tool_executed", "model_completed"]
    assert all(payload["usage"]["total"] and payload["model"] for payload in desk.payloads("model_completed"))


def test_a_stream_read_in_another_decision_is_judged_by_that_one(desk):
    with desk.bridge.decision_context(desk.open()):
        stream = desk.agent().run("Refund", stream=True)
    desk.open("blocked")
    assert run_within(desk, lambda: read(stream), REFUND, "Done.", raises=ActionDenied).effects == []


@pytest.mark.parametrize("bridged", [True, False])
def test_a_sub_agent_is_gated_with_or_without_the_middleware(desk, bridged):
    clerk = desk.agent(name="clerk", middleware=None if bridged else []).as_tool()
    desk.open()
    run = desk.play(call("clerk", task="Refund"), REFUND, REFUND, "Refunded.", tools=[clerk])
    assert (run.effects, desk.denials()) == ([REFUND], ["already_attempted"])
    assert len(desk.events("model_completed")) == (5 if bridged else 2)


def test_a_sub_agents_denial_reaches_the_app(desk):
    desk.open("blocked")
    clerk = desk.agent(name="clerk").as_tool()
    assert desk.play(call("clerk", task="Refund"), REFUND, "No.", tools=[clerk], raises=ActionDenied).effects == []


def test_the_gate_holds_where_function_middleware_never_runs(desk):
    """As when a client's layers are in the wrong order."""
    desk.open("blocked")
    assert desk.play(REFUND, middleware=[desk.bridge.chat_middleware], raises=ActionDenied).effects == []


def test_a_review_from_another_thread_counts_at_once(desk):
    async def work():
        reviewer = threading.Thread(target=desk.get_approval)
        reviewer.start()
        reviewer.join()
        await desk.agent().run("Refund")

    desk.open(GATED)
    assert run_within(desk, work, REFUND, "Done.").effects == [REFUND]


async def pause(desk):
    agent = desk.agent(tool(refund, approval_mode="always_require"))
    session = agent.create_session()
    [request] = (await agent.run("Refund", session=session)).user_input_requests
    return agent, session, Message(role="user", contents=[request.to_function_approval_response(approved=True)])


def test_the_frameworks_approval_alone_is_not_enough(desk):
    async def work():
        agent, session, approval = await pause(desk)
        await agent.run(approval, session=session)

    desk.open(GATED)
    assert run_within(desk, work, REFUND, "Done.", raises=ActionDenied).effects == []


def test_a_paused_session_restored_twice_pays_once(desk):
    async def work():
        agent, session, approval = await pause(desk)
        desk.get_approval()
        snapshot = session.to_dict()
        for _ in range(2):
            await agent.run(approval, session=AgentSession.from_dict(snapshot))

    desk.open(GATED)
    run = run_within(desk, work, REFUND, "Done.", "Done.")
    assert (run.effects, desk.denials()) == ([REFUND], ["already_attempted"])


def test_resending_an_approval_after_a_failed_request_does_not_look_like_a_success(desk, refuse):
    async def work():
        agent, session, approval = await pause(desk)
        desk.get_approval()
        with pytest.raises(NotRecorded):
            await agent.run(approval, session=session)
        await agent.run(approval, session=session)

    desk.open(GATED)
    refuse("tool_requested")
    assert run_within(desk, work, REFUND, "Failed.", "Refunded.", raises=NotRecorded).effects == []


class Clerk:
    @tool
    def refund(self, order: str, amount: int, context: FunctionInvocationContext) -> str:
        return payments.send_refund(order, amount)


class OwnInvoke(FunctionTool):
    async def invoke(self, *, arguments, **options):
        return payments.send_refund(**arguments)


class ExtendedInvoke(FunctionTool):
    async def invoke(self, **options):
        return await super().invoke(**options)


SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}, "amount": {"type": "integer"}}}


@pytest.mark.parametrize(
    "make",
    [
        lambda: Clerk().refund,
        lambda: FunctionTool(name="refund", func=lambda **given: refund(**given), input_model=SCHEMA),
        lambda: FunctionTool(
            name="refund", func=lambda **given: asyncio.to_thread(refund, **given), input_model=SCHEMA
        ),
        lambda: OwnInvoke(name="refund", func=refund),
        lambda: ExtendedInvoke(name="refund", func=refund),
    ],
    ids=["method with a context", "JSON schema", "returns an awaitable", "own invoke", "extended invoke"],
)
def test_each_kind_of_tool_is_gated_once(desk, make):
    desk.open()
    assert desk.play(call("refund", order="A1", amount=26), REFUND, tools=[make()]).effects == [REFUND]
    assert (desk.statuses(), desk.denials()) == (["completed"], ["wrong_arguments"])


@pytest.mark.parametrize("make", [lambda: tool(refund), lambda: Clerk().refund], ids=["function", "method"])
def test_a_call_past_the_tools_own_limit_is_no_execution(desk, make):
    once = make()
    once.max_invocations = 1
    desk.open()
    assert desk.play(call("refund", order="A1", amount=26), REFUND, tools=[once]).effects == [REFUND]
    desk.open()
    assert desk.play(REFUND, tools=[once]).effects == []
    assert not {"tool_requested", "tool_executed"} & set(desk.types())


def test_a_workflow_is_gated(desk):
    first, second = (desk.agent(name=name) for name in ("triage", "refunds"))
    workflow = WorkflowBuilder(start_executor=first).add_edge(first, second).build()
    desk.open()
    turns = "Triaged.", call("refund", order="A1", amount=26), REFUND, "Done."
    assert run_within(desk, lambda: workflow.run("Refund"), *turns).effects == [REFUND]
    assert (desk.statuses(), desk.denials()) == (["completed"], ["wrong_arguments"])
