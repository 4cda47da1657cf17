import codecs
import copy
import json
import pickle
from decimal import Decimal

import pytest

from pytest_loopgrid.yaml_file import MAX_BYTES, MAX_DEPTH, FileError, YamlFile


@pytest.mark.parametrize(
    "text",
    ["NO", "no", "yes", "on", "Off", "007", "0x1F", "1_000", "1:30", "2027-01-02", "12e45", "+15551234", ".inf", "="],
)
def test_what_only_looks_like_something_else_stays_text(write, text):
    assert YamlFile(write(f"a: {text}")).data == {"a": text}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("25", 25),
        ("-3", -3),
        ("0", 0),
        ("'25'", "25"),
        ("!!str 25", "25"),
        ("true", True),
        ("FALSE", False),
        ("null", None),
        ("", None),
        ("12345678901234567.89", Decimal("12345678901234567.89")),
        ("9" * 5000, "9" * 5000),
    ],
    ids=lambda value: str(value)[:24],
)
def test_numbers_truth_values_and_null(write, text, value):
    read = YamlFile(write(f"a: {text}")).data["a"]
    assert (read, type(read)) == (value, type(value))


def test_a_fraction_is_a_float_that_keeps_its_digits(write):
    read = YamlFile(write("a: 19.90")).data["a"]
    for amount in read, copy.deepcopy(read), pickle.loads(pickle.dumps(read)):
        assert (amount, str(amount), f"{amount}", json.dumps(amount)) == (19.9, "19.90", "19.90", "19.9")


def test_keys_are_always_text(write):
    assert YamlFile(write("{1001: a, NO: b, true: c}")).data == {"1001": "a", "NO": "b", "true": "c"}


TEXT = "title: Café\nnote: |\n  one\n  two\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        f"---\n{TEXT}...\n".encode(),
        f"{TEXT}---\n".encode(),
    ],
    ids=["crlf", "cr", "bom", "utf-16", "utf-16-be", "markers", "closing dashes"],
)
def test_files_as_editors_save_them(write, content):
    assert YamlFile(write(content)).data == {"title": "Café", "note": "one\ntwo\n"}


def test_anchors_and_merges(write):
    data = YamlFile(write("a: &a {x: 1, y: 2}\nb: *a\nc: {y: 3, <<: *a}")).data
    assert data == {"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 2}, "c": {"x": 1, "y": 3}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", ":1: the file is empty"),
        ("a: 1\nb: 2\na: 3", ":3: 'a' is given twice, first on line 1"),
        ("a: 1\n---\nb: 2", ":3: a second document starts here"),
        (b"a:\n\tb: 1", ":2: YAML does not allow a tab here"),
        ("a: 1\nb: Done: paid", ":2: mapping values are not allowed .* put quotes around"),
        ("a: [1, 2\nb: 3\n", ":2: .* that starts on line 1"),
        ("a: 1\nb: {amount: 25,50}", ":2: '50' reads as a key with no value"),
        ("a: {amount:25}", ":1: 'amount:25' reads as a key with no value"),
        ("a: \u201cA1\u201d", ":1: .* is in curly quotes"),
        ("a:\n\u00a0\u00a0b: 1", ":2: .* has a non-breaking space"),
        ("a: \u00a025", ":1: .* has a non-breaking space"),
        ("a:\u00a01\nb: 2", ":[12]: .*non-breaking space"),
        ("a: 1\nb:\u00a01\nc: 2", ":[23]: .*non-breaking space"),
        ("```yaml\na: 1\n```", ":1: this is a Markdown fence"),
        ("a: 1\nb: Café\n".encode("cp1252"), ":2: this is not plain UTF-8 text"),
        ("a: !!python/name:os.getcwd ''", ":1: the tag .* is not supported"),
        ("a: &a [*a]", r":1: \*a names no finished anchor"),
        ("a: {{b}}", ":1: a key must be text"),
        ("a: {<<: 1}", ":1: << takes a mapping"),
    ],
)
def test_errors_give_the_line_and_the_cause(write, content, message):
    with pytest.raises(FileError, match=f"^a.loopgrid.yaml{message}"):
        YamlFile(write(content))


def test_the_size_limit(write):
    assert len(YamlFile(write("a: " + "x" * (MAX_BYTES - 3))).data["a"]) == MAX_BYTES - 3
    with pytest.raises(FileError, match="larger than 1 MB"):
        YamlFile(write("a: " + "x" * (MAX_BYTES - 2)))


def test_the_depth_limit(write):
    assert str(YamlFile(write("[" * MAX_DEPTH + "]" * MAX_DEPTH)).data).count("[") == MAX_DEPTH
    for depth in MAX_DEPTH + 1, 500_000:
        with pytest.raises(FileError, match="more than 64 levels"):
            YamlFile(write("[" * depth + "]" * depth))


@pytest.mark.parametrize(("copies", "message"), [(1, "more than 64 levels"), (9, "larger than 1 MB")])
def test_aliases_cannot_get_round_the_limits(write, copies, message):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * copies)}]" for n in range(1, 99)]
    with pytest.raises(FileError, match=message):
        YamlFile(write("\n".join(["a0: &a0 x", *lines])))
