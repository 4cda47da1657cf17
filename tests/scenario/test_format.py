import json
import re
from pathlib import Path

import pytest
from pydantic import ValidationError

from pytest_loopgrid.scenario import load, schema
from pytest_loopgrid.scenario.agents import Options
from pytest_loopgrid.scenario.expect import Expect
from pytest_loopgrid.scenario.format import Format
from pytest_loopgrid.yaml_file import FileError

EXPECT = "\nexpect: {effects: []}"
APP = "app: shop:handle\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title: x\nexpects: {}", "2: expects: unknown key. Did you mean 'expect'?"),
        ("Title: x", "1: Title: unknown key. Did you mean 'title'?"),
        ("expect:\n  state: rejected\n  efects: []", "3: expect.efects: unknown key. Did you mean 'effects'?"),
        ("expect: {zzz: 1}", "1: expect.zzz: unknown key. Choose from: state, events"),
        ("expect: {state: rejcted}", "1: expect.state: 'rejcted' is not allowed here. Did you mean 'rejected'?"),
        ("expect:\n  events:\n    - human_aproved", "3: expect.events[0]: 'human_aproved' is not allowed here. Did"),
        ("expect: {findings: [wrong_arguments]}", "Did you mean 'wrong-arguments'?"),
        ("expect:\n  effects:\n", "2: expect.effects: should be a list, but is empty"),
        ("expect:\n  blocked:\n", "2: expect.blocked: should be text, but is empty"),
        ("expect: {events: []}", "1: expect.events: List should have at least 1 item"),
        ("expect: {effects: [{arguments: {}}]}", "1: expect.effects[0]: the key 'call' is missing"),
        ("- a", "1: should be a mapping, but is a list"),
        ("reviewer: approve" + EXPECT, "1: reviewer: 'approve' is not allowed here. Did you mean 'approves'?"),
        ("reviewer: [approves, reject]" + EXPECT, "1: reviewer[1]: 'reject' is not allowed here. Did you mean"),
        ("reviewer: {approve_if: {a: 1}}" + EXPECT, "reviewer.approve_if: unknown key. Did you mean 'approves_if'?"),
        ("model:\n  - Hi\n  - {call: a, argument: {}}" + EXPECT, "3: model[1].argument: unknown key. Did you mean"),
        ("model: Done." + EXPECT, "1: model: should be a list, but is 'Done.'"),
        ("fail: {tool: refund, mode: outage}" + EXPECT, "fail.mode: 'outage' is not allowed here. Choose from: bef"),
        ("fail:\n  - {write: tool_executed, occurrence: 0}" + EXPECT, "2: fail[0].occurrence: should be greater"),
        ("input: {order_no: A1}" + EXPECT, "1: input.order_no: unknown key. Did you mean 'order_id'?"),
        ("input: {order: A1, order_id: A2}" + EXPECT, "1: input.order: unknown key"),
        ("expect:\n  effects: []\nstate: rejected", "3: state: unknown key. It belongs under `expect`."),
        ("policy: blocked" + EXPECT, "1: policy: unknown key. It belongs under `agent`."),
        ("core: {fail: tool_executed}" + EXPECT, "1: core: unknown key. Faults go under `fail`"),
        ("input:\n  - amount: 1\n  - amount: 1,000" + EXPECT, "3: input[1].amount: should be a whole number or a"),
        ("input: {amount: true}" + EXPECT, "1: input.amount: should be a number"),
        ("input: {amount: 12345678901234567.89}" + EXPECT, "1: input.amount: has more digits than"),
        ("input: [A1, 25]" + EXPECT, "1: input[0]: should be a mapping, but is 'A1'"),
        ("orders: {A1: 1.999}" + EXPECT, "1: orders.A1: Decimal input should have no more than 2 decimal places"),
        ("app: shop/refunds.py" + EXPECT, "1: app: 'shop/refunds.py' should name a function as package.module"),
        (APP + "replace: {pay: refund}" + EXPECT, "2: replace.pay: 'pay' should name a function"),
        (APP + "replace: {a.b: {tool: x, mony: y}}" + EXPECT, "replace.a.b.mony: unknown key. Did you mean 'money'?"),
        ("replace: {a.b: refund}" + EXPECT, "1: replace: this needs `app`"),
        (APP + "agent: {stream: true}" + EXPECT, "2: agent: this is for the built-in agents"),
        (APP + "reset: shop:reset" + EXPECT, "2: reset: this needs `sweep: true`"),
        (APP + "input: {a: 1}\ninject: {a: reviewer}" + EXPECT, "3: inject.a: this is under `input` too"),
        ("sweep: true\ntamper: {event: tool_executed}", "2: tamper: this cannot go with `sweep`"),
        ("agent: {react: true, resume: replayed}" + EXPECT, "1: agent: no agent among crewai, microsoft has all"),
        ("title: x", "1: expect: this asserts nothing"),
        ("title: x\nexpect: {}", "2: expect: this asserts nothing"),
        ("expect: {witness: {}}", "1: expect: this asserts nothing"),
        ("overrides: [{bridge: own, expect: {}}]" + EXPECT, "1: overrides[0].expect: this asserts nothing"),
        ("overrides: [{expect: {effects: []}}]" + EXPECT, "1: overrides[0]: this needs a framework or a bridge"),
    ],
)
def test_errors_give_the_file_the_line_the_key_and_the_cause(write, content, message):
    with pytest.raises(FileError, match=r"^a\.loopgrid\.yaml:") as caught:
        load(write(content))
    assert message in str(caught.value)


def test_a_list_is_checked_only_as_far_as_its_first_error():
    with pytest.raises(ValidationError) as caught:
        Format.model_validate({"model": [[1] * 100] * 100, "expect": {"events": ["x"] * 100}})
    assert caught.value.error_count() == 2


def test_a_number_is_its_digits_where_text_is_wanted(write):
    keys = load(write("title: 1.10\nenv: {A: 007, B: 8000, C: true, D: NO}" + EXPECT)).keys
    assert (keys.title, keys.env) == ("1.10", {"A": "007", "B": "8000", "C": "true", "D": "NO"})


@pytest.mark.parametrize(
    ("content", "frameworks"),
    [
        ("", ["crewai", "microsoft"]),
        ("agent: {react: false}", ["crewai", "microsoft"]),
        ("frameworks: [microsoft]", ["microsoft"]),
        ("agent: {cache: true}", ["crewai"]),
        ("agent: {resume: replayed}", ["microsoft"]),
        (APP, []),
    ],
)
def test_the_frameworks_that_a_scenario_runs_on(write, content, frameworks):
    assert load(write(content + EXPECT)).frameworks == frameworks


def test_the_shipped_schema_is_current():
    """Renew it with `python -m pytest_loopgrid.scenario schema > pytest_loopgrid/scenario/schema.json`."""
    shipped = json.loads(Path(schema.__file__).with_suffix(".json").read_text())

    def keys(document):  # pydantic's releases spell the rest differently
        models = {"": document, **document["$defs"]}
        return {name: [*model["properties"]] for name, model in models.items()}, set(
            re.findall(r'"enum": \[.*?\]', json.dumps(document))
        )

    assert keys(shipped) == keys(schema.json_schema())


def test_the_manual_names_every_key():
    manual = (Path(__file__).parents[2] / "docs/scenarios.md").read_text(encoding="utf-8")
    assert [key for model in (Format, Expect, Options) for key in model.model_fields if f"`{key}`" not in manual] == []
