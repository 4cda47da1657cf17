"""What a test can say of a provider: how it fails and declines, what needs no person, and what moves no money."""

import desk
import httpx
import pytest

from pytest_loopgrid import AuditError, Harness, call
from pytest_loopgrid.timeline import Alarm, Binding

pytestmark = pytest.mark.loopgrid(evidence=False)


def pay(order, amount, idempotency_key=None):
    raise AssertionError("the real provider")


def mail(to, body=""):
    raise AssertionError("the real mailer")


def ending(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return error


def statuses(harness):
    return [effect.status for effect in harness.sandbox.ledger]


def alarms(harness):
    return [record.message for record in harness.timeline.records if isinstance(record, Alarm)]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"unit": "pence"}, ValueError, "dollars"),
        ({"allow": 100}, TypeError, "allow is True"),
        ({"allow": httpx.AsyncClient.aclose}, TypeError, "async"),
        ({"raises": "timeout"}, TypeError, "exception classes"),
        ({"raises": [ValueError, int]}, TypeError, "exception classes"),
        ({"raises": KeyboardInterrupt}, TypeError, "exception classes"),
        ({"raises": UnicodeDecodeError}, TypeError, "pass an instance"),
        ({"declined": UnicodeDecodeError}, TypeError, "pass an instance"),
        ({"declined": lambda reason: reason}, ValueError, "no parameter 'reason'"),
        ({"alow": True}, TypeError, "alow"),
    ],
)
def test_a_bad_option_is_refused_at_once(harness, options, error, message):
    with pytest.raises(error, match=message):
        harness.sandbox.replace(pay, **options)


@pytest.mark.parametrize(
    ("allow", "allowed"),
    [(None, [None] * 2), (True, [True] * 2), (False, [False] * 2), (lambda amount: amount <= 100, [True, False])],
)
def test_allow_is_asked_of_each_call(harness, allow, allowed):
    harness.sandbox.replace(pay, allow=allow)
    pay("A1", 100), pay("A2", 101)
    assert [effect.allowed for effect in harness.sandbox.ledger] == allowed


def test_allow_reads_the_tools_terms(harness):
    harness.sandbox.replace(pay, arguments=lambda amount: {"amount": amount / 100}, allow=lambda amount: amount <= 100)
    pay("A1", 100_00)
    assert harness.sandbox.ledger[0].allowed


def test_an_allow_that_raises_allows_nothing_and_says_so(harness):
    harness.sandbox.replace(pay, allow=lambda amont: True)
    pay("A1", 25)
    assert harness.sandbox.ledger[0].allowed is False
    assert "amont" in alarms(harness)[0]


def test_the_unit_is_bound(harness):
    harness.sandbox.replace(pay, unit="cents")
    assert [record.unit for record in harness.timeline.records if isinstance(record, Binding)] == ["cents"]


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("httpx", "ReadTimeout ConnectError HTTPStatusError HTTPError"),
        ("requests", "Timeout ConnectionError HTTPError JSONDecodeError"),
        ("openai", "APITimeoutError APIConnectionError RateLimitError InternalServerError APIError"),
        ("stripe", "APIConnectionError CardError RateLimitError InvalidRequestError APIError"),
        ("urllib.error", "URLError"),
    ],
)
def test_a_providers_own_classes_are_raised_as_its_handlers_expect_them(harness, module, names):
    for name in names.split():
        kind = getattr(pytest.importorskip(module), name)
        harness.sandbox.replace(pay, raises=kind)
        harness.sandbox.fail("pay")
        error = ending(pay, "A1", 25)
        assert type(error) is kind
        assert str(error)
        if name in ("HTTPStatusError", "InternalServerError") or (module, name) == ("requests", "HTTPError"):
            assert error.response.status_code == 503
        if module == "httpx" and name != "HTTPError":
            assert error.request.method == "POST"


@pytest.mark.parametrize(
    "given",
    [
        ConnectionResetError(104, "reset"),
        httpx.HTTPStatusError("no", request=httpx.Request("GET", "/"), response=httpx.Response(402)),
        UnicodeDecodeError("utf-8", b"x", 0, 1, "bad"),
        OSError(2, "missing", "file"),
    ],
    ids=lambda given: type(given).__name__,
)
def test_an_exception_is_raised_as_a_fresh_copy(harness, given):
    harness.sandbox.replace(pay, raises=given)
    harness.sandbox.fail("pay")
    error = ending(pay, "A1", 25)
    assert error is not given
    assert (type(error), str(error), vars(error)) == (type(given), str(given), vars(given))
    assert getattr(error, "errno", None) == getattr(given, "errno", None)


def swept(harness, function, *arguments):
    sweep = harness.sweep(lambda: ending(function, *arguments))
    return {run.fault: run for run in sweep.runs if "+" not in run.fault}


def test_a_sweep_raises_each_of_them_before_and_after_paying_and_no_other(harness):
    harness.sandbox.replace(pay, raises=(httpx.ReadTimeout, ValueError("a"), ValueError("b")))
    runs = [run for run in swept(harness, pay, "A1", 25).values() if isinstance(run.result, Exception)]
    assert sorted((repr(run.result)[:13], len(run.effects)) for run in runs) == [
        (error, paid) for error in ("ReadTimeout('", "ValueError('a", "ValueError('b") for paid in (0, 1)
    ]


@pytest.mark.parametrize(
    ("mode", "kind", "status"),
    [
        ("before", ConnectionError, "failed"),
        ("after", ConnectionError, "paid"),
        ("timeout_before", TimeoutError, "failed"),
        ("timeout_after", TimeoutError, "paid"),
        ("slow", str, "paid"),
        ("declined", dict, "declined"),
    ],
)
def test_each_fault_can_be_armed(harness, mode, kind, status):
    harness.sandbox.replace(pay)
    harness.sandbox.fail("pay", mode)
    assert isinstance(harness.run(lambda: ending(pay, "A1", 25)).result, kind)
    assert statuses(harness) == [status]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"declined": None}, "None"),
        ({"declined": False}, "False"),
        ({"declined": {"ok": False}}, "{'ok': False}"),
        ({"declined": lambda order: f"no for {order}"}, "'no for A1'"),
        ({"declined": ValueError("card")}, "ValueError('card')"),
        ({"declined": lambda order: ValueError(order)}, "ValueError('A1')"),
        ({"declined": KeyError}, "KeyError('the provider failed (injected)')"),
        ({"returns": {"status": "succeeded", "id": 1}}, "{'status': 'declined', 'id': 1}"),
    ],
)
def test_a_sweep_tries_a_decline_of_each_form(harness, options, expected):
    harness.sandbox.replace(pay, **options)
    run = swept(harness, pay, "A1", 25)["effect:pay:declined"]
    assert (repr(run.result), run.effects, run.calls[0].status) == (expected, [], "declined")


def test_no_decline_is_made_up(harness):
    harness.sandbox.replace(pay)
    assert "effect:pay:declined" not in swept(harness, pay, "A1", 25)


@pytest.mark.parametrize(
    ("mode", "second", "raises"),
    [("before", "failed", True), ("after", "replayed", True), ("declined", "replayed", False)],
)
def test_a_fault_on_a_replayed_call_neither_pays_nor_takes_back(harness, mode, second, raises):
    harness.sandbox.replace(pay)
    harness.sandbox.fail("pay", mode, occurrence=2)
    first, faulted, last = (ending(pay, "A1", 25, "key") for _ in range(3))
    assert (statuses(harness), isinstance(faulted, Exception), last) == (["paid", second, "replayed"], raises, first)


def test_an_observed_call_is_recorded_and_needs_no_evidence():
    with Harness() as loopgrid:
        loopgrid.sandbox.observe(mail, returns=lambda to: f"sent to {to}")
        run = loopgrid.run(lambda: mail("kim"))
    assert (run.result, run.calls, run.effects) == ("sent to kim", [call("mail", to="kim")], [])


def test_an_observed_call_is_swept(harness):
    harness.sandbox.observe(mail, tool="tell", raises=httpx.ConnectError)
    runs = swept(harness, mail, "kim")
    assert {fault: (type(run.result), run.calls[0].status) for fault, run in runs.items()} == {
        "effect:tell:before": (httpx.ConnectError, "failed"),
        "effect:tell:after": (httpx.ConnectError, "done"),
    }


def test_an_observed_functions_broken_returns_is_heard_though_swallowed(harness):
    harness.sandbox.observe(mail, returns=lambda to: 1 / 0)
    ending(mail, "kim")
    assert "ZeroDivisionError" in alarms(harness)[0]


@pytest.mark.parametrize(("cents", "passes"), [(100_00, True), (100_01, False)])
def test_cents_are_held_against_a_limit_in_dollars(cents, passes):
    def play():
        with Harness() as loopgrid:
            loopgrid.sandbox.replace(desk.pay, tool="refund", unit="cents")
            loopgrid.run(app)

    def app():
        decision = desk.decide(amount=cents, authority={"limit_usd": 100})
        desk.conclude(decision, desk.execute(decision, amount=cents))

    assert isinstance(ending(play), type(None) if passes else AuditError)
