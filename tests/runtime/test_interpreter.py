import gc

import pytest

from pytest_loopgrid import Harness


@pytest.fixture(autouse=True)
def thresholds():
    before = gc.get_threshold()
    yield before
    gc.set_threshold(*before)


def test_the_collector_waits_longer_only_while_a_harness_is_open(thresholds):
    with Harness():
        assert gc.get_threshold() > thresholds
    assert gc.get_threshold() == thresholds


@pytest.mark.parametrize("young", [0, 50_000])
def test_the_apps_own_tuning_stands(young):
    with Harness():
        gc.set_threshold(young)
    with Harness():
        assert gc.get_threshold()[0] == young
    assert gc.get_threshold()[0] == young
