import re

import pytest
from faker import Faker

from pytest_loopgrid.standins.witness.tokens import tokenised, valid_aadhaar

PAN, AADHAAR, MOBILE = "ABCPE1234F", "234123412346", "9876543210"
SPELLINGS = {
    "PAN": [PAN, "abcpe1234f", "ABCPE 1234 F", "abcpe-1234-f", "abcpe 1234 f"],
    "AADHAAR": [AADHAAR, "2341 2341 2346", "2341-2341-2346", "2341\u00a02341\u00a02346", int(AADHAAR)],
    "MOBILE": [
        *[MOBILE, "98765 43210", "987-654-3210", "09876543210", "098765 43210", "919876543210", "91-98765-43210"],
        *["+919876543210", "+91 98765 43210", "+91-987-654-3210", "(+91) 98765 43210", "0091 9876543210"],
        "\u096f\u096e\u096d\u096c\u096b\u096a\u0969\u0968\u0967\u0966",
    ],
}


def stored(value):
    return tokenised(value, "salt")


@pytest.mark.parametrize("kind", SPELLINGS)
def test_every_spelling_gives_one_token(kind):
    [token] = set(map(stored, SPELLINGS[kind]))
    assert re.fullmatch(rf"<{kind}:[0-9a-f]{{16}}>", token)
    assert stored(token) == token


@pytest.mark.parametrize("value", [value for values in SPELLINGS.values() for value in values])
@pytest.mark.parametrize(
    "text", ["It is {}.", "({}), then", '{{"x": "{}"}}', r"line\n{}\nline", "APP-{}", "7 {} 25000"]
)
def test_a_value_is_found_inside_text(value, text):
    assert stored(text.format(value)) == text.format(stored(value))


def test_any_field_is_covered():
    token = stored(PAN)
    assert stored({PAN: [{"order_note": f"see {PAN}"}, None, True]}) == {
        token: [{"order_note": f"see {token}"}, None, True]
    }


@pytest.mark.parametrize(
    "value",
    [
        *[{"mobile": int(MOBILE)}, {"phoneNumber": "1234567890"}, {"aadhaar_no": "234123412340"}, "PAN: ABCXE1234F"],
        *["2345 6789 0123", "ABCDE1234F", f"order 17, call {MOBILE}", {"order_note": f"call {MOBILE}"}],
        *[f"about the order +91{MOBILE}", {"order_id": PAN}, {"aadhaar": "1234 5678 9012"}, "UID 012345678901"],
        *[f"Where is my order? {MOBILE}", f"About my order. {MOBILE} is my number", f"Invoice\n{AADHAAR}"],
    ],
)
def test_a_label_or_a_telling_shape_is_enough(value):
    assert re.search("<(PAN|AADHAAR|MOBILE):", str(stored(value)))


@pytest.mark.parametrize(
    "value",
    [
        *["APP-2026-04471", "234123412340", "123456789012", "1234567890", "98765432101", "ORDER1234X", "XABCPE1234F"],
        *[f"ORD-{MOBILE}", f"order no. {MOBILE}", f"Invoice #{AADHAAR}", {"order_id": MOBILE}, {"amount": MOBILE}],
        *[f"Rs. {MOBILE}", f"\u20b9{MOBILE}", f"{MOBILE}.50", f"0.{MOBILE}", "9,87,65,43,210", f'"amount": {MOBILE}'],
        *[int(MOBILE), 9876543210.5, {"stakes": int(AADHAAR)}, "4111 1111 1111 1111", "worth 2500 a month"],
        *["2026-01-01 09:00", f"re_ab{MOBILE}cd", "550e8400-e29b-41d4-a716-446655440000"],
        *[f"550e8400-e29b-41d4-a716-{AADHAAR}", "550e8400-2290-4104-9716-44665544aaaa", "1234 5678 9012"],
        *[f"{MOBILE} rupees", f"{MOBILE}/-", f"a salary of {MOBILE}"],
    ],
)
def test_what_only_looks_similar_stays(value):
    assert stored(value) == value


def test_fakers_identifiers_each_get_a_token_of_their_own():
    fake = Faker("en_IN")
    fake.seed_instance(0)
    makers = {"PAN": fake.pan, "AADHAAR": lambda: valid_aadhaar(fake.aadhaar_id()), "MOBILE": fake.phone_number}
    for kind, make in makers.items():
        values = {make() for _ in range(300)}
        tokens = {stored({"phone": value} if kind == "MOBILE" else {"note": value}).popitem()[1] for value in values}
        assert len(tokens) == len(values)
        assert all(token.startswith(f"<{kind}:") for token in tokens)
        assert not any(value in stored(f"It is {value}.") for value in values)
