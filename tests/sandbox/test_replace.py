"""`replace` reaches the function however the app holds it, and the real one never runs."""

import functools
import inspect
from types import SimpleNamespace

import desk
import pytest
from desk import pay

from pytest_loopgrid import Harness, call

REFUND = call("refund", order="A1", amount=25)


def retried(function):
    @functools.wraps(function)
    def twice(*args, **kwargs):
        try:
            return function(*args, **kwargs)
        except ConnectionError:
            return function(*args, **kwargs)

    return twice


def make_provider():
    secret = "the real provider"

    class Provider:
        def method(self, order, amount):
            raise AssertionError(secret)

        @classmethod
        def of_class(cls, **params):
            raise AssertionError(secret)

        @staticmethod
        def static(order, amount):
            raise AssertionError

        async def awaited(self, order, amount):
            raise AssertionError(secret)

        @retried
        def decorated(self, order, amount):
            raise AssertionError

    return Provider


Provider = make_provider()


def test_a_name_imported_earlier_is_covered_and_restored():
    with Harness(evidence=False) as harness:
        harness.sandbox.replace("desk.pay", tool="refund")
        assert harness.run(functools.partial(pay, "A1", 25)).effects == [REFUND]
    with pytest.raises(RuntimeError, match="would reach"):
        pay("A1", 25)


@pytest.mark.parametrize("name", ["method", "of_class", "static", "awaited", "decorated"])
@pytest.mark.parametrize("owner", [Provider, Provider()])
def test_methods(harness, owner, name):
    bound_earlier = getattr(Provider(), name)
    harness.sandbox.replace(getattr(owner, name), tool="refund")
    run = harness.run(lambda: bound_earlier(order="A1", amount=25))
    assert run.effects == [REFUND]
    assert run.result == run.effects[0].receipt


def test_the_apps_own_decorator_still_runs(harness):
    harness.sandbox.replace(Provider.decorated, tool="refund")
    harness.sandbox.fail("refund", "after")
    assert harness.run(lambda: Provider().decorated("A1", 25)).effects == [REFUND, REFUND]


@pytest.mark.parametrize("target", ["tool", "function", "function before wrapping"])
@pytest.mark.parametrize("framework", ["crewai", "microsoft"])
def test_framework_tools(harness, framework, target):
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        raise AssertionError

    if framework == "crewai":
        from crewai.tools import tool
    else:
        from agent_framework import tool
    if target == "function before wrapping":
        harness.sandbox.replace(refund)
    made = tool(refund)
    if target != "function before wrapping":
        harness.sandbox.replace(made if target == "tool" else refund)
    arguments = REFUND.arguments
    run = harness.run(lambda: made.run(**arguments) if framework == "crewai" else made.invoke(arguments=arguments))
    assert run.effects == [REFUND]


def test_a_crewai_tool_class_is_replaced_in_both_its_forms(harness):
    from crewai.tools import BaseTool

    class Refund(BaseTool):
        name: str = "refund"
        description: str = "Refund an order."

        def _run(self, order: str, amount: int):
            raise AssertionError

        async def _arun(self, order: str, amount: int):
            raise AssertionError

    harness.sandbox.replace(Refund, tool="refund")
    assert harness.run(lambda: Refund().run(order="A1", amount=25)).effects == [REFUND]
    assert harness.run(lambda: Refund().arun(order="A1", amount=25)).effects == [REFUND]


def generator():
    yield


@pytest.mark.parametrize("target", [print, Provider, generator, lambda *args, **kwargs: None, "os.sep"])
def test_what_cannot_be_replaced_safely_is_an_error(harness, target):
    with pytest.raises(TypeError, match=r"cannot replace .* safely"):
        harness.sandbox.replace(target, tool="refund")


@pytest.mark.parametrize("target", ["desk.pya", "no_such_module.pay"])
def test_a_name_that_leads_nowhere_is_an_error(harness, target):
    with pytest.raises(LookupError, match=target):
        harness.sandbox.replace(target)


@pytest.mark.parametrize(
    "options",
    [{"money": "cents"}, {"free_text": ["cents"]}, {"arguments": {"cents": "amount"}}, {"arguments": lambda cents: {}}],
)
def test_an_option_that_names_no_parameter_is_an_error(harness, options):
    with pytest.raises(ValueError, match="no parameter 'cents'"):
        harness.sandbox.replace(pay, **options)


def test_arguments_and_returns_are_mapped(harness):
    def charge(ref, cents): ...

    harness.sandbox.replace(
        charge,
        tool="refund",
        arguments=lambda ref, cents: {"order": ref, "amount": cents / 100},
        returns=lambda receipt, cents: {"id": receipt, "cents": cents},
    )
    run = harness.run(lambda: charge("A1", 2500))
    assert run.effects == [REFUND]
    assert run.result == {"id": run.effects[0].receipt, "cents": 2500}


def test_a_mapping_function_that_raises_does_not_hide_the_call(harness):
    harness.sandbox.replace(pay, tool="refund", arguments=lambda amount: {"amount": amount / 100})
    run = harness.run(lambda: pay("A1", "25"))
    assert "unscripted" in [finding.code for finding in run.findings]
    assert len(harness.sandbox.ledger) == 1


def test_an_effect_may_be_compared_with_or_without_its_defaults(harness):
    harness.sandbox.replace(pay, tool="refund")
    (effect,) = harness.run(lambda: pay("A1", 25, idempotency_key="k")).effects
    assert effect == REFUND
    assert effect == call("refund", order="A1", amount=25, currency="USD", idempotency_key="k")
    assert effect != call("refund", order="A1", amount=25, currency="EUR")
    assert effect != call("refund", order="A1")


def test_an_idempotency_key_pays_once_and_only_for_the_same_call(harness):
    harness.sandbox.replace(pay, tool="refund")
    assert pay("A1", 25, idempotency_key="k") == pay("A1", 25, idempotency_key="k")
    with pytest.raises(ValueError, match="other arguments"):
        pay("A1", 26, idempotency_key="k")
    assert [effect.status for effect in harness.sandbox.ledger] == ["paid", "replayed", "refused"]


def test_the_ledger_keeps_what_was_sent_though_the_app_changes_it(harness):
    harness.sandbox.replace(pay, tool="refund")
    pay(order := {"id": "A1"}, 25)
    order["id"] = "B2"
    assert harness.sandbox.ledger == [call("refund", order={"id": "A1"}, amount=25)]


def test_the_signature_stays_the_real_one(harness):
    before = inspect.signature(desk.pay)
    harness.sandbox.replace(pay)
    assert inspect.signature(pay) == before
    with pytest.raises(TypeError, match="amount"):
        pay("A1")


@pytest.mark.parametrize("make", [dict, SimpleNamespace])
def test_an_idempotency_key_inside_a_request_object(harness, make):
    def submit(request): ...

    harness.sandbox.replace(submit, tool="refund")
    assert len({submit(make(amount=25, idempotency_key="k")) for _ in range(2)}) == 1
    with pytest.raises(ValueError, match="other arguments"):
        submit(make(amount=26, idempotency_key="k"))
