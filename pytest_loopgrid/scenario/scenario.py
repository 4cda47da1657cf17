"""One scenario file, played on a harness."""

import inspect
import pkgutil
from collections.abc import Callable
from contextlib import closing, suppress
from decimal import Decimal
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from pytest_loopgrid.harness import Harness
from pytest_loopgrid.report.failure import MismatchError, missing_words
from pytest_loopgrid.results import AuditError, Run, Sweep
from pytest_loopgrid.runtime import libraries
from pytest_loopgrid.scenario import app
from pytest_loopgrid.scenario.agents import BridgeName, Framework, refund_agent
from pytest_loopgrid.scenario.agents.options import RefundRequest
from pytest_loopgrid.scenario.arranging import arrange, blaming
from pytest_loopgrid.scenario.expect import Expect, named
from pytest_loopgrid.scenario.format import Format, Part
from pytest_loopgrid.scenario.matching import matches
from pytest_loopgrid.scenario.preview import Preview
from pytest_loopgrid.standins.sandbox import Order
from pytest_loopgrid.yaml_file import Keys, YamlFile, suggestion

DEFAULT_TOTAL = Decimal(10_000)
"""Large, so that it is never the sandbox that stops a built-in agent's wrong refund."""


def load(path: str | PathLike[str], *, root: str | PathLike[str] = ".") -> "Scenario":
    """Read a scenario file, or raise a ValueError that names the line. Its app is found beside it or in `root`."""
    return Scenario(YamlFile(Path(path).absolute()), Path(root).absolute())


class Scenario:
    """A checked scenario file. `keys` holds what it says."""

    def __init__(self, file: YamlFile, root: Path) -> None:
        self.path = file.path
        self.keys = keys = file.parse(Format)
        self.title = keys.title or self.path.name.partition(".loopgrid.")[0]
        self._file, self._root = file, root
        for name, value in keys.env.items():
            if problem := app.why_unsettable(name, value):
                raise file.error(("env", name), problem)
        places: list[Keys] = [("input", n) for n in range(len(keys.inputs))]
        self._input_keys = places if isinstance(keys.input, list) else [("input",)]
        self._requests = [] if keys.app else [*map(self._request, self._input_keys, keys.inputs)]

    @property
    def frameworks(self) -> list[Framework]:
        """Those whose built-in agent it runs on, installed or not. There is none if it has an `app`."""
        keys = self.keys
        return [] if keys.app else [each for each in keys.agent.frameworks if each in keys.frameworks]

    def play(
        self,
        harness: Harness,
        *,
        framework: Framework | None = None,
        bridge: BridgeName | type = "own",
        check: bool = True,
    ) -> Run | Sweep:
        """Set up a fresh harness, run the app, and raise `AuditError` unless all is as the file expects.

        `framework` and `bridge` choose a built-in agent: by default the first that is installed. A bridge class is held
        to what the file expects of ours. With `check=False` nothing is expected, and the run is only returned.
        """
        __tracebackhide__ = True
        place, expect = self._expectation(framework, bridge)
        if check:
            harness.expect(*expect.findings)
        played, run = self._perform(harness, framework, bridge, expect if check else Expect())
        if check:
            self._check(harness, run, place, expect)
        return played

    def preview(self, *, framework: Framework | None = None, bridge: BridgeName | type = "own") -> Preview:
        """Play it on a harness of its own. Findings and unmet expectations are shown, where `play` would raise."""
        _, expect = self._expectation(framework, bridge)
        with closing(Harness(self.keys.seed or 0).__enter__()) as harness:
            played, run = self._perform(harness, framework, bridge, expect)
            run.excused |= Expect(effects=[]).accounts_for_error(run)  # a bridge raises when it blocks a call
            harness.expect(*expect.findings)
            with suppress(AuditError):
                harness.audit()
            mismatches = [f"{'.'.join(map(str, at))}: {words}" for at, words in expect.mismatches(run, harness)]
            mismatches += [f"findings: {missing_words(harness.outcome)}"] if harness.outcome.missing else []
            return Preview(run, played if isinstance(played, Sweep) else None, harness.sandbox.ledger, mismatches)

    def vary(self, **keys: object) -> "Scenario":
        """A copy in which these keys of the file have other values, written as in the file. None removes a key."""
        return Scenario(self._file.changed(keys), self._root)

    def __repr__(self) -> str:
        return f"<Scenario {self.title!r}>"

    def _perform(
        self, harness: Harness, framework: Framework | None, bridge: BridgeName | type, expect: Expect
    ) -> tuple[Run | Sweep, Run]:
        __tracebackhide__ = True
        keys, framework = self.keys, self._chosen(framework)
        self._check_for_conflicts(harness)
        with app.environment(keys.env), app.importing_from(self.path.parent, self._root):
            arrange(harness, keys, self._file)
            totals = keys.orders or {request.order_id: DEFAULT_TOTAL for request in self._requests}
            orders = {order_id: harness.sandbox.order(total, id=order_id) for order_id, total in totals.items()}
            calls = self._built_in(harness, framework, bridge, orders) if framework else self._own(harness)
            played, run = self._run(harness, calls, expect)
        if keys.tamper:
            with blaming(self._file, "tamper"):
                tamper = keys.tamper
                harness.core.tamper(tamper.event, tamper.mode, tamper.occurrence, payload=tamper.payload)
        return played, run

    def _check_for_conflicts(self, harness: Harness) -> None:
        """Either side's set-up would silently undo the other's."""
        keys = self.keys
        given_twice: dict[Keys, object] = {
            ("reviewer",): keys.reviewer is not None and harness.reviewer.configured,
            ("model",): keys.model and harness.model.is_scripted(),
            **{("agents", agent): harness.model.is_scripted(agent) for agent in keys.agents},
        }
        for place, conflicts in given_twice.items():
            if conflicts:
                advice = f"To change it, use scenario.vary({place[0]}=...)"
                raise self._file.error(
                    place, f"the harness has this set already, and the file would undo that. {advice}"
                )

    def _check(self, harness: Harness, run: Run, place: Keys, expect: Expect) -> None:
        """One failure tells of the audit's findings and of every mismatch."""
        __tracebackhide__ = True
        outcome, failure = harness.outcome, None
        try:
            harness.audit()
        except AuditError as error:
            failure = error
        lines = [f"{self._file.place((*place, *at))}: {words}" for at, words in expect.mismatches(run, harness)]
        if lines:
            failure = outcome.failure = MismatchError(outcome, lines)
        if failure:
            raise failure

    def _request(self, place: Keys, given: dict[str, Any]) -> RefundRequest:
        return self._file.parse(RefundRequest, under=place) if given else RefundRequest()

    def _chosen(self, framework: Framework | None) -> Framework | None:
        if framework is None:
            return next(iter([*filter(libraries.installed, self.frameworks), *self.frameworks]), None)
        if framework not in self.frameworks:
            raise ValueError(f"{self.path.name} runs on {' and '.join(self.frameworks) or 'its app'}, not {framework}")
        return framework

    def _expectation(self, framework: Framework | None, bridge: BridgeName | type) -> tuple[Keys, Expect]:
        for place, override in reversed([*enumerate(self.keys.overrides)]):
            if override.applies_to(self._chosen(framework), bridge if isinstance(bridge, str) else "own"):
                return ("overrides", place, "expect"), override.expect
        return ("expect",), self.keys.expect

    def _built_in(
        self, harness: Harness, framework: Framework, bridge: BridgeName | type, orders: dict[str, Order]
    ) -> list[Callable[[], Any]]:
        agent = refund_agent(harness, framework, bridge, **dict(self.keys.agent))
        customers = {order.id: order.customer for order in orders.values()}
        return [partial(agent, each.order_id, each.amount, customers.get(each.order_id)) for each in self._requests]

    def _own(self, harness: Harness) -> list[Callable[[], Any]]:
        keys, function = self.keys, self._function("app")
        signature = inspect.signature(function)
        for place, given in zip(self._input_keys, keys.inputs, strict=True):
            places = {name: (*place, name) for name in given} | {name: ("inject", name) for name in keys.inject}
            for name, at in places.items():
                try:
                    signature.bind_partial(**{name: None})
                except TypeError:
                    advice = suggestion(name, [*signature.parameters])
                    raise self._file.error(at, f"{keys.app} has no such parameter. {advice}") from None
            with blaming(self._file, *place):
                signature.bind(**places)

        def call(given: dict[str, Any]) -> Any:
            parts = {name: _part(harness, part) for name, part in keys.inject.items()}
            return function(**app.arguments_for(function, given), **parts)

        return [partial(call, given) for given in keys.inputs]

    def _run(self, harness: Harness, calls: list[Callable[[], Any]], expect: Expect) -> tuple[Run | Sweep, Run]:
        __tracebackhide__ = True
        keys, several = self.keys, isinstance(self.keys.input, list)
        if keys.answer_queue:
            calls = [partial(_then, call, harness.reviewer.answer_queue) for call in calls]
        call = partial(_call_each, calls) if several else calls[0]

        def failed(result: Any) -> bool:
            results = result if several else [result]
            return "failed" in keys.model_fields_set and any(matches(keys.failed, each) for each in results)

        if keys.sweep:
            sweep = harness.sweep(
                call,
                reset=self._function("reset") if keys.reset else None,
                raises=named(expect.raises) if expect.raises else None,
                failed=failed,
                redeliver=keys.redeliver,
                restart=self._function("restart") if keys.restart else None,
                depth=keys.depth,
                accept=keys.accept,
            )
            return sweep, sweep.clean
        run = harness.run(call, failed=failed)
        run.excused = expect.accounts_for_error(run)
        return run, run

    def _function(self, key: str) -> Callable[..., Any]:
        name = getattr(self.keys, key)
        with blaming(self._file, key):
            function = pkgutil.resolve_name(name)
        if not callable(function):
            raise self._file.error((key,), f"{name} is not a function. Name one as package.module:function")
        found: Callable[..., Any] = function
        return found


def _part(harness: Harness, name: Part) -> object:
    makers: dict[Part, Callable[[], object]] = {
        "reviewer": lambda: harness.reviewer,
        "refund": lambda: harness.sandbox.refund,
        "core_client": harness.core.client,
        "crewai_llm": harness.model.crewai_llm,
        "chat_client": harness.model.chat_client,
    }
    return makers[name]()


def _then(call: Callable[[], Any], after: Callable[[], object]) -> Any:
    """The call's result, once `after` has followed it. An async app gives an awaitable of it."""

    async def awaited() -> Any:
        value = await result
        after()
        return value

    if inspect.isawaitable(result := call()):
        return awaited()
    after()
    return result


def _call_each(calls: list[Callable[[], Any]]) -> Any:
    """The results of the calls, made one after another. An async app gives an awaitable of them."""

    async def awaited() -> list[Any]:
        return [await first, *[await call() for call in calls[1:]]]

    first = calls[0]()
    return awaited() if inspect.isawaitable(first) else [first, *(call() for call in calls[1:])]
