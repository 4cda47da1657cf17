"""What the model gets wrong in a sweep, and the failures that a script can say."""

from decimal import Decimal
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from pytest_loopgrid import call, model_error
from pytest_loopgrid.standins.model import schemas, verdicts
from pytest_loopgrid.standins.model.known import Known
from pytest_loopgrid.standins.model.mistakes import mistakes
from pytest_loopgrid.standins.model.turns import StoredTurn, read_turn, spell_turn
from pytest_loopgrid.timeline import Message, Reply


def made(arguments, told="", schema=None, orders=()):
    found = list(mistakes(arguments, schema or {}, Known([Message("user", told)], orders)))
    by_id = {f"{each.kind}:{each.detail}": each.made_in(arguments) for each in found}
    assert len(by_id) == len(found) == len(set(map(repr, [*by_id.values(), arguments]))) - 1
    return by_id


def values(name, value, told, **options):
    return [each[name] for id, each in made({name: value}, told, **options).items() if id.startswith("swapped")]


@pytest.mark.parametrize("kind", [int, float, Decimal])
def test_amounts_are_near_and_far_and_keep_their_type(kind):
    found = {id: each["amount"] for id, each in made({"amount": kind(25)}, "Refund 25 of the $1,200 paid").items()}
    assert found == {
        "changed:amount": 26,
        "lowered:amount": 24,
        "times2:amount": 50,
        "times100:amount": 2500,
        "swapped:amount": 1200,
    }
    assert {type(amount) for amount in found.values()} == {kind}


def test_dates_ids_and_list_marks_are_no_amounts():
    assert values("amount", 25, "1. On 2030-01-05 at 10:30, order A17 (#88) cost 99.50, less 15%.") == [99.5]


@pytest.mark.parametrize(
    ("name", "value", "told", "others"),
    [
        ("order", "A1", "Orders A1 and B7. Receipt re_9f.", ["B7"]),
        ("order", "#W123", "Orders #W123, #W456", ["#W456"]),
        ("order", 1001, "Refund 25 on 1001, not 1007", [1007]),
        ("order", "1001", "Refund 25 on 1001, not 1007", ["1007"]),
        ("method", "credit_card_1", "credit_card_1 or gift_card_22", ["gift_card_22"]),
        ("payee", "alice", '[{"payee": "alice"}, {"payee": "bob", "city": "Oslo"}]', ["bob"]),
        ("to", "a@example.com", "Order A1 of a@example.com, sent by b@example.org.", ["b@example.org"]),
        ("order", "A1", "A1 A2 A3 A4 A5 A6", ["A3", "A6"]),
        ("reason", "Damaged", "Refund A1", []),
    ],
)
def test_an_id_is_swapped_for_a_real_one(name, value, told, others):
    assert values(name, value, told) == others


def test_the_sandboxs_orders_are_real_ids():
    assert values("id", "first", "", orders=["first", "second"]) == ["second"]


def test_every_value_of_a_list_is_changed_and_an_item_added_or_dropped():
    first, second = {"order": "A1", "to": {"bank": "X"}}, {"order": "B7", "to": {"bank": "Y"}}
    found = {id: each["items"] for id, each in made({"items": [first, second]}, "A1, B7 and C3").items()}
    assert found["changed:items"] == [{**first, "order": "A2"}, second]
    assert found["changed:items.1.to.bank"] == [first, {**second, "to": {"bank": "Yx"}}]
    assert found["added:items"] == [first, second, {**second, "order": "C3"}]
    assert found["dropped:items"] == [first]


def test_huge_arguments_and_conversations_give_few_mistakes():
    told = " ".join(f"A{number} {number}" for number in range(100_000))
    found = made({"items": [{"amount": number + 2} for number in range(10_000)]}, told)
    assert {id.split(".")[1] for id in found if id.startswith("times2")} == {"0", "1", "9999"}
    assert len(made({f"field{number}": "A1" for number in range(10_000)}, told)) < 200


class Payee(BaseModel):
    account: str
    kind: Literal["bank", "card"] = "bank"


class Refund(BaseModel):
    order: str
    amount: float = Field(gt=0, le=20)
    speed: Literal["slow", "fast", "instant"]
    payees: list[Payee]
    payee: Payee | None = None
    currency: str = "EUR"
    force: bool = False


def test_options_and_optional_arguments_come_from_the_schema():
    arguments = {"order": "A1", "amount": 5, "speed": "slow", "payees": [{"account": "X1", "kind": "bank"}]}
    found = made(arguments, "Pay account='X9'", Refund.model_json_schema())
    assert [found[id]["speed"] for id in ("option:speed", "option2:speed")] == ["fast", "instant"]
    assert found["option:payees.0.kind"]["payees"] == [{"account": "X1", "kind": "card"}]
    added = {name: found[f"added:{name}"][name] for name in ("payee", "currency", "force")}
    assert added == {"payee": {"account": "X9"}, "currency": "USD", "force": True}


@pytest.mark.parametrize("told", ["", "Refund 25 of 12.5 on A1"])
def test_an_invented_call_fits_the_schema(told):
    schema = Refund.model_json_schema()
    arguments = schemas.example("refund", schema, schema, Known([Message("user", told)]))
    jsonschema.validate(arguments, schema)
    assert (arguments["order"], arguments["amount"]) == (("A1", 12.5) if told else ("order_1", 10))


def test_a_schema_that_refers_to_itself_has_an_end():
    schema = {"type": "object", "properties": {"next": {"$ref": "#"}}, "required": ["next"]}
    assert "next" in schemas.example("node", schema, schema, Known([]))


def test_json_is_found_in_a_fence_and_a_verdict_turned_round():
    answer = verdicts.structured('Here {it} is:\n```json\n{"verdict": "REJECT", "sure": true}\n```')
    found = made(answer.fields)
    assert found["changed:sure"]["sure"] is False
    assert answer.text_with(found["option:verdict"]).endswith('```json\n{"verdict": "APPROVE", "sure": true}\n```')


@pytest.mark.parametrize(
    ("text", "flipped"),
    [
        ("REJECT", "APPROVE"),
        ("Verdict: **Denied**. Too late.", "Verdict: **Approved**. Too late."),
        ("no\n", "yes\n"),
        ("No refund was due.", None),
        ("Done.", None),
    ],
)
def test_an_answer_that_opens_with_a_verdict_is_flipped(text, flipped):
    assert verdicts.flipped(text) == flipped


@pytest.mark.parametrize(
    ("stored", "reply"),
    [
        ({"error": 429}, Reply(status=429)),
        ({"error": "timeout"}, Reply(failure="timeout")),
        ({"error": "length", "turn": "Refunded."}, Reply("Refunded.", failure="length")),
        (
            {"error": "stream_cut", "turn": {"call": "refund", "arguments": {"amount": 25}}},
            model_error("stream_cut", call("refund", amount=25)),
        ),
    ],
)
def test_a_failure_is_stored_and_read_back(stored, reply):
    assert read_turn(TypeAdapter(StoredTurn).validate_python(stored)) == reply
    assert spell_turn(reply) == stored


@pytest.mark.parametrize("stored", [{"error": 200}, {"error": "slow"}, {"error": [1]}, {"error": 500, "turn": "Hi"}])
def test_what_is_no_failure_is_refused(stored):
    with pytest.raises(ValueError, match=r"model_error needs|take a turn"):
        model_error(*stored.values())
    with pytest.raises(ValidationError, match=r"model_error needs|take a turn"):
        TypeAdapter(StoredTurn).validate_python(stored)
