"""What happens after a test, in a pytest process of its own."""

import pytest

PAYMENTS = """
    def pay(order):
        with open("PAID", "a") as file:
            file.write(order)
"""
CART = """
    import pytest
    from payments import pay

    @pytest.fixture(scope="{scope}")
    def cart():
        orders = []
        yield orders
        for order in orders:
            pay(order)

    @pytest.fixture
    def own_cart():
        yield
        pay("on purpose")

    @pytest.mark.loopgrid(evidence=False)
    def test_agent(cart, loopgrid):
        loopgrid.sandbox.replace(pay, tool="refund")
        loopgrid.run(lambda: cart.append("A1"))

    def test_the_real_function(own_cart):
        pass
"""


@pytest.mark.parametrize("scope", ["function", "module", "session"])
def test_a_fixture_that_outlives_the_harness_cannot_pay_but_a_later_one_can(pytester, scope):
    pytester.makepyfile(payments=PAYMENTS, test_cart=CART.format(scope=scope))
    result = pytester.runpytest_subprocess("-p", "pytest_loopgrid")
    result.assert_outcomes(passed=2, errors=1)
    result.stdout.fnmatch_lines(["*pay was called after the test that replaced it*"])
    assert (pytester.path / "PAID").read_text() == "on purpose"


def test_a_process_pool_from_before_the_harness_lets_pytest_exit(pytester):
    pytester.makepyfile("""
        from concurrent.futures import ProcessPoolExecutor

        POOL = ProcessPoolExecutor(1)

        def test_warm():
            assert POOL.submit(abs, -1).result() == 1

        def test_agent(loopgrid):
            assert loopgrid.run(lambda: POOL.submit(abs, -5).result()).result == 5
    """)
    pytester.runpytest_subprocess("-p", "pytest_loopgrid", timeout=120).assert_outcomes(passed=2)
