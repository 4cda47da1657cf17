"""Scenario files as pytest tests."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import pytest

from pytest_loopgrid.harness import Harness
from pytest_loopgrid.harness.search import Shard
from pytest_loopgrid.results import AuditError
from pytest_loopgrid.runtime import libraries
from pytest_loopgrid.scenario.agents import Framework
from pytest_loopgrid.scenario.scenario import Scenario, load
from pytest_loopgrid.yaml_file import FileError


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
        shards = [Shard(place, scenario.keys.shards) for place in range(scenario.keys.shards)]
        frameworks: list[Framework | None] = [*usable] or [None]
        yield from (self._test(scenario, framework, shard) for framework in frameworks for shard in shards)

    def _test(self, scenario: Scenario, framework: Framework | None, shard: Shard) -> pytest.Item:
        def play(loopgrid: Harness) -> None:
            loopgrid.shard, loopgrid.outcome.checks_expected = shard, shard.place == 0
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

        part = f"[shard{shard.place + 1}]" if shard.of > 1 else ""
        test = ScenarioTest.from_parent(self, name=f"{framework or 'app'}{part}", callobj=play)
        test.title = (f"{scenario.title} [{framework}]" if framework else scenario.title) + part
        if shard.of > 1:
            test.add_marker(pytest.mark.loopgrid(shards=shard.of))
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
