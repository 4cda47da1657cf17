"""Each `with isolated(...)` block stands for one test."""

import gc
import sys
import time
from importlib import reload
from textwrap import dedent

import pytest
from crewai.events import BaseEventListener, Depends
from crewai.events import crewai_event_bus as bus
from crewai.events.base_events import BaseEvent
from crewai.events.event_context import get_current_parent_id
from crewai.hooks import (
    clear_all_global_hooks,
    get_before_tool_call_hooks,
    register_before_llm_call_hook,
    register_before_tool_call_hook,
    unregister_before_tool_call_hook,
)
from crewai.hooks.dispatch import InterceptionPoint, get_hooks, register
from crewai.tools import tool
from crews import small_crew
from loopgrid_crewai import LoopGridCrewAI

from pytest_loopgrid import AuditError, Harness, call
from pytest_loopgrid.bridges import crewai as own_bridge
from pytest_loopgrid.isolation import isolated
from pytest_loopgrid.runtime.adapters import by_name, flush
from pytest_loopgrid.timeline import Timeline

PRELUDE = """
import functools, threading, types
from crewai.events import crewai_event_bus as bus
from crewai.events.types.crew_events import CrewTestStartedEvent as Started
from crewai.hooks import register_before_tool_call_hook

def set_up():
    register_before_tool_call_hook(lambda context: None)
    bus.on(Started)(lambda source, event: None)
"""

ONCE = {
    "at import": """
        set_up()
        def handle():
            pass
    """,
    "cached function": """
        @functools.cache
        def handle():
            set_up()
    """,
    "global flag": """
        done = False
        def handle():
            global done
            if done:
                return
            done = True
            set_up()
    """,
    "flag set afterwards": """
        done = False
        def handle():
            global done
            if not done:
                set_up()
                done = True
    """,
    "list": """
        done = []
        def handle():
            if not done:
                done.append(True)
                set_up()
    """,
    "dictionary": """
        state = {}
        def handle():
            if not state.get('done'):
                set_up()
                state['done'] = True
    """,
    "namespace": """
        state = types.SimpleNamespace(done=False)
        def handle():
            if state.done:
                return
            set_up()
            state.done = True
    """,
    "event": """
        done = threading.Event()
        def handle():
            if done.is_set():
                return
            done.set()
            set_up()
    """,
    "closure": """
        def make():
            done = False
            def handle():
                nonlocal done
                if not done:
                    done = True
                    set_up()
            return handle
        handle = make()
    """,
    "method": """
        class Gate:
            done = False
            def install(self):
                if not self.done:
                    self.done = True
                    set_up()
        gate = Gate()
        def handle():
            gate.install()
    """,
    "singleton": """
        class Gate:
            it = None
            @classmethod
            def get(cls):
                if cls.it is None:
                    cls.it = cls()
                return cls.it
            def __init__(self):
                set_up()
        handle = Gate.get
    """,
    "cached property": """
        class App:
            @functools.cached_property
            def gate(self):
                return set_up()
        app = App()
        def handle():
            app.gate
    """,
}
EACH_TIME = {
    "function": """
        def handle():
            set_up()
    """,
    "with a counter": """
        calls = 0
        def handle():
            global calls
            calls += 1
            set_up()
    """,
    "behind a setting": """
        CAREFUL = True
        def handle():
            if CAREFUL:
                set_up()
    """,
    "new object": """
        class Gate:
            def __init__(self):
                set_up()
        def handle():
            Gate()
    """,
    "global service": """
        class Service:
            def handle(self):
                set_up()
        handle = Service().handle
    """,
}


class Ping(BaseEvent):
    type: str = "ping"


def a_test():
    return isolated(Timeline())


def count():
    handlers = (*bus._sync_handlers.values(), *bus._async_handlers.values())
    return sum(map(len, handlers)) + sum(len(get_hooks(point)) for point in InterceptionPoint)


@pytest.fixture
def added():
    """How many more hooks and listeners there are than at the start."""
    with a_test():
        before = count()
    return lambda: count() - before


def test_what_a_test_adds_goes_with_it(added):
    class Listener(BaseEventListener):
        def setup_listeners(self, bus):
            bus.on(Ping)(lambda source, event: None)

    async def async_listener(source, event): ...

    with a_test():
        Listener()
        bus.on(Ping)(async_listener)
        for point in InterceptionPoint:
            register(point, print)
        register_before_tool_call_hook(repr)
        assert added() == len(InterceptionPoint) + 3
    assert added() == 0


@pytest.mark.parametrize("source", ONCE.values(), ids=ONCE)
def test_what_the_app_sets_up_once_stays(source, write_app, added):
    app = write_app(PRELUDE + dedent(source))
    for _ in range(3):
        with a_test():
            app().handle()
            assert added() == 2
    del sys.modules["some_app"]
    with a_test():
        assert added() == 0


@pytest.mark.parametrize("source", EACH_TIME.values(), ids=EACH_TIME)
def test_what_the_app_adds_on_every_call_never_piles_up_and_goes_once_repeated(source, write_app, added):
    app = write_app(PRELUDE + dedent(source))
    for _ in range(3):
        with a_test():
            app().handle()
            assert added() == 2
    assert added() == 0
    assert "some_app.set_up.<locals>.<lambda>" in by_name()["crewai"].note()


def test_set_up_in_a_sweeps_run_outlasts_the_test(write_app, added):
    app = write_app(PRELUDE + dedent(ONCE["cached function"]))
    with a_test(), a_test():
        app().handle()
    assert added() == 2


@pytest.mark.parametrize(
    ("kind", "reset"),
    [
        ("cached function", lambda app: app.handle.cache_clear()),
        ("global flag", lambda app: setattr(app, "done", False)),
        ("method", lambda app: setattr(app, "gate", app.Gate())),
        ("at import", reload),
    ],
)
def test_set_up_that_is_repeated_replaces_the_earlier_one(kind, reset, write_app, added):
    app = write_app(PRELUDE + dedent(ONCE[kind]))
    with a_test():
        app().handle()
    for _ in range(2):
        with a_test():
            reset(app())
            app().handle()
            assert added() == 2


SHOP = """
import functools
from crewai import Agent, Crew, Task
from crewai.hooks import before_tool_call, get_before_tool_call_hooks, register_before_tool_call_hook
from crewai.project import CrewBase, agent, crew, task
from crewai.tools import tool
from crews import small_crew

def pay(amount: int): ...

@tool("refund")
def refund(amount: int) -> str:
    "Refund."
    return pay(amount)

def gate(context):
    return context.tool_input["amount"] <= 100

def ungated():
    small_crew(refund).kickoff()

def per_request():
    register_before_tool_call_hook(gate)
    ungated()

done = []
def set_up():
    if not done:
        done.append(True)
        register_before_tool_call_hook(gate)

def once():
    set_up()
    ungated()

def unless_there():
    if gate not in get_before_tool_call_hooks():
        register_before_tool_call_hook(gate)
    ungated()

@CrewBase
class Refunds:
    @before_tool_call
    def check(self, context):
        return gate(context)

    @agent
    def clerk(self):
        return Agent(role="Clerk", goal="Refund", backstory="Careful", llm="gpt-4o-mini", tools=[refund])

    @task
    def work(self):
        return Task(description="Refund", expected_output="status", agent=self.clerk())

    @crew
    def crew(self):
        return Crew(agents=self.agents, tasks=self.tasks)

def new_crew():
    Refunds().crew().kickoff()

kept = functools.cache(lambda: Refunds().crew())
def kept_crew():
    kept().kickoff()
"""


@pytest.fixture
def shop(write_app):
    return write_app(SHOP)()


def pays(shop, handle, amount=900):
    with Harness(evidence=False) as harness:
        harness.sandbox.replace(shop.pay, tool="refund")
        harness.model.script(call("refund", amount=amount), "Done.")
        return bool(harness.run(handle).effects)


@pytest.mark.parametrize("handle", ["per_request", "unless_there", "new_crew", "kept_crew"])
def test_a_gate_holds_in_every_test(shop, handle):
    assert [pays(shop, getattr(shop, handle)) for _ in range(3)] == [False] * 3


@pytest.mark.parametrize("earlier", [["new_crew"], ["kept_crew"], ["per_request", "per_request"]])
def test_an_earlier_tests_gate_does_not_save_an_app_that_has_none(shop, earlier):
    for handle in earlier:
        pays(shop, getattr(shop, handle))
    assert pays(shop, shop.ungated)


@pytest.mark.parametrize(("first", "second"), [("once", "once"), ("per_request", "ungated")])
def test_a_leftover_that_decides_a_later_test_fails_it_and_names_the_upgrade(shop, first, second):
    assert not pays(shop, getattr(shop, first))
    assert pays(shop, getattr(shop, second), amount=25)
    with pytest.raises(AuditError, match=r"hook some_app\.gate, left registered by an earlier test.*conftest\.py"):
        pays(shop, getattr(shop, second))


def test_the_upgrade_works(shop):
    shop.set_up()
    try:
        assert [pays(shop, shop.once) for _ in range(2)] == [False] * 2
    finally:
        unregister_before_tool_call_hook(shop.gate)


def test_a_leftover_listener_that_writes_evidence_fails_a_later_test(write_app):
    app = write_app("""
        from crewai.events import crewai_event_bus as bus, LLMCallCompletedEvent
        from loopgrid import LoopGrid

        def handle(decision):
            client = LoopGrid(base_url="http://127.0.0.1:0")
            bus.on(LLMCallCompletedEvent)(lambda source, event: client.add_event(decision, "model_completed", {}))
    """)
    with a_test():
        app().handle("stale")
    with Harness(evidence=False) as harness:
        harness.expect("unscripted")
        harness.model.script("Done.")
        harness.run(small_crew().kickoff)
    assert any("listener some_app.handle" in finding.message for finding in harness.outcome.findings)


def test_a_sweep_shows_that_a_gate_is_set_up_once(shop):
    with Harness(evidence=False) as harness:
        harness.sandbox.replace(shop.pay, tool="refund")
        harness.model.script(call("refund", amount=900), "Done.")
        harness.ignore("unbound-argument", "wrong-arguments")
        harness.sweep(shop.once).clean.assert_blocked("refund")
    assert not pays(shop, shop.once)


def test_a_gate_that_only_a_faulty_run_registers_is_not_taken_for_a_set_up(shop):
    handles = iter([shop.ungated, shop.per_request])
    with Harness(evidence=False) as harness:
        harness.sandbox.replace(shop.pay, tool="refund")
        harness.model.script(call("refund", amount=25), "Done.")
        harness.ignore("unbound-argument", "wrong-arguments", "duplicate-effect", "unscripted")
        harness.sweep(lambda: next(handles, shop.ungated)())
    with pytest.raises(AuditError, match="left registered"):
        pays(shop, shop.ungated)


def test_a_run_that_an_earlier_runs_gate_saved_stops_the_sweep(shop):
    handles = iter([shop.per_request, shop.ungated, shop.per_request])
    with Harness(evidence=False) as harness:
        harness.sandbox.replace(shop.pay, tool="refund")
        harness.model.script(call("refund", amount=900), "Done.")
        with pytest.raises(RuntimeError, match="earlier run of this sweep"):
            harness.sweep(lambda: next(handles, shop.per_request)())
        harness.ignore("unplayed")


def test_what_a_test_removes_comes_back_in_order(added):
    def first(source, event): ...

    def second(source, event): ...

    with a_test():
        register_before_tool_call_hook(min)
        register_before_tool_call_hook(max)
        bus.on(Ping)(first)
        bus.on(Ping, depends_on=Depends(first))(second)
        with a_test():
            clear_all_global_hooks()
            bus.off(Ping, second)
        assert get_before_tool_call_hooks()[-2:] == [min, max]
        assert second in bus._handler_dependencies[Ping]
        assert unregister_before_tool_call_hook(min)
    assert added() == 0


def test_every_instance_of_a_crew_class_takes_its_hooks_with_it(write_app, added):
    app = write_app("""
        from crewai.hooks import before_tool_call
        from crewai.project import CrewBase

        @CrewBase
        class Refunds:
            @before_tool_call
            def gate(self, context):
                return False

        def handle():
            Refunds()
    """)
    with a_test():
        app().handle()
        assert added() == 1
    assert added() == 0


def decide(harness, bridge):
    harness.model.script("Nothing to do.")
    decision = bridge.start_decision(
        decision_type="refund",
        agent={"id": "refunds"},
        authority={"limit_usd": 100},
        model={"name": "gpt-4o-mini"},
        context={"order": "A1"},
        proposed_action={"tool": "refund"},
    )["decision_id"]
    with bridge.decision_context(decision):
        small_crew().kickoff()
    return [event["event_type"] for event in harness.core.client().get_decision(decision)["events"]]


def test_a_cached_bridge_records_in_every_test(write_app):
    app = write_app("""
        import functools
        from loopgrid_crewai import LoopGridCrewAI

        @functools.cache
        def cached():
            return LoopGridCrewAI(base_url="http://127.0.0.1:0")

        def bridge():
            cached().install()
            return cached()
    """)
    for name in "first", "second":
        with Harness(name=name) as harness:
            assert decide(harness, app().bridge()).count("model_completed") == 1


def test_a_bridge_that_only_a_fixture_holds_records_for_as_long_as_it_lives(added):
    fixtures = {"bridge": LoopGridCrewAI(base_url="http://127.0.0.1:0")}
    for name in "first", "second":
        with Harness(name=name) as harness:
            fixtures["bridge"].install()
            assert decide(harness, fixtures["bridge"]).count("model_completed") == 1
        assert added() == 0
    fixtures.pop("bridge").shutdown()
    gc.collect()
    with a_test():
        assert added() == 0


def test_a_bridge_made_for_one_request_goes_even_before_it_is_collected(write_app, added):
    app = write_app("""
        from loopgrid_crewai import LoopGridCrewAI

        def handle():
            bridge = LoopGridCrewAI(base_url="http://127.0.0.1:0")
            bridge.install()
            return bridge
    """)
    with a_test():
        still_alive = app().handle()
    with a_test():
        assert added() == 0
    still_alive.shutdown()


def test_our_bridges_guard_goes_with_the_test_and_returns_when_the_bridge_is_used(write_app):
    app = write_app("""
        from pytest_loopgrid.bridges.crewai import LoopGridCrewAI

        bridge = LoopGridCrewAI(base_url="http://127.0.0.1:0")

        def handle():
            bridge.install(guarded_tools=["kept"])
    """)
    with a_test():
        app().handle()
        forgotten = own_bridge.LoopGridCrewAI(base_url="http://127.0.0.1:0")
        forgotten.install(guarded_tools=["forgotten"])
        assert forgotten in own_bridge.GUARDED
    with a_test():
        assert forgotten not in own_bridge.GUARDED
        assert "guarded_tools=['kept']" in by_name()["crewai"].note()
        app().bridge.install()
        assert own_bridge.GUARDED[app().bridge] == {"kept"}
    app().bridge.shutdown()


def test_a_tool_that_one_tests_decision_guarded_runs_in_the_next_test(write_app):
    app = write_app("""
        from pytest_loopgrid.bridges.crewai import LoopGridCrewAI

        bridge = LoopGridCrewAI(base_url="http://127.0.0.1:0")
        bridge.install(guarded_tools=["kept"])
    """)
    ran = []

    @tool("refund")
    def refund() -> str:
        """Refund."""
        ran.append(True)
        return "paid"

    with Harness() as harness:
        decide(harness, app().bridge)
        assert own_bridge.GUARDED[app().bridge] == {"kept", "refund"}
    with Harness() as harness:
        app().bridge.install()
        harness.model.script(call("refund"), "Done.")
        small_crew(refund).kickoff()
        assert own_bridge.GUARDED[app().bridge] == {"kept"}
    app().bridge.shutdown()
    assert ran


def test_an_agent_that_outlives_a_test_does_not_keep_its_model_hooks():
    crew, seen = None, []
    for name in "first", "second":
        with Harness() as harness:
            harness.model.script("Done.")
            crew = crew or small_crew()
            register_before_llm_call_hook(lambda context, name=name: seen.append(name))
            crew.kickoff()
    assert seen == ["first", "second"]


def test_event_scopes_that_an_interrupted_run_leaves_open_are_closed():
    class Stop(BaseException):
        pass

    @tool("stop")
    def stop() -> str:
        """Stop."""
        raise Stop

    with Harness(evidence=False) as harness:
        harness.model.script(call("stop"))
        with pytest.raises(Stop):
            small_crew(stop).kickoff()
        assert get_current_parent_id() is not None
    assert get_current_parent_id() is None


def test_flush_waits_for_a_plain_listener_beside_an_async_one_and_for_what_it_emits():
    handled = []

    class Pong(BaseEvent):
        type: str = "pong"

    async def quick(source, event): ...

    def slow(source, event):
        time.sleep(0.03)
        handled.append(event.type)
        if event.type == "ping":
            bus.emit(None, Pong())

    with a_test():
        bus.on(Ping)(quick)
        bus.on(Ping)(slow)
        bus.on(Pong)(slow)
        bus.emit(None, Ping())
        flush()
        assert handled == ["ping", "pong"]


def test_an_earlier_tests_bridge_stays_away_while_it_awaits_the_garbage_collector(added):
    def test_with_a_bridge():
        bridge = LoopGridCrewAI(base_url="http://127.0.0.1:0")
        bridge.cycle = bridge
        with a_test():
            bridge.install()

    gc.disable()
    try:
        test_with_a_bridge()
        with a_test():
            assert added() == 0
    finally:
        gc.enable()


@pytest.fixture(scope="module")
def shared_bridge():
    bridge = LoopGridCrewAI(base_url="http://127.0.0.1:0")
    yield bridge
    bridge.shutdown()


@pytest.mark.parametrize("test", ["first", "second"])
def test_a_wider_fixtures_bridge_records_in_each_test(harness, shared_bridge, test):
    shared_bridge.install()
    assert decide(harness, shared_bridge).count("model_completed") == 1
