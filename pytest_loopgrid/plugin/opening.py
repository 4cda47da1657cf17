"""Open a harness as a test's markers, the ini file and the command line ask."""

import os
import re
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pytest

from pytest_loopgrid import isolation
from pytest_loopgrid.harness import Harness
from pytest_loopgrid.harness.search import Progress, Shard
from pytest_loopgrid.standins.core import Core
from pytest_loopgrid.standins.model import recording_path

_SECONDS_BETWEEN_NEWS = 5
_SHARD = re.compile(r"\[shard\d+]$|-shard\d+(?=[]-])|(?<=\[)shard\d+-")
"""In a test's name. All its shards play one recording."""


@contextmanager
def harness_for(item: pytest.Item, shard: int) -> Iterator[Harness]:
    config, settings = item.config, _settings(item)
    expect, ignore, shards = map(settings.pop, ("expect", "ignore", "shards"))
    if url := config.option.loopgrid_core:
        with isolation.real_keys():
            settings["core"] = Core.remote(url, os.environ.get("LOOPGRID_API_KEY"))
    harness = Harness(name=item.nodeid, **settings)
    harness.expect(*expect)
    harness.ignore(*ignore)
    harness.only_fault = config.option.loopgrid_fault
    harness.depth = config.option.loopgrid_depth
    harness.shard, harness.outcome.checks_expected = Shard(shard, shards), shard == 0
    harness.progress = _progress(config)
    path = os.path.relpath(item.path, config.invocation_params.dir)
    harness.outcome.rerun = shlex.join(["pytest", f"{path}::{item.nodeid.partition('::')[2]}"])
    with ExitStack() as stack:
        stack.callback(harness.__enter__().close)
        recording = recording_path(item.path, _SHARD.sub("", item.location[2]) if shards > 1 else item.location[2])
        if config.option.loopgrid_record:
            stack.enter_context(harness.model.recording(recording))
        elif recording.exists():
            harness.model.replay(recording)
        yield harness


def _settings(item: pytest.Item) -> dict[str, Any]:
    """Lists add up. For other values the nearest marker wins."""
    settings: dict[str, Any] = {"expect": [], "seed": 0, "core_settings": None, "shards": 1}
    settings |= {name: item.config.getini(f"loopgrid_{name}") for name in ("evidence", "ignore", "allow_hosts")}
    for mark in reversed([*item.iter_markers("loopgrid")]):
        if mark.args or not mark.kwargs.keys() <= settings.keys():
            raise TypeError(f"the loopgrid marker takes only the keywords {', '.join(sorted(settings))}")
        for name, value in mark.kwargs.items():
            if isinstance(settings[name], list):
                value = [*settings[name], *([value] if isinstance(value, str) else value)]
            settings[name] = value
    return settings


def _progress(config: pytest.Config) -> Progress:
    due = time.monotonic() + _SECONDS_BETWEEN_NEWS

    def tell(done: int, total: int) -> None:
        nonlocal due
        terminal, capture = map(config.pluginmanager.get_plugin, ("terminalreporter", "capturemanager"))
        if terminal and capture and time.monotonic() > due:
            due = time.monotonic() + _SECONDS_BETWEEN_NEWS
            with capture.global_and_fixture_disabled():
                terminal.write(f" [sweep {done}/{total}] ", flush=True)

    return tell
