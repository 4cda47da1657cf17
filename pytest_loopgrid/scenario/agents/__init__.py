"""The built-in refund agents: one app, on either framework and any bridge."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, get_args

from pytest_loopgrid.runtime import libraries
from pytest_loopgrid.scenario.agents.options import BridgeName, Framework, Options
from pytest_loopgrid.scenario.agents.refunds import RefundAgent

if TYPE_CHECKING:
    from pytest_loopgrid.harness import Harness

__all__ = ["PUBLISHED", "BridgeName", "Framework", "Options", "RefundAgent", "refund_agent"]

PUBLISHED = {"crewai": "loopgrid-crewai", "microsoft": "loopgrid-microsoft-agent"}
_CLASSES = {"crewai": "LoopGridCrewAI", "microsoft": "LoopGridMicrosoftAgent"}


def refund_agent(
    harness: "Harness", framework: Framework, bridge: BridgeName | type = "own", **options: Any
) -> RefundAgent:
    """An app to call as `agent(order_id, amount)`. `bridge` may be a class; `options` are a scenario's `agent` keys."""
    if framework not in get_args(Framework):
        raise ValueError(f"framework is one of {', '.join(get_args(Framework))}, not {framework!r}")
    settings = Options(**options)
    if framework not in settings.frameworks:
        raise ValueError(f"the {framework} agent has no option {', '.join(settings.foreign_to(framework))}")
    libraries.require(framework)
    bridge_class = _bridge_class(framework, bridge) if isinstance(bridge, str) else bridge
    agent: RefundAgent = import_module(f"{__name__}.{framework}").Refunds(harness, bridge_class, settings)
    return agent


def _bridge_class(framework: Framework, name: str) -> Any:
    if name not in get_args(BridgeName):
        raise ValueError(f"bridge is a class or one of {', '.join(get_args(BridgeName))}, not {name!r}")
    module = f"pytest_loopgrid.bridges.{framework}" if name == "own" else PUBLISHED[framework].replace("-", "_")
    if not find_spec(module):
        raise ModuleNotFoundError(f"The published bridge is not installed: pip install {PUBLISHED[framework]}")
    return getattr(import_module(module), _CLASSES[framework])
