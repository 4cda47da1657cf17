"""The stand-in answers as the real Core did."""

import json
from pathlib import Path

import httpx
import pytest
from core.replay import replay, replay_walk
from loopgrid_verify import verify_bundle

from pytest_loopgrid.core import Core

RECORDED = Path(__file__).parent / "recorded"

# The recordings pin the hash of the real bundle's README.txt. Ours says that it is test evidence, so it must differ.
REAL_README_HASH = b"e25e9004aed2d1c2450c4568b0883b062c8fa17aadcc1e002f4bb2c0ecc91ce4"


def load(folder):
    paths = sorted((RECORDED / folder).glob("*.json"))
    return [json.loads(path.read_bytes().replace(REAL_README_HASH, b"<sha256>")) for path in paths]


CASES = load("cases")
WALKS = [json.loads(line) for line in (RECORDED / "walks.jsonl").read_bytes().splitlines()]


def http(core):
    return httpx.Client(transport=core.transport, base_url="http://core.test")


def test_all_the_recordings_are_here():
    assert (len(CASES), len(WALKS)) == (70, 300)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_case_replays_and_is_not_taken_for_one_that_breaks_core(case):
    core, breaks = Core(**case["settings"]), []
    core.watch(on_write=lambda write: None, on_breaks=breaks.append)

    assert replay(case, http(core), verify_bundle) == []
    assert breaks == []


def test_the_walks_replay():
    client = http(Core())

    assert [difference for walk in WALKS for difference in replay_walk(walk, client)] == []


def test_the_replayer_notices_a_core_that_differs():
    assert any(replay_walk(walk, http(Core(enforce_lifecycle=False))) for walk in WALKS)
