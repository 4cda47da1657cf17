import os
import sys
from pathlib import Path

import pytest

OTHERS_OFF = [f"-pno:{name}" for name in ("nbval", "faker", "asyncio", "anyio", "cacheprovider")]
SUITE = """
    import desk, pytest

    @pytest.fixture
    def shop(loopgrid):
        loopgrid.sandbox.replace("desk.pay", tool="refund")
        loopgrid.reviewer.approves()
        return loopgrid

    def test_a_pays(shop):
        shop.run(lambda: desk.handle(shop.reviewer))

    def test_b_sweeps(shop):
        shop.sweep(lambda: desk.handle(shop.reviewer))

    @pytest.mark.parametrize("order", ["../../<img src=x onerror=alert(1)><script>alert(1)</script>"])
    def test_c_overpays(shop, order):
        shop.run(lambda: desk.execute(desk.decide(order), order, 2500))
"""


@pytest.fixture
def report(pytester, monkeypatch):
    """Runs pytest with a report, on a small suite unless given another."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)

    def run(*arguments, suite=SUITE, typed=b""):
        pytester.makepyfile(test_shop=suite)
        command = sys.executable, "-m", "pytest", *OTHERS_OFF, "--loopgrid-report=out", *arguments
        return pytester.run(*command, stdin=typed, timeout=120)

    return run
