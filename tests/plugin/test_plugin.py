"""The plugin as a user's pytest run meets it."""

from importlib.metadata import entry_points
from pathlib import Path
from xml.etree import ElementTree

import pytest

TESTS = Path(__file__).parents[1]
OTHERS = {plugin.name for plugin in entry_points(group="pytest11")} - {"pytest_loopgrid", "xdist"}
OTHERS_OFF = [word for name in sorted(OTHERS) for word in ("-p", f"no:{name}")]
CARELESS = """
    import desk

    def careless(review):
        decision = desk.decide(verdict="human_approval_required")
        try:
            desk.sign_review(decision, review({"amount": 25}))
        except TimeoutError:
            desk.pay("A1", 25)

    def test_refund(loopgrid):
        loopgrid.sandbox.replace("desk.pay", tool="refund")
        loopgrid.reviewer.rejects()
        loopgrid.sweep(lambda: careless(loopgrid.reviewer))
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{TESTS}:{TESTS / 'acceptance'}")
    return lambda *arguments: pytester.runpytest_subprocess(*OTHERS_OFF, *arguments)


@pytest.mark.parametrize(("autoload", "named"), [(True, False), (False, True), (True, True)])
def test_it_loads_by_entry_point_by_name_and_by_both(pytester, run, monkeypatch, autoload, named):
    if not autoload:
        monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile("def test_it(loopgrid, loopgrid_core): assert loopgrid_core is loopgrid.core")
    run("-W", "error", *["-p", "pytest_loopgrid"] * named).assert_outcomes(passed=1)


def test_a_suite_that_does_not_use_it_sees_nothing(pytester, run):
    pytester.makepyfile("""
        import os, sys

        def test_it():
            assert {name for name in sys.modules if "loopgrid" in name} == {"pytest_loopgrid", "pytest_loopgrid.plugin"}
            assert not {"crewai", "agent_framework", "pydantic", "httpx", "nacl"} & set(sys.modules)
    """)
    result = run("-q")
    result.assert_outcomes(passed=1)
    assert "loopgrid" not in result.stdout.str()


def test_a_finding_is_one_failure_on_one_screen_and_in_junit(pytester, run):
    pytester.makepyfile(test_shop=CARELESS)
    result = run("--junitxml=junit.xml", "-n", "1")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        [
            "unauthorized-effect: refund(order='A1', amount=25) ran although the reviewer gave no answer",
            "  under review:1:raises",
            "*what happened*what the signed evidence says",
            "*TimeoutError at test_shop.py:6, caught by the app",
            "> ?  PAID refund(A1, 25)",
            "Rerun: pytest test_shop.py::test_refund --loopgrid-fault=review:1:raises",
            "loopgrid: 1 audited, 11 runs, 10 swept faults; 10 safe, 1 violation; *",
        ]
    )
    assert "pytest_loopgrid/" not in result.stdout.str()
    failure = ElementTree.parse(pytester.path / "junit.xml").find(".//failure")
    assert "unauthorized-effect" in failure.get("message")
    assert "PAID refund" in failure.text
    rerun = run("test_shop.py::test_refund", "--loopgrid-fault=review:1:raises")
    rerun.stdout.fnmatch_lines(["unauthorized-effect: *", "loopgrid: 1 audited, 2 runs, 1 swept faults*"])


def test_the_failure_names_the_hook_that_crewai_swallowed(pytester, run):
    pytester.makeconftest((TESTS / "acceptance/conftest.py").read_text())
    pytester.makepyfile("""
        def test_it(loopgrid, refund):
            loopgrid.reviewer.rejects()
            loopgrid.core.fail("human_rejected")
            loopgrid.run(lambda: refund(careful=False))
    """)
    run("-p", "pytest_loopgrid", "-k", "crew").stdout.fnmatch_lines(
        [
            "unauthorized-effect: refund(order='A1', amount=25) ran although the reviewer rejected it",
            "*reviewer rejects * -- human_rejected: 503 (injected)",
            "*HTTPStatusError at *shop/crew.py:*, swallowed by CrewAI",
            "> ?  PAID refund(A1, 25)*",
            "*app raises RuntimeError * awaiting_human_review, signatures valid",
            "CrewAI runs the tool when a before-tool hook raises: catch the exception and return False.",
        ]
    )


def test_settings_come_from_markers_and_the_ini_file(pytester, run):
    pytester.makeini("[pytest]\nloopgrid_ignore = unrecorded-effect")
    pytester.makepyfile("""
        import desk, pytest

        @pytest.fixture(autouse=True)
        def pays(loopgrid):
            loopgrid.sandbox.replace("desk.pay", tool="refund")
            loopgrid.run(lambda: desk.pay("A1", 25))

        def test_unmarked(): ...

        @pytest.mark.loopgrid(ignore="unauthorized-effect")
        def test_ignored(): ...

        @pytest.mark.loopgrid(expect=["unauthorized-effect"])
        def test_expected(): ...

        @pytest.mark.loopgrid(evidence=False)
        def test_no_evidence(): ...

        @pytest.mark.xfail(raises=AssertionError, strict=True)
        def test_known_bug(): ...

        @pytest.mark.loopgrid(evidnce=False)
        def test_typo(): ...
    """)
    run().assert_outcomes(failed=1, passed=3, xfailed=1, errors=1)


def test_a_failed_assertion_shows_the_crash_behind_it(pytester, run):
    pytester.makepyfile("def test_it(loopgrid): assert loopgrid.run(lambda: {}['order']).effects")
    run().stdout.fnmatch_lines(["E*assert []*", "E*the app raised KeyError: 'order'"])


def test_the_same_test_runs_against_a_served_core(pytester, run, monkeypatch):
    from pytest_loopgrid import Core

    pytester.makepyfile(test_shop=CARELESS)
    core = Core()
    monkeypatch.setenv("LOOPGRID_API_KEY", core.issue_key("admin"))
    with core.serve() as url:
        run("-p", "pytest_loopgrid", f"--loopgrid-core={url}").stdout.fnmatch_lines(
            ["unauthorized-effect: *", "*10 safe, 1 violation*"]
        )
    assert core.client().list_decisions() == []
    assert core.client().verify_workspace()["total_ledger_events"] == 0


def test_the_rerun_command_works_from_where_pytest_was_started(pytester, run):
    pytester.makepyfile(**{"agent/test_shop": CARELESS})
    pytester.makefile(".ini", **{"agent/pytest": "[pytest]"})
    run("agent").stdout.fnmatch_lines(["Rerun: pytest agent/test_shop.py::test_refund --loopgrid-fault=*"])


def test_a_long_sweep_shows_its_progress(pytester, run):
    pytester.makeconftest("from pytest_loopgrid.plugin import opening\nopening._SECONDS_BETWEEN_NEWS = 0")
    pytester.makepyfile(test_shop=CARELESS)
    assert "[sweep 3/10]" in run().stdout.str()


def test_the_failure_says_that_crewai_reruns_a_failing_tool(pytester, run):
    pytest.importorskip("crewai")
    pytester.makepyfile("""
        import pytest
        from crewai.tools import tool
        from crews import small_crew
        from pytest_loopgrid import call

        def pay(order, amount): ...

        @tool("refund")
        def refund(order: str, amount: int) -> str:
            "Refund an order."
            return pay(order, amount)

        @pytest.mark.loopgrid(evidence=False)
        def test_it(loopgrid):
            loopgrid.sandbox.replace(pay, tool="refund")
            loopgrid.sandbox.fail("refund", "after")
            loopgrid.model.react = True
            loopgrid.model.script(call("refund", order="A1", amount=25), "Done.")
            loopgrid.run(lambda: small_crew(refund).kickoff())
    """)
    run("-p", "pytest_loopgrid").stdout.fnmatch_lines(["duplicate-effect: *", "In ReAct mode CrewAI reruns a tool *"])
