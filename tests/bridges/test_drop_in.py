"""An app on a published bridge needs only its import changed."""

import inspect

import loopgrid_crewai
import loopgrid_microsoft_agent
import pytest

from pytest_loopgrid.bridges.crewai import LoopGridCrewAI
from pytest_loopgrid.bridges.microsoft import LoopGridMicrosoftAgent

pairs = pytest.mark.parametrize(
    ("published", "ours"),
    [
        (loopgrid_crewai.LoopGridCrewAI, LoopGridCrewAI),
        (loopgrid_microsoft_agent.LoopGridMicrosoftAgent, LoopGridMicrosoftAgent),
    ],
)


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pairs
def test_every_public_attribute_is_there_with_the_same_default(published, ours):
    theirs, mine = published(), ours()
    assert public(theirs) <= public(mine)
    settings = {name: value for name, value in vars(theirs).items() if isinstance(value, str | bool)}
    assert {name: getattr(mine, name) for name in settings.keys() & public(theirs)}.items() <= settings.items()
    assert vars(mine.client) == vars(theirs.client)


@pairs
def test_every_method_takes_the_same_arguments(published, ours):
    for name in "__init__", *(name for name in public(published) if inspect.isfunction(getattr(published, name))):
        mine = inspect.signature(getattr(ours, name)).parameters
        for theirs in inspect.signature(getattr(published, name)).parameters.values():
            assert mine[theirs.name].kind == theirs.kind
            assert theirs.name in ("agent_id", "privacy_mode") or mine[theirs.name].default == theirs.default
