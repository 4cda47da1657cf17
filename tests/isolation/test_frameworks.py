import sys
from importlib import import_module

import pytest

from pytest_loopgrid.isolation import isolated
from pytest_loopgrid.runtime import libraries


@pytest.mark.parametrize(
    ("extra", "module"), [("crewai", "crewai"), ("microsoft", "agent_framework"), ("sakshi", "sakshi")]
)
def test_a_missing_extra_is_named_in_one_line(extra, module, monkeypatch):
    assert libraries.installed(extra)
    monkeypatch.setitem(sys.modules, module, None)
    assert not libraries.installed(extra)
    with pytest.raises(ImportError) as missing:
        libraries.require(extra)
    assert str(missing.value) == f'This needs the "{extra}" extra: pip install "pytest-loopgrid[{extra}]"'


def test_a_bare_folder_is_not_a_framework(tmp_path, monkeypatch):
    (tmp_path / "sakshi").mkdir()
    monkeypatch.delitem(sys.modules, "sakshi", raising=False)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert not libraries.installed("sakshi")


@pytest.mark.parametrize(
    "name",
    [
        "crewai.hooks.dispatch._invoke_hook",
        "crewai.hooks.tool_hooks._before_tool_call_hooks",
        "crewai.events.event_context._event_id_stack",
        "crewai_core.lock_store._backend",
        "agent_framework._tools._function_execution_error_result",
    ],
)
def test_a_version_without_a_private_name_stops_the_test(name, timeline, monkeypatch):
    import_module("crewai")
    module, _, attribute = name.rpartition(".")
    monkeypatch.delattr(import_module(module), attribute)
    stdin = sys.stdin
    with pytest.raises(libraries.UnsupportedVersion, match=rf"relies on {name}, which \w+ "), isolated(timeline):
        pass
    assert sys.stdin is stdin
