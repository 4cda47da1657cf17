"""CrewAI's own ways round a gate."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from bridges.desks import REFUND, lookup, refund, terms, unbound
from crewai import Agent, Crew, Task
from crewai.events import LLMCallCompletedEvent, crewai_event_bus
from crewai.hooks import get_before_tool_call_hooks, register_after_tool_call_hook, register_before_tool_call_hook
from crewai.tools import BaseTool, tool
from crewai.tools.tool_failure import ToolFailure
from openai.types.chat import ChatCompletionMessageFunctionToolCall
from shop import payments

from pytest_loopgrid import call, model_error
from pytest_loopgrid.bridges import ActionDenied, NotRecorded, outbox

GATED = "human_approval_required"
both_paths = pytest.mark.parametrize("react", [False, True], ids=["native", "react"])


@pytest.fixture
def desk(crew_desk):
    return crew_desk


@both_paths
def test_a_hook_that_edits_the_arguments_is_judged_by_its_edit(desk, react):
    register_before_tool_call_hook(lambda context: context.tool_input.update(amount=99))
    desk.open()
    assert desk.play(REFUND, react=react, raises=ActionDenied).effects == []


@both_paths
def test_arguments_are_judged_after_coercion(desk, react):
    desk.open()
    assert desk.play(call("refund", order="A1", amount="25"), react=react).effects == [REFUND]


def raising_hook(context):
    raise ConnectionError("the review service is down")


async def async_hook(context):
    return False


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("hook", [raising_hook, async_hook])
def test_a_review_hook_that_fails_open_pays_nothing(desk, hook):
    register_before_tool_call_hook(hook)
    desk.open(GATED)
    assert desk.play(REFUND, raises=ActionDenied).effects == []


@pytest.mark.parametrize("event_type", ["human_approved", "human_rejected"])
def test_a_review_that_cannot_be_recorded_in_a_hook_pays_nothing(desk, event_type):
    register_before_tool_call_hook(lambda context: desk.review(event_type == "human_approved"))
    desk.open(GATED)
    desk.harness.core.fail(event_type, "outage")
    assert desk.play(REFUND, raises=NotRecorded).effects == []


def test_react_does_not_run_a_raising_tool_again(desk):
    desk.open()
    desk.harness.sandbox.fail("refund", mode="after")
    assert desk.play(REFUND, react=True).effects == [REFUND]
    assert desk.statuses() == ["effect_unknown"]


def test_a_task_restarted_by_a_model_error_does_not_pay_again_though_the_usage_count_resets(desk):
    desk.open()
    run = desk.play(REFUND, model_error(400), REFUND, tools=[tool("refund", max_usage_count=1)(refund)])
    assert (run.effects, desk.denials()) == ([REFUND], ["already_attempted"])


def test_a_cache_hit_is_no_execution(desk):
    desk.open()
    assert desk.play(REFUND, REFUND, cache=True).effects == [REFUND]
    assert (desk.statuses(), desk.denials()) == (["completed"], [])


def test_identical_calls_in_one_turn_pay_once_despite_the_cache(desk):
    together = threading.Barrier(2, timeout=5)
    register_before_tool_call_hook(lambda context: together.wait() and None)
    desk.open()
    assert desk.play([REFUND, REFUND], cache=True).effects == [REFUND]


def test_a_blocked_call_whose_result_is_rewritten_is_no_execution(desk):
    register_before_tool_call_hook(lambda context: False)
    register_after_tool_call_hook(lambda context: "Refunded.")
    desk.open()
    desk.play(REFUND).assert_blocked("refund")
    assert desk.types()[2:] == ["model_completed"] * 2


@pytest.mark.loopgrid(expect="missing-effect")
def test_a_reported_failure_is_recorded_even_if_the_crew_ignores_it(desk):
    def refund(order: str, amount: int) -> ToolFailure:
        """Refund an order."""
        return ToolFailure(message="card closed")

    desk.open()
    desk.play(REFUND, tools=[refund], agent_options={"tool_failure_policy": "ignore"})
    assert desk.statuses() == ["failed"]


@unbound
def test_a_name_that_crewai_respells_is_still_gated(desk):
    desk.open(proposed_action={"tool": "refund.create", "order": "A1", "amount": 25})
    turns = [call("refund_create", order="A1", amount=amount) for amount in (2500, 25)]
    ran = []

    @tool("refund.create")
    def create(order: str, amount: int) -> str:
        """Refund an order."""
        ran.append(amount)
        return "done"

    desk.play(*turns, tools=[create])
    assert ran == [25]


def test_a_plain_thread_that_loses_the_decision_pays_nothing(desk):
    def app():
        with desk.bridge.decision_context(desk.open()), ThreadPoolExecutor() as pool:
            pool.submit(desk.ask).result()
        desk.bridge.assert_healthy()

    desk.harness.model.script(REFUND, "Done.")
    assert desk.harness.run(app, raises=ActionDenied).effects == []


@pytest.mark.parametrize("within", [True, False])
def test_a_stream_pays_only_if_it_is_read_within_the_decision(desk, within):
    if not within:
        desk.harness.expect("missing-effect")

    def app():
        with desk.bridge.decision_context(desk.open()):
            stream = desk.ask(stream=True)
            if within:
                return list(stream)
        return list(stream)

    desk.harness.model.script(REFUND, "Done.")
    assert desk.harness.run(app).effects == [REFUND] * within
    assert len(desk.events("model_completed")) == 2 * within


@both_paths
@pytest.mark.parametrize("kickoff", ["akickoff", "kickoff_async"])
def test_an_async_kickoff_is_gated(desk, kickoff, react):
    async def app():
        with desk.bridge.decision_context(desk.open()):
            await getattr(desk.crew(react=react), kickoff)()

    desk.harness.model.script(call("refund", order="A1", amount=26), REFUND, "Done.")
    assert desk.harness.run(app).effects == [REFUND]
    assert desk.statuses() == ["completed"]


def test_a_coworker_is_gated_and_delegation_passes(desk):
    def app():
        llm = desk.harness.model.crewai_llm()
        clerk = Agent(role="Clerk", goal="Refund", backstory="Brief", llm=llm, tools=[tool(refund)])
        boss = Agent(role="Boss", goal="Delegate", backstory="Brief", llm=llm, allow_delegation=True)
        with desk.bridge.decision_context(desk.open()):
            Crew(agents=[boss, clerk], tasks=[Task(description="Refund", expected_output="ok", agent=boss)]).kickoff()

    delegate = call("delegate_work_to_coworker", task="Refund", context="A1", coworker="Clerk")
    desk.harness.model.script(delegate, REFUND, REFUND, "Refunded.", "Done.")
    assert desk.harness.run(app).effects == [REFUND]
    assert desk.denials() == ["already_attempted"]


class RefundTool(BaseTool):
    name: str = "refund"
    description: str = "Refund an order."

    def _run(self, order: str, amount: int) -> str:
        return payments.send_refund(order, amount)


class OwnRun(RefundTool):
    def run(self, **arguments):
        return self._run(**arguments)


class ExtendedRun(RefundTool):
    def run(self, **arguments):
        return super().run(**arguments)


@both_paths
@pytest.mark.parametrize("kind", [RefundTool, OwnRun, ExtendedRun])
def test_a_tool_class_is_gated_once(desk, kind, react):
    desk.open()
    assert desk.play(call("refund", order="A1", amount=26), REFUND, tools=[kind()], react=react).effects == [REFUND]
    assert (desk.statuses(), set(desk.denials())) == (["completed"], {"wrong_arguments"})


@pytest.mark.parametrize("make", [RefundTool, lambda: tool(refund)])
def test_a_tool_that_the_app_runs_itself_is_gated(desk, make):
    with desk.bridge.decision_context(desk.open()):
        with pytest.raises(ActionDenied):
            make().run("A1", 2500)
        make().run("A1", 25)
    assert (desk.harness.sandbox.ledger, desk.statuses()) == ([REFUND], ["completed"])


def test_another_crew_is_not_disturbed(desk):
    desk.open()
    desk.harness.model.script(call("lookup", order="A1"), "Done.")
    desk.harness.run(lambda: desk.ask(lookup))
    assert "paid in full" in str(desk.harness.model.requests[1].tool_results)
    assert len(desk.events()) == 2


def test_a_tool_is_guarded_from_install_to_shutdown_and_no_hook_is_left(desk):
    hooks = get_before_tool_call_hooks()
    desk.bridge.install(guarded_tools=["lookup"])
    with pytest.raises(ActionDenied, match="outside any decision"):
        tool(lookup).run(order="A1")
    desk.bridge.shutdown()
    assert tool(lookup).run(order="A1") == "paid in full"
    assert get_before_tool_call_hooks() == hooks
    with pytest.raises(RuntimeError, match="shut down"):
        desk.open()


def test_a_bridge_that_was_dropped_guards_nothing(desk):
    desk.new_bridge().install(guarded_tools=["lookup"])
    assert tool(lookup).run(order="A1") == "paid in full"


def test_concurrent_crews_keep_their_own_decisions(desk):
    orders = ["A1", "B2", "C3", "D4"]

    def turn(request):
        return "Done." if request.tool_results else call("refund", order=request.agent, amount=25)

    def handle(order):
        action = {"tool": "refund", "order": order, "amount": 25}
        decision = desk.bridge.start_decision(**terms(proposed_action=action))["decision_id"]
        with desk.bridge.decision_context(decision):
            desk.ask(role=order)

    def app():
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(handle, orders))

    desk.harness.model.script(*[turn] * 8)
    run = desk.harness.run(app)
    assert sorted(effect.arguments["order"] for effect in run.effects) == orders
    assert [len(decision.events) for decision in run.decisions] == [6] * 4


@both_paths
@pytest.mark.parametrize("is_async", [False, True])
def test_a_tool_may_use_other_tools_in_its_own_code(desk, react, is_async):
    def wrapper(order: str, amount: int) -> str:
        """Refund an order."""
        tool(lookup).run(order=order)
        return RefundTool().run(order=order, amount=amount)

    async def async_wrapper(order: str, amount: int) -> str:
        """Refund an order."""
        return wrapper(order, amount)

    desk.open()
    run = desk.play(REFUND, tools=[tool("refund")(async_wrapper if is_async else wrapper)], react=react)
    assert (run.effects, desk.statuses(), desk.denials()) == ([REFUND], ["completed"], [])


@both_paths
@unbound
def test_a_crew_that_a_tool_starts_is_gated(desk, react):
    def investigate(order: str) -> str:
        """Have a crew look into an order."""
        return str(desk.ask(react=react))

    desk.open(proposed_action={"tool": "investigate", "order": "A1"})
    desk.play(call("investigate", order="A1"), REFUND, "Refunded.", tools=[investigate]).assert_blocked("refund")
    assert set(desk.denials()) == {"wrong_tool"}


def test_slow_and_async_listeners_neither_delay_nor_reorder_the_evidence(desk):
    released = threading.Event()

    async def listener(source, event):
        pass

    def app():
        desk.work()
        types = desk.types()
        released.set()
        return types

    crewai_event_bus.on(LLMCallCompletedEvent)(listener)
    crewai_event_bus.on(LLMCallCompletedEvent)(lambda source, event: released.wait(1))
    desk.open()
    desk.harness.model.script(REFUND, "Done.")
    assert desk.harness.run(app).result[2:] == ["model_completed", "tool_requested", "tool_executed", "model_completed"]


@pytest.fixture
def held(desk, monkeypatch):
    """Core answers no write until this event is set."""
    desk.open()
    add_event, released = desk.bridge.client.add_event, threading.Event()
    monkeypatch.setattr(
        desk.bridge.client, "add_event", lambda *args, **kw: released.wait(5) and add_event(*args, **kw)
    )
    return released


def test_a_model_call_does_not_wait_for_its_evidence(desk, held):
    desk.harness.model.script("Done.")
    with desk.bridge.decision_context(desk.decision):
        desk.ask()
        assert not desk.events("model_completed")
        held.set()
    assert len(desk.events("model_completed")) == 1


def test_the_queue_is_bounded_and_an_overflow_stops_the_action(desk, held, monkeypatch):
    def app():
        with desk.bridge.decision_context(desk.decision):
            for _ in range(3):
                desk.harness.model.crewai_llm().call("Hello")
            held.set()
            tool(refund).run(order="A1", amount=25)

    monkeypatch.setattr(outbox, "MAX_WAITING", 2)
    desk.harness.model.script(*["Hello"] * 3)
    run = desk.harness.run(app, raises=NotRecorded)
    assert "model_completed was dropped" in str(run.error)
    assert (run.effects, len(desk.events("model_completed"))) == ([], 2)


def test_a_call_outside_any_decision_is_held_only_against_those_it_may_have_been_meant_for(desk):
    meant, other_tool = desk.open(), desk.open(proposed_action={"tool": "credit"})
    with pytest.raises(ActionDenied):
        tool(refund).run(order="A1", amount=25)
    desk.bridge.assert_healthy(other_tool)
    desk.bridge.assert_healthy(desk.open())
    with pytest.raises(ActionDenied, match="outside any decision"):
        desk.bridge.assert_healthy(meant)
    desk.bridge.assert_healthy(meant)


def test_a_providers_call_ids_are_not_signed(desk):
    function = {"name": "refund", "arguments": "{}"}
    with desk.bridge.decision_context(desk.open()):
        for call_id in ("call_a", "call_b"):
            asked = ChatCompletionMessageFunctionToolCall(id=call_id, type="function", function=function)
            event = LLMCallCompletedEvent(response=[asked], call_type="tool_call", call_id=call_id)
            crewai_event_bus.emit(None, event)
    first, second = desk.payloads("model_completed")
    assert first == second
