import desk
import pytest


@pytest.fixture
def codes(harness):
    """Runs an app against the desk's sandboxed provider, and gives the codes that the audit finds."""
    harness.sandbox.replace(desk.pay, tool="refund")
    return lambda app, **options: sorted({finding.code for finding in harness.run(app, **options).findings})
