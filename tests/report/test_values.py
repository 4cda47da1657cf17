"""Long, foreign and many-lined values in sentences and tables."""

from contextlib import closing

import desk
import pytest
from pydantic import BaseModel, Field

from pytest_loopgrid import AuditError, Harness
from pytest_loopgrid.report.artifact import entry
from pytest_loopgrid.timeline.quoting import printable, show

LETTER = "Dear shop, " + "my parcel never came. " * 500


def failure(app):
    with closing(Harness().__enter__()) as harness:
        harness.sandbox.replace("desk.pay", tool="refund")
        harness.run(app)
        with pytest.raises(AuditError) as raised:
            harness.audit()
    return str(raised.value)


def test_a_long_value_is_shortened_and_its_sentence_is_whole():
    short, long = (failure(lambda o=order: desk.execute(desk.decide(o), o, 2500)) for order in ("A1", LETTER))
    assert long.splitlines()[0] == short.splitlines()[0].replace("'A1'", show(LETTER))
    assert "PAID refund(Dear shop, my parcel never…never came. , 2500)" in long
    assert len(long) < len(short) + 600


@pytest.mark.parametrize("wrap", [str, lambda text: [0] * 50 + [text], lambda text: {"note": text}, str.encode])
def test_values_that_differ_only_in_what_is_left_out_do_not_look_alike(wrap):
    one, other = (show(wrap(LETTER + middle + LETTER)) for middle in "12")
    assert one != other
    assert len(one) < 140


@pytest.mark.parametrize("value", ["A1", "it's", 25, None, (1,), [1, "a"], {"a": {"b": [True]}}, ()])
def test_a_short_value_is_its_repr(value):
    assert show(value) == repr(value)


def test_a_value_that_holds_itself_ends():
    (loop := []).append(loop)
    assert show(loop).startswith("[[[")


@pytest.mark.parametrize("text", ["👨\u200d👩\u200d👧", "25\u00a0€", "1\u202f000", "क्\u200cष"])
def test_joiners_and_spaces_stay_as_they_are(text):
    assert f"order='{text}'" in (message := failure(lambda: desk.execute(desk.decide(), text)))
    assert f"PAID refund({text}, 25)" in message


def test_a_line_break_is_a_sign_and_cannot_fake_a_line():
    assert "PAID refund(one↵two↵three, 25)" in failure(lambda: desk.execute(desk.decide(), "one\r\ntwo\nthree"))
    assert printable("\x1b[2J\u202e\u200b") == r"\x1b[2J\u202e\u200b"


def test_no_part_of_a_shortened_secret_is_left(harness):
    token = "sk-" + "0123456789abcdef" * 8
    harness.sandbox.replace("desk.pay", tool="refund")
    harness.run(lambda: desk.pay(token, 25, note={"api_key": token}))
    html = entry(harness.outcome, None)["html"]
    assert "PAID refund(***…***, 25" in html
    assert "abcdef" not in html


class Refund(BaseModel):
    amount: int = Field(gt=0)
    card: int


def test_a_pydantic_error_keeps_its_reason_and_drops_its_input():
    headline = failure(lambda: Refund(amount=-1, card="4242 4242")).splitlines()[0]
    assert "2 validation errors for Refund: amount: Input should be greater than 0; card: Input should be" in headline
    assert "4242" not in headline


def test_a_pydantic_error_keeps_its_reason_inside_another():
    def app():
        try:
            Refund(amount=-1, card=1)
        except ValueError as error:
            raise RuntimeError(f"bad request: {error}") from error

    assert failure(app).splitlines()[0].endswith("amount: Input should be greater than 0")


def test_an_app_with_no_evidence_is_told_nothing_of_it(harness):
    harness.evidence = False
    harness.sandbox.replace("desk.pay", tool="refund")
    harness.reviewer.rejects()
    run = harness.run(lambda: [harness.reviewer({"amount": 25}), desk.pay("A1", 25)])
    with pytest.raises(AuditError) as raised:
        harness.audit()
    assert "what happened\n" in str(raised.value)
    assert "evidence" not in str(raised.value) + run._repr_html_()
