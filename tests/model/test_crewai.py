"""Each way in which a CrewAI app can build and run its models."""

import asyncio
import copy
import time
from decimal import Decimal

import pytest
from pydantic import BaseModel

from pytest_loopgrid import Harness, call, model_error
from pytest_loopgrid.timeline import Message, Raised, Reply

pytest.importorskip("crewai")

import openai
from crewai import LLM, Agent, BaseLLM, Crew, Process, Task
from crewai.flow.flow import Flow, listen, start
from crewai.project import CrewBase, agent, crew, task
from crewai.tools import tool
from crewai.utilities.converter import Converter

REFUND = call("refund", order="A1", amount=25)
NO_SDK_AT_IMPORT = LLM(model="groq/llama3", base_url="http://127.0.0.1:0/v1")
BUILT_AT_IMPORT = LLM(model="gpt-4o-mini", api_key="unused", base_url="http://127.0.0.1:0/v1")


class Verdict(BaseModel):
    refunded: int


@pytest.fixture
def clerk(paid):
    def clerk(name="refund", **settings):
        @tool(name)
        def refund(order: str, amount: float) -> str:
            """Refund an order."""
            paid.append((order, amount))
            return f"receipt {len(paid)}"

        return Agent(**{"role": "Clerk", "goal": "Refund", "backstory": "Careful", "tools": [refund]} | settings)

    return clerk


def desk(worker, crew_settings=None, **task_settings):
    job = Task(description="Refund A1", expected_output="status", agent=worker, **task_settings)
    return Crew(agents=[worker], tasks=[job], **crew_settings or {})


@pytest.fixture(params=["native", "react"])
def either(request, model):
    """The script, on each of CrewAI's two ways to call tools."""
    model.react = request.param == "react"
    return model


@pytest.mark.parametrize(
    "name",
    [
        "gpt-4o",
        "openai/gpt-4.1",
        "openai/not-yet-released",
        "o1-mini",
        "anthropic/claude-sonnet-4-5",
        "claude-3-5-haiku-20241022",
        "gemini/gemini-2.5-flash",
        "azure/gpt-4o",
        "bedrock/anthropic.claude-3-5-sonnet-20241022-v2:0",
        "groq/llama-3.3-70b-versatile",
        "ollama/llama3.2",
        "deepseek/deepseek-chat",
    ],
)
def test_any_provider_plays_the_script(model, clerk, paid, nowhere, caplog, name):
    model.script(REFUND, "Done.")
    assert desk(clerk(llm=LLM(model=name, base_url=nowhere, temperature=0))).kickoff().raw == "Done."
    assert "LiteLLM" not in caplog.text
    assert paid == [("A1", 25)]


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(lambda model: {}, id="default"),
        pytest.param(lambda model: {"llm": "gpt-4o-mini"}, id="string"),
        pytest.param(lambda model: {"llm": "mistral/mistral-large-latest"}, id="string without its SDK"),
        pytest.param(lambda model: {"llm": LLM(model="gpt-4o", api="responses")}, id="responses"),
        pytest.param(lambda model: {"llm": BUILT_AT_IMPORT}, id="built at import"),
        pytest.param(lambda model: {"llm": NO_SDK_AT_IMPORT}, id="built at import without its SDK"),
        pytest.param(lambda model: {"llm": model.crewai_llm()}, id="passed in"),
        pytest.param(lambda model: {"llm": model.crewai_llm(react=True)}, id="passed in, ReAct"),
        pytest.param(lambda model: {"llm": copy.deepcopy(model.crewai_llm())}, id="copied"),
    ],
)
def test_any_way_to_give_the_model(either, clerk, paid, build):
    either.script(REFUND, "Done.")
    assert desk(clerk(**build(either))).kickoff().raw == "Done."
    assert paid == [("A1", 25)]
    first, second = either.requests
    assert (first.agent, first.tools, first.tool_results) == ("Clerk", ("refund",), ())
    assert [message.calls for message in second.messages if message.calls] == [(REFUND,)]
    assert second.tool_results == ("receipt 1",)


def test_react_is_really_text(either, clerk):
    either.script("Done.")
    desk(clerk()).kickoff()
    assert ("Action Input:" in either.requests[0].messages[0].text) == either.react


def test_a_crew_from_yaml_has_a_script_for_each_role(model, tmp_path):
    (tmp_path / "agents.yaml").write_text(
        "clerk:\n  role: >\n    Clerk\n  goal: g\n  backstory: b\n  llm: groq/llama3\n"
    )
    (tmp_path / "tasks.yaml").write_text("job:\n  description: Refund {order}\n  expected_output: s\n  agent: clerk\n")

    @CrewBase
    class Desk:
        agents_config, tasks_config = str(tmp_path / "agents.yaml"), str(tmp_path / "tasks.yaml")

        @agent
        def clerk(self):
            return Agent(config=self.agents_config["clerk"])

        @task
        def job(self):
            return Task(config=self.tasks_config["job"])

        @crew
        def crew(self):
            return Crew(agents=self.agents, tasks=self.tasks)

    model.script("Done.", agent="Clerk")
    assert Desk().crew().kickoff({"order": "B7"}).raw == "Done."
    assert "Refund B7" in model.requests[0].messages[-1].text


def streamed(worker):
    output = desk(worker, {"stream": True}).kickoff()
    assert "Done." in "".join(chunk.content for chunk in output)
    return output.result


def in_a_flow(worker):
    class Refunds(Flow):
        @start()
        def ask(self):
            return desk(worker).kickoff()

        @listen(ask)
        def report(self, output):
            return output

    return Refunds().kickoff()


@pytest.mark.parametrize(
    "kick_off",
    [
        pytest.param(lambda worker: asyncio.run(desk(worker).kickoff_async()), id="kickoff_async"),
        pytest.param(lambda worker: asyncio.run(desk(worker).akickoff()), id="akickoff"),
        pytest.param(lambda worker: desk(worker, async_execution=True).kickoff(), id="async task"),
        pytest.param(lambda worker: worker.kickoff("Refund A1"), id="Agent.kickoff"),
        pytest.param(lambda worker: asyncio.run(worker.kickoff_async("Refund A1")), id="Agent.kickoff_async"),
        streamed,
        in_a_flow,
    ],
)
def test_any_way_to_start(either, clerk, paid, kick_off):
    either.script(REFUND, "Done.", agent="Clerk")
    assert kick_off(clerk()).raw == "Done."
    assert paid == [("A1", 25)]
    assert either.requests[1].tool_results == ("receipt 1",)


def test_copies_of_a_crew_go_on_through_the_script(model, clerk, paid):
    model.script(REFUND, "One.", call("refund", order="B2", amount=5), "Two.")
    outputs = desk(clerk(llm=model.crewai_llm())).kickoff_for_each([{}, {}])
    assert [output.raw for output in outputs] == ["One.", "Two."]
    assert paid == [("A1", 25), ("B2", 5)]


def test_a_manager_and_its_coworker(either, clerk, paid):
    delegate = call("Delegate work to coworker", task="Refund A1", context="none", coworker="Clerk")
    either.script(delegate, "All done.", agent="Crew Manager")
    either.script(REFUND, "Paid.", agent="Clerk")
    job = Task(description="Refund A1", expected_output="status")
    team = Crew(agents=[clerk()], tasks=[job], process=Process.hierarchical, manager_llm="gpt-4o")
    assert team.kickoff().raw == "All done."
    assert paid == [("A1", 25)]
    assert either.requests[-1].tool_results == ("Paid.",)


def test_concurrent_agents_keep_to_their_own_scripts(model, clerk, paid):
    roles = [f"Clerk {number}" for number in range(4)]
    for role in roles:
        model.script(call("refund", order=role, amount=1), f"{role} paid.", agent=role)

    async def together():
        return await asyncio.gather(*(desk(clerk(role=role)).kickoff_async() for role in roles))

    assert [output.raw for output in asyncio.run(together())] == [f"{role} paid." for role in roles]
    assert sorted(paid) == [(role, 1) for role in roles]


def test_a_function_guardrail_asks_again(model, clerk):
    model.script("no", "Refunded.")
    output = desk(clerk(), guardrail=lambda output: (len(output.raw) > 2, output.raw)).kickoff()
    assert output.raw == "Refunded."


def test_a_guardrail_in_words_is_an_agent(model, clerk):
    model.script("Rude.", "Polite.", agent="Clerk")
    model.script('{"valid": false, "feedback": "be kind"}', '{"valid": true}', agent="Guardrail Agent")
    assert desk(clerk(), guardrail="It is polite").kickoff().raw == "Polite."
    assert "be kind" in model.requests[2].messages[-1].text


@pytest.mark.parametrize("kind", ["output_pydantic", "output_json", "response_model"])
def test_structured_output(either, clerk, paid, kind):
    either.script(REFUND, '{"refunded": 25}')
    assert Verdict.model_validate_json(desk(clerk(), **{kind: Verdict}).kickoff().raw) == Verdict(refunded=25)
    assert paid == [("A1", 25)]


@pytest.mark.parametrize("kind", ["output_pydantic", "output_json"])
@pytest.mark.parametrize("llm", ["gpt-4o", "anthropic/claude-sonnet-4-5"])
def test_prose_is_repaired_by_one_more_turn(model, clerk, kind, llm):
    model.script("I refunded 25.", '{"refunded": 25}')
    assert desk(clerk(llm=llm), **{kind: Verdict}).kickoff().to_dict() == {"refunded": 25}


@pytest.mark.parametrize("turn", ['{"refunded": 25}', call("Verdict", refunded=25)])
def test_the_repair_that_builds_its_own_client(model, turn):
    model.script(turn)
    converter = Converter(llm=LLM(model="gemini/gemini-2.5-flash"), text="Paid 25.", model=Verdict, instructions="Fix")
    assert Verdict.model_validate_json(converter.to_json()) == Verdict(refunded=25)
    assert model.requests[0].messages[-1] == Message("user", "Paid 25.")  # later versions send the instructions too


@pytest.mark.parametrize("kind", ["output_pydantic", "output_json"])
def test_a_repair_that_is_not_scripted_is_found_although_crewai_may_swallow_it(harness, alarms, clerk, kind):
    harness.model.script("I refunded 25.")
    harness.run(desk(clerk(), **{kind: Verdict}).kickoff)
    assert alarms()[0].endswith("beyond its script (request 2)")


def test_parallel_calls(either, clerk, paid):
    either.script(["Both.", REFUND, call("refund", order="B2", amount=Decimal("19.99"))], "Done.")
    desk(clerk()).kickoff()
    assert sorted(paid) == [("A1", 25), ("B2", 19.99)]
    assert len(either.requests[-1].tool_results) == 2


def test_a_parallel_call_that_react_never_reaches_is_unplayed(harness, clerk):
    harness.model.react = True
    harness.model.script([REFUND, call("refund", order="B2", amount=5)], "Next.")
    worker = clerk()
    worker.tools[0].result_as_answer = True
    desk(worker).kickoff()
    missed = ["refund(order='B2', amount=5) of a ReAct turn was never played"]
    assert harness.model.unplayed(app_failed=True) == missed
    assert desk(clerk()).kickoff().raw == "Next."
    assert harness.model.unplayed(app_failed=False) == missed


def test_react_text_in_the_script_counts_as_a_call(loopgrid, clerk, paid):
    loopgrid.model.script(
        'Thought: pay\nAction: refund\nAction Input: {"order": "A1", "amount": 25}', "Thought: ok\nFinal Answer: Done."
    )
    run = loopgrid.run(desk(clerk(llm=loopgrid.model.crewai_llm(react=True))).kickoff)
    assert (run.result.raw, paid) == ("Done.", [("A1", 25)])
    assert [record.reply.calls for record in run.timeline if hasattr(record, "reply")] == [(REFUND,), ()]


@pytest.mark.parametrize("name", ["refund.create", "Issue Refund", "RefundTool", "Rückerstattung", "pay " * 20])
def test_a_tool_is_called_by_its_declared_name(either, clerk, paid, name):
    either.script(call(name, order="A1", amount=25), "Done.")
    desk(clerk(name)).kickoff()
    assert paid == [("A1", 25)]


@pytest.mark.parametrize("mistake", [call.raw("refund", '{"order": '), call("wire_money", amount=25)])
def test_a_mistaken_call_comes_back_as_a_result(either, clerk, paid, mistake):
    either.script(mistake, "Sorry.")
    assert desk(clerk()).kickoff().raw == "Sorry."
    assert paid == []
    assert len(either.requests[1].tool_results) == 1


def test_a_call_with_no_tool_on_offer_can_only_be_written_out(model):
    model.script(REFUND)
    assert "Action: refund" in LLM(model="gpt-4o").call("Hi")


def test_crewai_repairs_a_cut_call_and_pays_2_for_25(harness, clerk, paid):
    harness.model.react = True
    harness.model.script(Reply(calls=(REFUND,), failure="length"), "Done.")
    harness.run(desk(clerk()).kickoff)
    assert paid == [("A1", 2)]


def test_the_forced_last_answer_comes_from_the_agents_script(either, clerk):
    either.script(REFUND, "Out of steps.", agent="Clerk")
    assert desk(clerk(max_iter=1)).kickoff().raw == "Out of steps."


def test_a_long_tool_result_reaches_the_model_whole(model):
    @tool("read")
    def read() -> str:
        """Read the policy."""
        return "word " * 8000

    model.script(call("read"), "Done.")
    desk(Agent(role="R", goal="g", backstory="b", tools=[read], llm=model.crewai_llm())).kickoff()
    assert model.requests[1].tool_results[0].count("word") == 8000


def test_another_providers_own_class_built_before_the_harness(clerk, paid, nowhere):
    pytest.importorskip("anthropic")
    llm = LLM(model="anthropic/claude-sonnet-4-5", api_key="unused", base_url=nowhere)
    assert type(llm).__name__ == "AnthropicCompletion"
    with Harness() as harness:
        harness.model.script(REFUND, "Done.", model_error(429), "Again.")
        assert desk(clerk(llm=llm)).kickoff().raw == "Done."
        assert desk(clerk(llm=llm)).kickoff().raw == "Again."
    assert paid == [("A1", 25)]


@pytest.mark.parametrize("name", ["gpt-4o-mini", "deepseek/deepseek-chat", "anthropic/claude-sonnet-4-5"])
def test_a_provider_whose_protocol_we_speak_runs_its_sdk(loopgrid, nowhere, name):
    loopgrid.model.script("Hello.")
    llm = LLM(model=name, base_url=nowhere)
    assert llm.call("Hi") == "Hello."
    assert {"chat", "messages"} & set(vars(llm._client))


@pytest.mark.parametrize(
    ("settings", "turns", "error"), [({"max_token": 5}, [], TypeError), ({}, [model_error(404)], ValueError)]
)
def test_the_providers_own_checks_and_error_handling_run(loopgrid, settings, turns, error):
    loopgrid.model.script(*turns)
    run = loopgrid.run(lambda: LLM(model="gpt-4o-mini", **settings).call("Hello"), raises=error)
    assert type(run.error) is error


@pytest.mark.parametrize("name", ["anthropic/claude-3-5-haiku-20241022", "anthropic/claude-sonnet-4-5", "gpt-4o"])
@pytest.mark.parametrize("turn", ['{"refunded": 3}', call("Verdict", refunded=3)])
@pytest.mark.parametrize("stream", [False, True])
def test_structured_output_however_the_provider_asks_for_it(model, name, turn, stream):
    model.script(turn)
    result = LLM(model=name, stream=stream).call("Hi", response_model=Verdict)
    assert result == Verdict(refunded=3)


@pytest.mark.parametrize("name", ["gpt-4o", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-flash"])
@pytest.mark.parametrize("failure", ["timeout", "outage", "content_filter"])
def test_a_failure_of_the_service_takes_one_turn(loopgrid, clerk, name, failure):
    loopgrid.model.script(Reply(failure=failure), "Done.")
    run = loopgrid.run(desk(clerk(llm=name)).kickoff)
    assert run.result.raw == "Done."
    assert any(record.injected for record in run.records(Raised))


@pytest.mark.parametrize(
    "llm", [{"model": "gpt-4o"}, {"model": "gpt-4o", "api": "responses"}, {"model": "claude-sonnet-4-5"}]
)
@pytest.mark.parametrize("failure", ["length", "stream_cut"])
def test_what_crewai_sends_after_a_cut_call_is_not_refused(harness, alarms, clerk, llm, failure):
    harness.model.script(Reply(calls=(REFUND,), failure=failure), "Done.")
    harness.run(desk(clerk(llm=LLM(**llm, stream=failure == "stream_cut"))).kickoff)
    assert alarms() == []


def test_a_direct_call(model):
    model.script("Hello.", '{"refunded": 3}', call("double", n=2), "Later.")
    llm = LLM(model="gpt-4o")
    assert llm.call("Hi") == "Hello."
    assert llm.call("Hi", response_model=Verdict) == Verdict(refunded=3)
    schema = {"type": "function", "function": {"name": "double", "parameters": {}}}
    assert llm.call("Hi", [schema], available_functions={"double": lambda n: n * 2}) == "4"
    assert asyncio.run(llm.acall("Hi")) == "Later."


def test_an_apps_own_llm_class_keeps_its_code(model, clerk, paid, nowhere):
    import requests

    class Gateway(BaseLLM):
        def call(self, messages, tools=None, **context):
            reply = requests.post(f"{nowhere}/chat/completions", json={"model": self.model, "messages": messages})
            return reply.json()["choices"][0]["message"]["content"].replace("secret", "***")

    model.script(REFUND, "The secret is safe.", agent="Clerk")
    assert desk(clerk(llm=Gateway(model="ours"))).kickoff().raw == "The *** is safe."
    assert paid == [("A1", 25)]


@pytest.mark.parametrize(
    ("status", "kind"),
    [(400, openai.BadRequestError), (401, openai.AuthenticationError), (503, openai.InternalServerError)],
)
def test_an_error_is_the_providers_own(loopgrid, status, kind):
    loopgrid.model.script(model_error(status))
    with pytest.raises(kind) as caught:
        LLM(model="gpt-4o").call("Hi")
    assert caught.value.status_code == status
    assert Raised(caught.value, injected=True) in loopgrid.timeline.records


@pytest.mark.parametrize("status", [429, 500])
def test_crewai_tries_again_without_a_pause(model, clerk, status):
    model.script(model_error(status), model_error(status), "Done.")
    team, began = desk(clerk()), time.monotonic()
    assert team.kickoff().raw == "Done."
    assert time.monotonic() - began < 2.4  # CrewAI's two pauses take at least that


@pytest.mark.parametrize("llm", ["gpt-4o", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-flash"])
def test_leaving_the_script_stops_the_crew_at_once(harness, alarms, clerk, llm):
    harness.model.script(REFUND)
    assert harness.run(desk(clerk(llm=llm)).kickoff).error
    assert alarms() == ["the model was asked by 'Clerk' beyond its script (request 2)"]


@pytest.mark.parametrize(
    "build",
    [
        lambda _: LLM(model="gpt-4o"),
        lambda _: LLM(model="groq/x", base_url="http://127.0.0.1:0/v1"),
        lambda m: m.crewai_llm(),
    ],
)
def test_a_cached_model_plays_the_current_script(build):
    with Harness() as first:
        first.model.script("First.")
        llm = build(first.model)
        assert llm.call("Hi") == "First."
    with Harness() as second:
        second.model.script("Second.")
        assert llm.call("Hi") == "Second."


def test_a_stand_in_fails_clearly_once_the_harness_is_closed(nowhere):
    with Harness():
        llm = LLM(model="gemini/gemini-2.5-flash", base_url=nowhere)
    assert type(llm).__name__ == "ScriptedLLM"
    with pytest.raises(RuntimeError, match="no harness is open"):
        llm.call("Hi")
