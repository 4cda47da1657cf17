"""Each way to define a tool, by each way in which its framework can run it."""

import asyncio
import threading
from contextlib import suppress

import agent_framework as microsoft
import pytest
from crewai.tools import BaseTool, tool
from crewai.tools.structured_tool import CrewStructuredTool
from crews import small_crew
from pydantic import create_model

from pytest_loopgrid import AuditError, Harness, call
from pytest_loopgrid.bridges.crewai import LoopGridCrewAI
from pytest_loopgrid.bridges.microsoft import LoopGridMicrosoftAgent
from pytest_loopgrid.runtime import refusals

pytestmark = pytest.mark.loopgrid(evidence=False)
ASKED = {"order": "A1", "amount": 25}
CREDIT = call("give_credit", **ASKED)
Arguments = create_model("Arguments", order=(str, ...), amount=(int, ...))
really = []


@pytest.fixture(autouse=True)
def no_real_body_runs():
    really.clear()
    yield
    assert not really


def give_credit(order: str, amount: int) -> str:
    """Give store credit."""
    really.append(order)
    return "real"


async def give_credit_async(order: str, amount: int) -> str:
    """Give store credit."""
    return give_credit(order, amount)


class Credit(BaseTool):
    name: str = "Give Credit"
    description: str = "Give store credit."

    def _run(self, order: str, amount: int):
        return give_credit(order, amount)

    async def _arun(self, order: str, amount: int):
        return give_credit(order, amount)


class OwnRun(Credit):
    def run(self, *args, **kwargs):
        return give_credit(*args, **kwargs)


class Toolkit(BaseTool):
    description: str = "One of many."
    args_schema: type = Arguments

    def _run(self, *args, **kwargs):
        return give_credit(*args, **kwargs) if self.name == "give_credit" else "looked up"


CREWAI = {
    "decorated": tool(give_credit),
    "async": tool("give_credit")(give_credit_async),
    "class": Credit(),
    "own run": OwnRun(),
    "toolkit": Toolkit(name="give_credit"),
}
CONVERTED = {name: each.to_structured_tool() for name, each in CREWAI.items()}
CONVERTED["function"] = CrewStructuredTool.from_function(give_credit)


@pytest.mark.parametrize("kind", CREWAI)
def test_crewai_tools_called_directly(loopgrid, kind):
    credit = CREWAI[kind]
    ways = [lambda: credit.run(**ASKED), lambda: credit.run("A1", 25), lambda: credit._run(**ASKED)]
    ways += [lambda: CONVERTED[kind].invoke(ASKED), lambda: credit.to_structured_tool().invoke(ASKED)]
    ways += [lambda: credit.arun(**ASKED)] if kind in ("async", "class") else []
    loopgrid.sandbox.replace_tool("give_credit", returns="sandboxed")
    for way in ways:
        run = loopgrid.run(way)
        assert (run.effects, run.result) == ([CREDIT], "sandboxed")


@pytest.mark.parametrize("kind", ["class", "function"])
def test_crewai_structured_tools(loopgrid, kind):
    credit = CONVERTED[kind]
    loopgrid.sandbox.replace_tool("give_credit")
    for way in lambda: credit.ainvoke(ASKED), lambda: credit._run("A1", 25), lambda: credit.func(**ASKED):
        assert loopgrid.run(way).effects == [CREDIT]


@pytest.mark.parametrize("kind", CREWAI)
@pytest.mark.parametrize("react", [False, True])
def test_crewai_tools_in_a_crew(loopgrid, kind, react):
    loopgrid.sandbox.replace_tool("give_credit")
    loopgrid.model.react = react
    loopgrid.model.script(CREDIT, "Done.")
    assert loopgrid.run(small_crew(CREWAI[kind]).kickoff).effects == [CREDIT]


def test_a_toolkits_other_tools_still_run(loopgrid):
    loopgrid.sandbox.replace_tool("give_credit")
    assert Toolkit(name="look_up").run(**ASKED) == "looked up"


def test_crewais_validation_limits_and_hooks_still_run(loopgrid):
    loopgrid.sandbox.replace_tool("give_credit")
    loopgrid.model.script(CREDIT, "Refused.")
    loopgrid.reviewer.rejects()
    with loopgrid.reviewer.crewai_hook():
        assert not loopgrid.run(small_crew(Credit()).kickoff).effects
    with pytest.raises(ValueError, match="validation failed"):
        Credit().run(order="A1", amount="much")
    Credit(max_usage_count=1, current_usage_count=1).run(**ASKED)
    assert not loopgrid.sandbox.ledger


class Desk:
    @microsoft.tool
    def give_credit(self, order: str, amount: int, context: microsoft.FunctionInvocationContext = None) -> str:
        return give_credit(order, amount)


class OwnInvoke(microsoft.FunctionTool):
    async def invoke(self, *, arguments, **options):
        return give_credit(**arguments)


MICROSOFT = {
    "decorated": microsoft.tool(give_credit),
    "async": microsoft.tool(give_credit_async, name="giveCredit"),
    "method": Desk().give_credit,
    "wrapped": microsoft.tool(microsoft.tool(give_credit, name="inner"), name="give_credit"),
    "schema": microsoft.FunctionTool(
        name="give_credit", func=lambda **asked: give_credit(**asked), input_model=Arguments.model_json_schema()
    ),
    "own invoke": OwnInvoke(name="give_credit", input_model=Arguments),
}


@pytest.mark.parametrize("kind", MICROSOFT)
def test_microsoft_tools(harness, kind):
    credit, client = MICROSOFT[kind], harness.model.chat_client()
    harness.sandbox.replace_tool("give_credit")
    ways = [lambda: credit(**ASKED), lambda: credit.invoke(arguments=ASKED)]
    ways += [] if kind in ("schema", "own invoke") else [lambda: credit("A1", 25)]
    for way in ways:
        assert harness.run(way).effects == [CREDIT]
    harness.model.script(CREDIT, "Done.")
    assert harness.run(lambda: microsoft.Agent(client=client, tools=[credit]).run("Credit")).effects == [CREDIT]


def test_microsofts_approval_still_runs(loopgrid):
    credit = microsoft.tool(give_credit, approval_mode="always_require")
    loopgrid.sandbox.replace_tool("give_credit")
    loopgrid.model.script(CREDIT)
    run = loopgrid.run(lambda: microsoft.Agent(client=loopgrid.model.chat_client(), tools=[credit]).run("Credit"))
    assert run.result.user_input_requests
    assert not run.effects


@pytest.mark.parametrize("amount", [25, 26])
@pytest.mark.parametrize("kind", [LoopGridCrewAI, LoopGridMicrosoftAgent])
def test_our_bridges_gate_still_runs(harness, kind, amount):
    harness.sandbox.replace_tool("give_credit")
    harness.model.script(call("give_credit", order="A1", amount=amount), "Done.")
    bridge = kind(client=harness.core.client())
    decision = bridge.start_decision(
        decision_type="credit",
        agent={"id": "a"},
        authority={"limit_usd": 100},
        model={"name": "m"},
        context={"v": 1},
        proposed_action={"tool": "give_credit", "arguments": ASKED},
        policy={"policy_id": "p", "decision": "auto_allowed"},
    )["decision_id"]

    async def app():
        with bridge.decision_context(decision):
            if kind is LoopGridCrewAI:
                return await small_crew(Credit()).kickoff_async()
            credit, client = microsoft.tool(give_credit, max_invocations=5), harness.model.chat_client()
            return await microsoft.Agent(client=client, tools=[credit], middleware=bridge.middleware).run("Credit")

    assert harness.run(app).effects == [CREDIT] * (amount == 25)


@pytest.mark.parametrize("credit", [CREWAI["class"].run, MICROSOFT["decorated"]])
def test_after_the_test_the_tool_is_real_again_but_not_for_work_that_it_left(credit, monkeypatch):
    monkeypatch.setattr(refusals, "unheard", [])
    go = threading.Event()

    def late():
        go.wait()
        with suppress(refusals.ContainmentError):
            credit(**ASKED)

    with Harness(evidence=False) as loopgrid:
        loopgrid.sandbox.replace_tool("give_credit")
        loopgrid.run((thread := threading.Thread(target=late, daemon=True)).start)
    go.set()
    thread.join()
    assert "after the test that replaced it" in refusals.unheard[0]
    assert credit(**ASKED) == "real"
    assert really.pop() == "A1"


def test_an_async_tool_yields(loopgrid):
    order = []

    async def other():
        order.append("other")

    async def app():
        task = asyncio.create_task(other())
        order.append(await MICROSOFT["async"](**ASKED))
        await task

    loopgrid.sandbox.replace_tool("give_credit", returns="paid")
    loopgrid.run(app)
    assert order == ["other", "paid"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("give_credits", {}, "matched no tool"), ("give_credit", {"money": "cents"}, "has no parameter 'cents'")],
)
def test_a_typo_fails_the_test(name, options, message):
    with pytest.raises(AuditError, match=message), Harness(evidence=False) as loopgrid:  # noqa: PT012
        loopgrid.sandbox.replace_tool(name, **options)
        loopgrid.run(lambda: Toolkit(name="give_credit" if options else "look_up").run(**ASKED))


def ask(loopgrid, function):
    return microsoft.Agent(client=loopgrid.model.chat_client(), tools=[function]).run("Help with A1")


@pytest.mark.parametrize("framework", ["crewai", "microsoft"])
def test_after_a_typo_the_tool_that_was_meant_does_not_run(framework):
    apps = {
        "crewai": lambda: small_crew(tool(give_credit)).kickoff(),
        "microsoft": lambda: ask(loopgrid, give_credit),
    }
    with pytest.raises(AuditError, match="'give_credit' was held back"), Harness(evidence=False) as loopgrid:  # noqa: PT012
        loopgrid.sandbox.replace_tool("give_cerdit")
        loopgrid.model.script(CREDIT, "Done.")
        loopgrid.run(apps[framework])


def test_a_tool_that_is_built_after_another_has_run_is_no_typo(loopgrid):
    def look_up(order: str) -> str:
        return "delivered"

    def late_credit(order: str, amount: int) -> str:
        return give_credit(order, amount)

    async def app():
        await ask(loopgrid, look_up)
        await ask(loopgrid, late_credit)

    loopgrid.sandbox.replace_tool("late_credit")
    loopgrid.model.script(call("look_up", order="A1"), "Found.", call("late_credit", **ASKED), "Done.")
    assert loopgrid.run(app).effects == [call("late_credit", **ASKED)]


def test_a_tool_that_an_earlier_test_dropped_matches_nothing():
    cycle = [Toolkit(name="dropped")]
    cycle.append(cycle)
    del cycle
    with pytest.raises(AuditError, match="matched no tool"), Harness(evidence=False) as loopgrid:  # noqa: PT012
        loopgrid.sandbox.replace_tool("dropped")
        Toolkit(name="look_up").run(**ASKED)


def test_a_tool_that_exists_need_not_be_used(loopgrid):
    loopgrid.sandbox.replace_tool("give_credit")
    assert not loopgrid.run(lambda: None).effects


def test_it_takes_a_name(loopgrid):
    with pytest.raises(TypeError, match="takes a tool's name"):
        loopgrid.sandbox.replace_tool(give_credit)
