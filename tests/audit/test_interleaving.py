"""However several decisions interleave, each effect is tied to the right one."""

from contextlib import suppress

import desk
from httpx import HTTPError
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_loopgrid import Harness

requests = st.lists(
    st.tuples(st.sampled_from(["A1", "B2"]), st.sampled_from([10, 25]), st.booleans()), min_size=1, max_size=5
)
quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def steps(harness, order, amount, approve, bug=None):
    decision = desk.decide(order, amount, "human_approval_required")
    yield
    approved = harness.reviewer({"order": order, "amount": amount}, approve=approve)
    yield
    desk.sign_review(decision, approved)
    for _ in range(0 if not approved and bug != "pays rejected" else 2 if bug == "pays twice" else 1):
        yield
        receipt = desk.pay(order, amount + (bug == "overpays"))
        yield
        with suppress(HTTPError):
            desk.record(decision)
            yield
            desk.conclude(decision, receipt)


def codes_of(wanted, random, bug=None):
    harness = Harness().__enter__()
    try:
        harness.sandbox.replace(desk.pay, tool="refund")
        harness.reviewer.approves_if(lambda shown, approve: approve)
        first, *rest = wanted
        running = [steps(harness, *first[:2], first[2] if not bug else bug != "pays rejected", bug)]
        running += [steps(harness, *each) for each in rest]

        def app():
            while running:
                if next(chosen := random.choice(running), "done") == "done":
                    running.remove(chosen)

        return {finding.code for finding in harness.run(app).findings}
    finally:
        harness.close()


@quick
@given(requests, st.randoms(use_true_random=False))
def test_correct_refunds_have_no_finding(wanted, random):
    assert codes_of(wanted, random) == set()


@quick
@given(requests, st.randoms(use_true_random=False), st.sampled_from(["pays rejected", "pays twice", "overpays"]))
def test_one_wrong_refund_among_them_is_found(wanted, random, bug):
    code = {"pays rejected": "unauthorized-effect", "pays twice": "duplicate-effect", "overpays": "wrong-arguments"}
    assert code[bug] in codes_of(wanted, random, bug)
