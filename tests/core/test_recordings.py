"""The stand-in answers as the real Core did."""

import json

import httpx
import pytest
from core.replay import replay, replay_walk
from core.support import RECORDED, Watched, http, recordings
from loopgrid_verify import verify_bundle

from pytest_loopgrid.standins.core import Core

CASES = recordings("cases")
WALKS = [json.loads(line) for line in (RECORDED / "walks.jsonl").read_bytes().splitlines()]


def test_all_the_recordings_are_here():
    assert (len(CASES), len(WALKS)) == (70, 300)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_case_replays_and_is_not_taken_for_one_that_breaks_core(case):
    core = Core(**case["settings"])
    watched = Watched(core)

    assert replay(case, http(core), verify_bundle) == []
    assert watched.breaks == []


def test_the_cases_replay_over_a_socket():
    for case in CASES:
        with Core(**case["settings"]).serve() as url, httpx.Client(base_url=url, verify=False) as client:
            assert replay(case, client, verify_bundle) == []


def test_the_walks_replay():
    client = http(Core())

    assert [difference for walk in WALKS for difference in replay_walk(walk, client)] == []


def test_the_replayer_notices_a_core_that_differs():
    assert any(replay_walk(walk, http(Core(enforce_lifecycle=False))) for walk in WALKS)
