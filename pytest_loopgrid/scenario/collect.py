"""Scenario files as pytest tests."""

from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

from pytest_loopgrid.results import AuditError
from pytest_loopgrid.runtime import libraries
from pytest_loopgrid.scenario.agents import Framework
from pytest_loopgrid.scenario.scenario import Scenario, load
from pytest_loopgrid.yaml_file import FileError

if TYPE_CHECKING:
    from pytest_loopgrid.harness import Harness


class ScenarioFile(pytest.Module):
    """One test for an app, or one for each installed framework's built-in agent.

    It is a module to pytest, since fixtures of that scope need one.
    """

    def _getobj(self) -> ModuleType:
        module = ModuleType(self.path.name)
        module.__file__ = str(self.path)
        return module

    def collect(self) -> Iterator[pytest.Item]:
        try:
            scenario = load(self.path, root=self.config.rootpath)
        except FileError as error:
            raise self.CollectError(str(error)) from None
        usable = [*filter(libraries.installed, scenario.frameworks)] or scenario.frameworks[:1]
        yield from [self._test(scenario, framework) for framework in usable] or [self._test(scenario, None)]

    def _test(self, scenario: Scenario, framework: Framework | None) -> pytest.Item:
        def play(loopgrid: "Harness") -> None:
            bridge = self.config.getoption("loopgrid_bridge")
            if bridge != "own":
                loopgrid.outcome.rerun = f"{loopgrid.outcome.rerun} --loopgrid-bridge={bridge}"
            try:
                scenario.play(loopgrid, framework=framework, bridge=bridge)
            except (AuditError, FileError, ModuleNotFoundError) as error:
                if error is loopgrid.outcome.failure:
                    raise
                # The file's line says where, so a traceback would add only our own frames.
                loopgrid.explain(error)
                text = "\n".join([str(error), *getattr(error, "__notes__", ())])
                raise pytest.fail.Exception(text, pytrace=False) from None

        test = ScenarioTest.from_parent(self, name=framework or "app", callobj=play)
        test.title = f"{scenario.title} [{framework}]" if framework else scenario.title
        if scenario.keys.seed is not None:
            test.add_marker(pytest.mark.loopgrid(seed=scenario.keys.seed))
        for extra in [framework] if framework else scenario.keys.requires:
            if not libraries.installed(extra):
                test.add_marker(pytest.mark.skip(reason=f'needs pip install "pytest-loopgrid[{extra}]"'))
        if scenario.keys.tamper and self.config.getoption("loopgrid_core"):
            test.add_marker(pytest.mark.skip(reason="only the in-memory Core can be tampered with"))
        return test


class ScenarioTest(pytest.Function):
    title = ""

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, self.title
