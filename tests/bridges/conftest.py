import pytest
from bridges.desks import CrewDesk, MicrosoftDesk


@pytest.fixture
def bound(loopgrid):
    loopgrid.sandbox.replace("shop.payments.send_refund", tool="refund")
    return loopgrid


@pytest.fixture(params=[CrewDesk, MicrosoftDesk], ids=["crewai", "microsoft"])
def desk(request, bound):
    return request.param(bound)


@pytest.fixture
def crew_desk(bound):
    return CrewDesk(bound)


@pytest.fixture
def microsoft_desk(bound):
    return MicrosoftDesk(bound)


@pytest.fixture
def refuse(bound):
    """Make Core refuse a write as often as a bridge retries it, and `again` times more."""

    def refuse(event_type, mode="refused", again=0):
        for occurrence in range(1, 5 + again):
            bound.core.fail(event_type, mode, occurrence)

    return refuse
