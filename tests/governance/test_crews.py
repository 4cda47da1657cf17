"""Governed crews on the real CrewAI. Where the published package has a fault, the harness shows it."""

import asyncio
import copy
import shutil
import threading
from pathlib import Path

import crewai_governance as published
import pytest
from crewai import Agent, Crew, Process, Task
from crewai.hooks.dispatch import InterceptionPoint, register
from crewai.project import CrewBase, after_kickoff, agent, before_kickoff, crew, task
from crewai.tools import tool
from crews import small_crew
from pydantic import BaseModel

from pytest_loopgrid import Harness, call, model_error
from pytest_loopgrid.bridges import governance as ours
from pytest_loopgrid.standins import Branch

pytestmark = pytest.mark.filterwarnings("ignore:.*function callback.* checkpoint")
MANDATE = "research AI governance papers"
both = pytest.mark.parametrize("hooks", [ours, published], ids=["ours", "published"])
crash = [model_error(400)] * 3


def governed(hooks, *tools, name="research_crew", **options):
    return small_crew(
        *tools,
        before_kickoff_callbacks=[hooks.governance_before_kickoff(name, MANDATE)],
        after_kickoff_callbacks=[hooks.governance_after_kickoff(name)],
        **options,
    )


def told(harness):
    return "\n".join(message.text for message in harness.model.requests[-1].messages)


def research_crew(hooks):
    @CrewBase
    class ResearchCrew:
        @before_kickoff
        def before(self, inputs):
            return hooks.governance_before_kickoff(crew_name="research_crew", mandate=MANDATE)(inputs)

        @after_kickoff
        def after(self, result):
            return hooks.governance_after_kickoff("research_crew")(result)

        @agent
        def researcher(self):
            return Agent(role="researcher", goal="Find papers", backstory="Thorough", llm="gpt-4o-mini")

        @task
        def search(self):
            return Task(description="Search for recent papers", expected_output="papers", agent=self.researcher())

        @crew
        def crew(self):
            return Crew(agents=self.agents, tasks=self.tasks, process=Process.sequential)

    return ResearchCrew().crew()


@both
def test_a_crew_class_on_default_settings_reports_to_the_tests_folder(hooks, loopgrid, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loopgrid.model.script("Found 3 papers.", "Found 1 more.")
    research_crew(hooks).kickoff()
    assert loopgrid.governance.inherited == []
    research_crew(hooks).kickoff()

    first, second = loopgrid.governance.reports
    keys = ["reportId", "crewName", "completedAt", "rawOutput", "tasksOutput", "tokenUsage", "mandateCompleted"]
    assert list(first) == keys
    assert first["tasksOutput"] == [
        {"description": "Search for recent papers", "raw": "Found 3 papers.", "agent": "researcher"}
    ]
    assert first["tokenUsage"]["total_tokens"] > 0
    assert (second["rawOutput"], second["mandateCompleted"]) == ("Found 1 more.", True)
    assert (loopgrid.governance.folder / "exit_reports" / f"{first['reportId']}.json").exists()
    [inherited] = loopgrid.governance.inherited
    assert "Found 3 papers." in inherited
    assert loopgrid.governance.overlaps == []
    assert list(tmp_path.iterdir()) == []
    assert ("Found 3 papers." in told(loopgrid)) == (hooks is ours)


@pytest.mark.parametrize("how", ["kickoff", "kickoff_async", "akickoff", "for_each", "stream", "by hand"])
def test_inheritance_reaches_the_model_once_however_the_crew_starts(how, loopgrid):
    @tool("search")
    def search() -> str:
        """Search."""
        return "nothing"

    loopgrid.governance.add_report("research_crew", "Tried arXiv.")
    loopgrid.model.script(call("search"), "Done.")
    if how == "for_each":
        governed(ours, search).kickoff_for_each([{"topic": "AI"}])
    elif how == "stream":
        list(governed(ours, search, stream=True).kickoff())
    elif how == "by hand":
        inputs = ours.governance_before_kickoff("research_crew", MANDATE)({})
        ours.governance_after_kickoff("research_crew")(small_crew(search).kickoff(inputs))
    else:
        loopgrid.run(getattr(governed(ours, search), how))
    assert told(loopgrid).count("Tried arXiv.") == 1
    assert [report["rawOutput"] for report in loopgrid.governance.reports] == ["Tried arXiv.", "Done."]


def test_an_agent_that_ran_before_it_was_governed_inherits_too(loopgrid):
    loopgrid.governance.add_report("research_crew", "Tried arXiv.")
    loopgrid.model.script("Ungoverned.", "Governed.", "Ungoverned again.")
    crew = small_crew()
    crew.kickoff()
    crew.kickoff(ours.governance_before_kickoff("research_crew")({}))
    assert "Tried arXiv." in told(loopgrid)
    crew.kickoff()
    assert "Tried arXiv." not in told(loopgrid)


def test_a_placeholder_works_from_the_first_run_on(harness):
    harness.model.script("Found 3 papers.", "Done.")
    description = "Research {topic}. Earlier: {governance_context}"
    with pytest.raises(ValueError, match="governance_context"):
        governed(published, name="other", description=description).kickoff({"topic": "AI"})

    crew = governed(ours, description=description)
    crew.kickoff({"topic": "AI"})
    crew.kickoff({"topic": "AI"})
    assert told(harness).count("Found 3 papers.") == 1
    assert "Earlier: === GOVERNANCE" in told(harness)


def test_inheriting_does_not_turn_a_tasks_braces_into_placeholders(loopgrid):
    loopgrid.governance.add_report("research_crew", "Tried {arXiv}.")
    loopgrid.model.script("Done.")
    governed(ours, description="Reply in the form {title}").kickoff()
    assert "{title}" in told(loopgrid)
    assert "Tried {arXiv}." in told(loopgrid)


@both
def test_only_the_published_package_inherits_another_crews_output(hooks, loopgrid):
    loopgrid.governance.add_report("payroll_crew", "Salaries.")
    loopgrid.model.script("Done.")
    governed(hooks).kickoff()
    assert ("Salaries." in "".join(loopgrid.governance.inherited)) == (hooks is published)


@both
def test_after_a_crash(hooks, harness):
    harness.model.script(*crash, "Done.")
    with pytest.raises(Exception, match="400"):
        governed(hooks).kickoff()
    governed(hooks, name="second_crew").kickoff()

    completed = [report["mandateCompleted"] for report in harness.governance.reports]
    overlaps = [overlap["crewName"] for overlap in harness.governance.overlaps]
    assert (completed, overlaps) == (([False, True], []) if hooks is ours else ([True], ["research_crew"]))


def test_a_crash_report_keeps_the_finished_tasks_and_the_next_run_is_told(harness):
    harness.model.script("Refund paid.", *crash, "One.", "Two.")
    crew = governed(ours)
    crew.tasks.append(Task(description="Write to the customer", expected_output="mail", agent=crew.agents[0]))
    with pytest.raises(Exception, match="400"):
        crew.kickoff()
    [report] = harness.governance.reports
    assert [output["raw"] for output in report["tasksOutput"]] == ["Refund paid."]
    assert "400" in report["error"]
    crew.kickoff()
    assert "(This run did not complete.) Refund paid." in told(harness)


def test_a_crash_in_a_later_before_hook_is_reported(harness):
    crew = governed(ours)
    crew.before_kickoff_callbacks.append(lambda inputs: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        crew.kickoff()
    assert [report["error"] for report in harness.governance.reports] == ["ZeroDivisionError: division by zero"]


@pytest.mark.parametrize(("place", "completed"), [(0, False), (1, True)], ids=["earlier", "later"])
@pytest.mark.parametrize("how", ["kickoff", "akickoff"])
def test_a_crash_in_another_after_hook_leaves_one_report(place, completed, how, harness):
    harness.model.script("Refund paid.")
    crew = governed(ours)
    crew.after_kickoff_callbacks.insert(place, lambda result: 1 / 0)
    hooks = [*crew.after_kickoff_callbacks]
    harness.run(getattr(crew, how), raises=ZeroDivisionError)
    [report] = harness.governance.reports
    assert (report["rawOutput"], report["mandateCompleted"]) == ("Refund paid.", completed)
    assert crew.after_kickoff_callbacks == hooks


def test_a_crew_that_is_saved_as_it_ends_keeps_its_after_hooks(loopgrid):
    loopgrid.model.script("Done.")
    crew, saved = governed(ours), []
    crew.after_kickoff_callbacks.append(copy.copy)

    def save(context):
        saved.append(crew.model_dump(mode="json", include={"after_kickoff_callbacks"}))

    crew.before_kickoff_callbacks.append(lambda inputs: register(InterceptionPoint.EXECUTION_END, save) or inputs)
    crew.kickoff()
    assert saved[0]["after_kickoff_callbacks"][-1] == "copy.copy"


def test_an_interrupted_run_is_reported_at_the_next_kickoff(harness):
    def interrupt(output):
        raise KeyboardInterrupt

    harness.model.script("One.", "Two.")
    with pytest.raises(KeyboardInterrupt):
        governed(ours, task_callback=interrupt).kickoff()
    governed(ours).kickoff()
    assert [report["mandateCompleted"] for report in harness.governance.reports] == [False, True]
    assert harness.governance.overlaps == []


def test_a_cancelled_run_is_reported(harness):
    async def app():
        async def cancel(output):
            asyncio.current_task().cancel()
            await asyncio.sleep(1)

        crew = governed(ours)
        crew.tasks[0].callback = cancel
        await asyncio.wait([asyncio.create_task(crew.akickoff())])

    harness.model.script("One.")
    asyncio.run(app())
    assert [report["error"] for report in harness.governance.reports] == ["it was cancelled"]


@both
def test_two_runs_of_one_crew_at_once(hooks, harness):
    @tool("wait")
    def wait() -> str:
        """Run the same crew meanwhile, then start another."""
        thread = threading.Thread(target=governed(hooks).kickoff)
        thread.start()
        thread.join()
        hooks.governance_before_kickoff("third_crew", MANDATE)({})
        return "ok"

    harness.model.script(call("wait"), "Inner.", "Outer.")
    governed(hooks, wait).kickoff()
    overlaps = [overlap["crewName"] for overlap in harness.governance.overlaps]
    assert overlaps == (["research_crew", "research_crew"] if hooks is ours else [])


def test_structured_output_is_kept(loopgrid):
    class Papers(BaseModel):
        count: int

    loopgrid.model.script('{"count": 3}')
    crew = governed(ours)
    crew.tasks[0].output_pydantic = Papers
    crew.kickoff()
    assert loopgrid.governance.reports[0]["tasksOutput"][0]["structured"] == {"count": 3}


def test_a_run_left_open_is_not_taken_for_the_next_tests_crew():
    with Harness() as first:
        first.governance.add_report("research_crew", "Secret.")
        inputs = ours.governance_before_kickoff("research_crew")({})
    with Harness() as second:
        ours.governance_after_kickoff("research_crew")("Done.")
        assert [report["rawOutput"] for report in second.governance.reports] == ["Done."]
        second.model.script("Done.")
        small_crew().kickoff(inputs)
        assert "Secret." not in told(second)


@both
def test_each_run_of_a_sweep_starts_from_the_same_reports(hooks, loopgrid):
    loopgrid.governance.add_report("research_crew", "Tried arXiv.")
    loopgrid.model.script("Done.")
    seen = []

    def app():
        seen.append(len(loopgrid.governance.reports))
        governed(hooks).kickoff()

    loopgrid.sweep(app)
    assert len(seen) > 2
    assert set(seen) == {1}
    assert (len(loopgrid.governance.reports), loopgrid.governance.inherited) == (1, [])


@both
def test_each_run_of_a_sweep_sees_the_crews_that_were_running_before_it(hooks, loopgrid):
    hooks.governance_before_kickoff("survey_crew", MANDATE)({})
    loopgrid.model.script("Done.")
    seen = []

    def app():
        try:
            governed(hooks).kickoff()
        finally:
            seen.append([overlap["crewName"] for overlap in loopgrid.governance.overlaps])

    loopgrid.sweep(app)
    assert len(seen) > 2
    assert all(names == ["survey_crew"] for names in seen)


def test_reports_that_a_run_of_a_sweep_deletes_come_back(loopgrid):
    report = loopgrid.governance.add_report("research_crew", "Tried arXiv.")
    for _ in range(2):
        with loopgrid.governance.branch(Branch("a run")):
            shutil.rmtree(ours.GovernanceConfig().exit_reports_path)
        assert loopgrid.governance.reports == [report]


@both
def test_the_tests_folder_can_be_the_apps_storage_dir(hooks, loopgrid):
    config = hooks.GovernanceConfig(storage_dir=str(loopgrid.governance.folder))
    hooks.governance_after_kickoff("research_crew", config)("Done.")
    assert [report["rawOutput"] for report in loopgrid.governance.reports] == ["Done."]


def test_a_sweep_reads_each_earlier_report_once(loopgrid, monkeypatch):
    loopgrid.governance.add_report("research_crew", "Tried arXiv.")
    read, real = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.append(path) or real(path))
    for _ in range(3):
        with loopgrid.governance.branch(Branch("a run")):
            pass
    assert len(read) == 1
