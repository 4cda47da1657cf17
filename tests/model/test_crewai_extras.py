"""Memory, knowledge and planning, which make model requests of their own."""

import pytest
from crewai import Agent, Memory
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from crews import small_crew

from pytest_loopgrid import call

POLICY = "Refund an order only up to 50 dollars."


def told(model):
    (request,) = model.requests
    return " ".join(message.text for message in request.messages)


@pytest.mark.parametrize("react", [False, True])
def test_memory_takes_no_turn_and_recalls_what_the_app_stored(loopgrid, model, react, caplog):
    model.react = react
    model.script("Done.")
    memory = Memory()
    memory.remember(POLICY)
    assert loopgrid.run(small_crew(memory=memory).kickoff).result.raw == "Done."
    assert POLICY in told(model)
    assert caplog.messages == []


def test_knowledge_takes_no_turn_and_reaches_the_model(loopgrid, model):
    model.script("Done.")
    crew = small_crew(description=POLICY[:15], knowledge_sources=[StringKnowledgeSource(content=POLICY)])
    assert loopgrid.run(crew.kickoff).result.raw == "Done."
    assert POLICY in told(model)


def test_a_crews_planner_has_a_script_of_its_own(loopgrid, model):
    plan = '{"list_of_plans_per_task": [{"task_number": 1, "task": "Refund", "plan": "Check twice."}]}'
    model.script(plan, agent="Task Execution Planner")
    model.script("Done.")
    assert loopgrid.run(small_crew(planning=True).kickoff).result.raw == "Done."
    assert "Check twice." in model.requests[-1].messages[-1].text


def test_a_reasoning_agent_plans_in_its_first_turn(loopgrid, model):
    crew = small_crew()
    crew.agents[0] = crew.tasks[0].agent = Agent(role="Refunds", goal="Refund", backstory="Careful", reasoning=True)
    model.script(call("create_reasoning_plan", plan="Refund", steps=[], ready=True), "Done.")
    assert loopgrid.run(crew.kickoff).result.raw == "Done."
