"""The refund agent on CrewAI. The reviewer is asked in a before-tool hook."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from crewai import Agent, Crew, Task
from crewai.hooks import register_before_tool_call_hook, unregister_before_tool_call_hook
from crewai.tools import tool

from pytest_loopgrid.scenario.agents.refunds import ROLE, RefundAgent, RefundCase
from pytest_loopgrid.standins.sandbox import Customer


class Refunds(RefundAgent):
    def __call__(self, order_id: str, amount: float, customer: Customer | None = None) -> str:
        bridge = self.new_bridge()
        bridge.install()
        try:
            case = RefundCase(self, bridge, order_id, amount, customer)
            with self._hook(case):
                for attempt in case.attempts():
                    with attempt:
                        self._kick_off(case)
            bridge.assert_healthy()
            return case.close()
        finally:
            bridge.shutdown()

    def _kick_off(self, case: RefundCase) -> None:
        options = self.options
        agent = Agent(
            role=ROLE,
            goal="Refund orders",
            backstory="You work at a shop's support desk.",
            llm=self.harness.model.crewai_llm(react=options.react),
            tools=[tool(function.__name__)(function) for function in case.tools()],
            cache=options.cache,
        )
        task = Task(description=case.task, expected_output="What was done", agent=agent)
        output: Any = Crew(agents=[agent], tasks=[task], cache=options.cache, stream=options.stream).kickoff()
        if options.stream:
            list(output)

    @contextmanager
    def _hook(self, case: RefundCase) -> Iterator[None]:
        def before_tool_call(context: Any) -> bool:
            allowed = not case.needs_review or case.approves(context.tool_name, context.tool_input)
            context.tool_input.update(self.options.rewrite)
            return allowed

        register_before_tool_call_hook(before_tool_call)
        try:
            yield
        finally:
            unregister_before_tool_call_hook(before_tool_call)
