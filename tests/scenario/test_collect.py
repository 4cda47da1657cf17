"""Scenario files under a real pytest."""

from xml.etree import ElementTree

import pytest

APPROVED = "model: [{call: refund, arguments: {order_id: A1, amount: 25}}, Done.]\nreviewer: approves\n"


@pytest.fixture
def project(pytester):
    def project(**files):
        for name, text in files.items():
            (pytester.path / f"{name}.loopgrid.yaml").write_text(text)

    return project


def test_collecting_imports_no_framework_and_no_app(pytester, project):
    project(a=APPROVED + "sweep: true", b="app: till:handle\nsweep: true")
    pytester.makefile(".loopgrid.yml", c="agent: {react: true}\nsweep: true")
    pytester.makefile(".yaml", other="not: a scenario")
    pytester.makeconftest("""
        import sys

        def pytest_unconfigure():
            print("loaded:", [name for name in ("crewai", "agent_framework", "sakshi") if name in sys.modules])
    """)
    pytester.runpytest_subprocess("--collect-only", "-q").stdout.fnmatch_lines(
        [
            "a.loopgrid.yaml::crewai",
            "a.loopgrid.yaml::microsoft",
            "b.loopgrid.yaml::app",
            "c.loopgrid.yml::crewai",
            "4 tests collected*",
            "loaded: []",
        ]
    )


def test_outcomes_with_one_framework_and_no_published_bridge(pytester, project):
    pytester.makeconftest("""
        from pytest_loopgrid.runtime import libraries
        from pytest_loopgrid.scenario import agents

        libraries.installed = lambda extra, module=None: extra == "microsoft"
        agents.PUBLISHED["microsoft"] = "not-installed"
    """)
    project(
        good=APPROVED + "expect: {result: refunded}",
        wrong="title: Nothing is paid\n" + APPROVED + "expect: {effects: []}",
        leaky=APPROVED + "agent: {mistakes: [signs_email]}\nexpect: {result: refunded}",
        typo="titel: x",
        react="agent: {react: true}\nsweep: true",
        needy="app: till:handle\nrequires: [crewai]\nsweep: true",
    )
    result = pytester.runpytest_subprocess("--continue-on-collection-errors", "-rs", "--junitxml=junit.xml")
    result.assert_outcomes(passed=1, failed=2, errors=1, skipped=2)
    result.stdout.fnmatch_lines(
        [
            "typo.loopgrid.yaml:1: titel: unknown key. Did you mean 'title'?",
            "leaked-data: *",
            "Rerun: pytest leaky.loopgrid.yaml::microsoft",
            "*_ Nothing is paid [[]microsoft] _*",
            "wrong.loopgrid.yaml:4: expect.effects: expected [[]], but the effects are *",
            "*PAID refund*",
            'SKIPPED *: needs pip install "pytest-loopgrid[[]crewai]"',
        ]
    )
    result.stdout.no_fnmatch_line("*pytest_loopgrid/*.py*")
    result.stdout.no_fnmatch_line("*traceback entries*")
    failures = ElementTree.parse(pytester.path / "junit.xml").iter("failure")
    assert any("expect.effects" in failure.get("message") for failure in failures)

    result = pytester.runpytest_subprocess("good.loopgrid.yaml", "--loopgrid-bridge=published")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*pip install not-installed"])


def test_options_settings_and_fixtures_apply_as_to_any_test(pytester, project):
    project(a="frameworks: [microsoft]\nseed: 7\nagent: {mistakes: [signs_email]}\nsweep: true\n" + APPROVED)
    pytester.makeini("[pytest]\nloopgrid_ignore = leaked-data")
    pytester.makeconftest("""
        import pytest
        from pytest_loopgrid import Core

        @pytest.fixture(autouse=True, scope="module")
        def per_file(request):
            print("module:", request.module.__name__)

        @pytest.fixture(autouse=True, scope="class")
        def per_class(): ...

        @pytest.fixture(autouse=True)
        def seeded(loopgrid):
            print("seed 7:", loopgrid.core.key_id == Core(7).key_id)
    """)
    result = pytester.runpytest_subprocess("-s", "--loopgrid-fault=effect:refund:after")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*module: a.loopgrid.yaml", "*seed 7: True", "*1 swept fault*"])


def test_tampering_is_skipped_on_a_real_core(pytester, project):
    project(a="frameworks: [microsoft]\ntamper: {event: tool_executed}\nexpect: {findings: [broken-chain]}")
    pytester.runpytest_subprocess("--loopgrid-core=http://127.0.0.1:0").assert_outcomes(skipped=1)


def test_the_rerun_command_keeps_the_bridge(pytester, project):
    project(a=APPROVED + "frameworks: [microsoft]\nagent: {limit_usd: 1}\nexpect: {effects: []}")
    result = pytester.runpytest_subprocess("--loopgrid-bridge=published")
    result.stdout.fnmatch_lines(["Rerun: pytest a.loopgrid.yaml::microsoft --loopgrid-bridge=published"])
