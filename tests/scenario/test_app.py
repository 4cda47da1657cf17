"""Scenarios on a user's own app."""

import os
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from pytest_loopgrid import AuditError, call
from pytest_loopgrid.yaml_file import FileError

RETURNS = "\nexpect: {raises: null}\n"


@pytest.fixture(autouse=True)
def forget_apps():
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("till", "store")]:
        del sys.modules[name]


@pytest.mark.parametrize("module", ["shop.crew", "shop.microsoft"])
def test_the_manuals_first_scenario_on_an_unmodified_shop(play, module, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:0/v1")
    manual = (Path(__file__).parents[2] / "docs/scenarios.md").read_text(encoding="utf-8")
    run = play(manual.split("```")[1].removeprefix("yaml").replace("shop.crew", module))
    run.assert_blocked("refund")
    assert "SHOP_CORE_URL" not in os.environ


def test_values_keep_their_meaning(play, write):
    write("def handle(**given): return given", "till.py")
    given = play("app: till:handle\ninput: {country: NO, order: 007, amount: 19.90, count: 25}" + RETURNS).result
    assert given == {"country": "NO", "order": "007", "amount": 19.9, "count": 25}
    assert (str(given["amount"]), type(given["count"])) == ("19.90", int)


def test_values_take_the_types_of_their_parameters(play, write):
    source = """
        from __future__ import annotations
        from dataclasses import dataclass
        from decimal import Decimal

        @dataclass
        class Item:
            price: Decimal

        class Opaque: ...

        def handle(amount: Decimal, order: str, item: Item, whole: int, a: OnlyForTypeCheckers, b: Opaque):
            return amount, order, item.price, whole, a, b
    """
    write(source, "till.py")
    given = "{amount: 19.90, order: 1001, item: {price: 0.10}, whole: 2.5, a: 1, b: 2}"
    result = play(f"app: till:handle\ninput: {given}" + RETURNS).result
    assert result == (Decimal("19.90"), "1001", Decimal("0.10"), 2.5, 1, 2)
    assert str(result[0]) == "19.90"


def test_a_fraction_passes_through_our_bridge_and_the_sdk(play, write):
    source = """
        from pytest_loopgrid.bridges.microsoft import LoopGridMicrosoftAgent

        def handle(amount, core):
            core.record_decision(decision_type="a", agent={"id": "a"}, proposed_action={"amount": amount})
            LoopGridMicrosoftAgent(client=core).start_decision(
                decision_type="a", agent={"id": "a"}, authority={"a": 1}, model={"name": "a"}, context={"a": 1},
                proposed_action={"tool": "refund", "amount": amount},
            )
    """
    write(source, "till.py")
    run = play("app: till:handle\ninput: {amount: 19.90}\ninject: {core: core_client}" + RETURNS)
    assert [each.record["events"][0]["payload"]["proposed_action"]["amount"] for each in run.decisions] == [19.9, 19.9]


TILL = """
    def ask(order, amount): raise RuntimeError
    def pay(order, cents): raise RuntimeError
    def in_dollars(order, cents): return {"order": order, "amount": cents / 100}

    async def handle(order, amount):
        if ask(order, amount) == "ok":
            return pay(order, amount * 100)
        return {"status": "refused"}
"""


def test_replacements_in_full(play, write):
    write(TILL, "till.py")
    run = play("""
        app: till:handle
        evidence: false
        input: [{order: A1, amount: 25}, {order: A2, amount: 40}]
        replace:
          till.ask: {approved: ok, rejected: never}
          till.pay: {tool: refund, arguments: "till:in_dollars", returns: {status: paid, ids: [$receipt]}}
        reviewer: {approves_if: {order: A1}}
        expect:
          result: [{status: paid}, {status: refused}]
    """)
    assert run.effects == [call("refund", order="A1", amount=25)]
    assert run.result[0]["ids"] == [run.effects[0].receipt]


def test_an_app_that_returns_its_errors(play, write):
    write("def handle(): return {'status': 'error', 'id': 1}", "till.py")
    assert play("app: till:handle\nfailed: {status: error}\nexpect: {result: {id: 1}}").failed
    assert not play("app: till:handle\nfailed: {status: down}" + RETURNS).failed


def test_a_sweep_resets_the_app_and_gives_each_run_its_own_input(play, write):
    source = """
        done = set()

        def handle(orders, review, refund):
            if (order := orders.pop()) not in done and review(order_id=order, amount=5):
                done.add(order)
                refund(order, 5)
    """
    write(source, "till.py")
    text = "app: till:handle\nevidence: false\norders: {A1: 10}\ninput: {orders: [A1]}\nreviewer: approves\n"
    text += "inject: {review: reviewer, refund: refund}\nsweep: true\n"
    assert len(play(text + "reset: till:done.clear").runs) == 7
    sys.modules["till"].done.clear()
    with pytest.raises(AuditError, match="the app keeps state"):
        play(text)


def test_no_effects_cannot_be_expected_of_an_app_whose_effects_are_unseen(play, write):
    write("def handle(): ...", "till.py")
    with pytest.raises(AuditError, match="no tool leads to the sandbox"):
        play("app: till:handle\nexpect: {effects: []}")


def test_each_folder_gets_its_own_app(play, write):
    for folder in "a", "b", ".":
        write(f"NAME = {folder!r}", f"{folder}/store.py")
        write("import store\ndef handle(): return store.NAME", f"{folder}/till.py")
    path = [*sys.path]
    names = [play("app: till:handle" + RETURNS, f"{folder}/x.loopgrid.yaml").result for folder in "abac"]
    assert names == ["a", "b", "a", "."]
    assert sys.path == path


def test_a_file_inside_a_package_imports_from_above_it(play, write):
    write("def handle(): return __name__", "src/store/__init__.py")
    assert play("app: store:handle" + RETURNS, "src/store/x.loopgrid.yaml").result == "store"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("app: tilt:handle", ":1: app: No module named 'tilt'"),
        ("app: till:handel", ":1: app: module 'till' has no attribute 'handel'"),
        ("app: store:handle", r":1: app: .* \(ZeroDivisionError at store.py:1\)"),
        ("app: till:__name__", ":1: app: till:__name__ is not a function"),
        (
            "app: till:handle\ninput: {ordr: A1}",
            ":2: input.ordr: till:handle has no such parameter. Did you mean 'order'",
        ),
        ("app: till:handle\ninput: {order: A1}", ":2: input: missing a required argument: 'amount'"),
        ("app: till:handle\nreplace:\n  till.pey: refund", ":3: replace.till.pey: cannot replace till.pey"),
    ],
)
def test_what_cannot_be_set_up_names_its_line(play, write, text, message):
    write(TILL, "till.py")
    write("1 / 0", "store.py")
    with pytest.raises(FileError, match=message):
        play(text + RETURNS)
