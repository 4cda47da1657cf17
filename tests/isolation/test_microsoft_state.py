import gc

from agent_framework import Agent
from agent_framework.openai import OpenAIChatClient

from pytest_loopgrid import Harness


def test_many_tests_leave_memory_flat():
    def objects_after(tests):
        for _ in range(tests):
            with Harness() as harness:
                harness.model.script("Done.")
                harness.run(lambda: Agent(OpenAIChatClient(base_url="http://127.0.0.1:0")).run("Go"))
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(40)
    assert objects_after(100) - before < 300
