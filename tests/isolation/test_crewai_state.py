import gc
import os
import threading
from pathlib import Path

import pytest
from crewai import Task
from crewai.events import crewai_event_bus as bus
from crewai.events.utils.handlers import _get_param_count_cached
from crewai.flow import Flow, start
from crewai.flow.persistence import persist
from crewai.hooks import register_before_tool_call_hook
from crewai.hooks.dispatch import InterceptionPoint, get_hooks
from crewai_core.paths import db_storage_path
from crews import small_crew
from loopgrid_crewai import LoopGridCrewAI

from pytest_loopgrid import Harness


def test_a_crew_that_asks_for_tracing_sends_none(listener, monkeypatch):
    monkeypatch.setenv("CREWAI_PLUS_URL", listener.url)
    monkeypatch.setenv("CREWAI_USER_PAT", "some-login")
    with Harness() as harness:
        harness.model.script("Done.")
        harness.run(small_crew(tracing=True).kickoff)
    assert listener.received == []


def test_replay_works_within_a_test_and_sees_no_other_tests_outputs():
    with Harness() as harness:
        harness.model.script("First.", "Again.")
        crew = small_crew()
        crew.kickoff()
        assert crew.replay(str(crew.tasks[0].id)).raw == "Again."
    with Harness(), pytest.raises(ValueError, match="not found"):
        crew.replay(str(crew.tasks[0].id))


def test_a_crew_built_in_a_test_can_still_store_its_outputs_afterwards():
    with Harness():
        storage = small_crew()._task_output_handler
    storage.reset()
    assert storage.load() == []


def test_each_test_has_its_own_storage_and_earlier_objects_keep_working():
    folders, flow_class = [], None
    for _ in range(2):
        with Harness():
            folders.append(Path(db_storage_path()))
            if flow_class is None:

                @persist()
                class Counting(Flow):
                    @start()
                    def count(self):
                        return 1

                flow_class = Counting
            assert flow_class().kickoff() == 1
    assert folders[0] != folders[1]
    assert not any(folder.is_relative_to(place) for folder in folders for place in (Path.home(), Path.cwd()))


def test_a_thousand_tests_leave_threads_handlers_and_memory_flat():
    def one_test(number):
        with Harness(name=str(number)) as harness:
            bridge = LoopGridCrewAI(base_url="http://127.0.0.1:0")
            bridge.install()
            register_before_tool_call_hook(lambda context: bridge)
            if number % 10 == 0:
                harness.model.script("Done.")
                harness.run(small_crew().kickoff)
            bridge.shutdown()

    def measure():
        _get_param_count_cached.cache_clear()  # CrewAI remembers the last 256 listeners
        gc.collect()
        return {
            "threads": sum(not thread.name.startswith("CrewAISyncHandler") for thread in threading.enumerate()),
            "listeners": sum(map(len, bus._sync_handlers.values())),
            "hooks": sum(len(get_hooks(point)) for point in InterceptionPoint),
            "files": len(os.listdir("/dev/fd")),
        }, len(gc.get_objects())

    for number in range(50):
        one_test(number)
    counts, objects = measure()
    for number in range(1000):
        one_test(number)
    later_counts, later_objects = measure()
    assert all(later_counts[kind] <= counts[kind] for kind in counts), (counts, later_counts)
    assert later_objects - objects < 500


def test_crewais_files_can_be_read_during_the_test_and_leave_the_project_as_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("report.md").write_text("The user's.")
    with Harness() as harness:
        for name in "report.md", "output/today/report.md", "report.md":
            harness.model.script("Done.")
            crew = small_crew(output_log_file=True)
            crew.tasks[0].output_file = name
            harness.run(crew.kickoff)
            assert Path(name).read_text() == "Done."
        assert Path("logs.txt").exists()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"report.md": "The user's."}


def test_a_rate_limit_neither_waits_nor_leaves_a_timer(loopgrid, monkeypatch):
    monkeypatch.setattr("crewai.utilities.rpm_controller.time", None)
    loopgrid.model.script("First.", "Second.")
    crew = small_crew(max_rpm=1)
    assert not any(isinstance(thread, threading.Timer) for thread in threading.enumerate())
    crew.tasks.append(Task(description="Again", expected_output="status", agent=crew.agents[0]))
    assert loopgrid.run(crew.kickoff).result.raw == "Second."
