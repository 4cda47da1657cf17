"""No generated app with a bug passes. A correct one passes, at the latest once the suggested line is added."""

from collections import defaultdict

import pytest
from audit.grammar import judged
from desk import decide, execute


def test_generated_apps():
    seeds = defaultdict(list)
    for seed in range(240):
        seeds[judged(seed)].append(seed)
    expected = {"caught", "passed", "passed with the line"}
    assert {outcome: each for outcome, each in seeds.items() if outcome not in expected} == {}
    assert seeds.keys() == expected


@pytest.mark.parametrize("seed", [143, 181, 481, 1095, 3731, 3867])
def test_rare_bugs(seed):
    assert judged(seed) == "caught"


def test_a_field_added_to_an_approved_item(codes):
    def app(**added):
        execute(decide(order=[{"sku": "S1"}]), [{"sku": "S1", **added}])

    assert codes(app) == []
    assert codes(lambda: app(warehouse="north")) == ["unverified"]
