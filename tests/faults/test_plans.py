import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_loopgrid.faults import Fault, Injector, Plan, Point

names = st.text("ab2.:+%\n é", min_size=1)
points = st.builds(Point, st.sampled_from(["write", "call"]), names, st.integers(1, 99))
faults = st.builds(Fault, points, st.sampled_from(["refused", "changed"]), names | st.just(""))


@settings(derandomize=True, max_examples=200, database=None)
@given(st.lists(faults, min_size=1, max_size=3))
def test_a_plan_is_read_back_from_its_id(faults):
    assert Plan.parse(Plan(faults).id) == tuple(faults)


def test_ids_are_short():
    plan = Plan(
        [Fault(Point("write", "model_completed", 2), "outage"), Fault(Point("call", "refund"), "changed", "a.b")]
    )
    assert plan.id == "write:model_completed.2:outage+call:refund:changed:a.b"


@pytest.mark.parametrize("id", ["", "write", "write:tool_executed", "write:tool_executed:refused+"])
def test_what_is_not_an_id(id):
    with pytest.raises(ValueError, match="is not a fault's id"):
        Plan.parse(id)


def kinds(injector, *names):
    struck = []
    for name in names:
        with injector.at("write", name, ["refused"]) as fault:
            struck.append(fault and fault.kind)
    return struck


def test_armed_and_planned_faults_meet_in_one_run():
    injector = Injector()
    kinds(injector, "a")
    injector.arm("write", "a", "timeout", 2, described="the timeout")
    with injector.branch():
        draws = injector.follow(Plan.parse("write:b:lost_reply"))
        assert kinds(injector, "a", "b", "a", "b") == [None, "lost_reply", "timeout", None]
        assert [fault.id for draw in draws for fault in draw.alternatives()] == ["write:a:refused", "write:b.2:refused"]
        assert injector.unplayed() == []
    assert injector.unplayed() == ["the timeout never fired: the app made 0 attempts to call a"]


def test_an_outage_lasts_until_its_branch_ends():
    injector = Injector()
    with injector.branch():
        injector.follow(Plan.parse("write:a.2:outage"))
        assert kinds(injector, "a", "a", "b") == [None, "outage", "outage"]
        assert not injector.outage("witness")
    assert kinds(injector, "a", "a") == [None, None]
