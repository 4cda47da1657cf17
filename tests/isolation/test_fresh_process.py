"""What can only be seen in a process that has not imported CrewAI yet."""

import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def run(tmp_path):
    """Run Python in a project of its own, with an empty home and temporary folder and none of our settings."""
    folders = {name: tmp_path / name for name in ("home", "project", "temporary")}
    for folder in folders.values():
        folder.mkdir()

    def run(*arguments, files=None, **variables):
        for name, text in (files or {}).items():
            (folders["project"] / name).write_text(textwrap.dedent(text))
        environment = {"PATH": os.environ["PATH"], "HOME": str(folders["home"]), "TMPDIR": str(folders["temporary"])}
        environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
        command = [sys.executable, "-B", *map(textwrap.dedent, arguments)]
        done = subprocess.run(
            command, cwd=folders["project"], env=environment | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return {name: sorted(path.name for path in folder.iterdir()) for name, folder in folders.items()}

    return run


def test_a_named_plugin_isolates_before_any_conftest_loads(run):
    files = {
        ".env": "ANTHROPIC_API_KEY=real\nFROM_DOTENV=yes\n",
        "conftest.py": """
            import gc, os, sys
            assert os.environ["CREWAI_DISABLE_TELEMETRY"] == "true"
            sys.ps1 = ""  # python-dotenv now searches from here, as it would from a .venv in the project

            from crewai import Agent, Crew, Task
            from crewai.project import CrewBase
            from crewai.telemetry.telemetry import Telemetry

            assert not Telemetry().ready and gc.isenabled()
            assert "real" not in os.environ.values() and os.environ["FROM_DOTENV"] == "yes"
            agent = Agent(role="Refunds", goal="Refund", backstory="Careful", llm="gpt-4o-mini", verbose=True)
            crew = Crew(agents=[agent], tasks=[Task(description="Go", expected_output="status", agent=agent)])
        """,
        "test_it.py": """
            import os
            from conftest import Agent, crew
            from pytest_loopgrid.isolation import real_keys

            Agent(role="Built at collection", goal="Warn nobody", backstory="Careful")

            def test_crew(loopgrid):
                loopgrid.model.script("Done.")
                assert loopgrid.run(crew.kickoff).result.raw == "Done."
                with real_keys("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
                    assert os.environ["OPENAI_API_KEY"] == os.environ["ANTHROPIC_API_KEY"] == "real"
        """,
    }
    options = ["-p", "pytest_loopgrid", "-p", "no:cacheprovider", "-p", "no:asyncio", "-W", "error"]
    left = run("-m", "pytest", *options, files=files, OPENAI_API_KEY="real", OPENAI_BASE_URL="http://127.0.0.1:0")
    assert left == {"home": [], "project": sorted(files), "temporary": []}


@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_missing_key_stays_missing_and_clients_are_built_all_the_same(run, workers):
    files = {
        "app.py": """
            import os, openai
            from agent_framework.openai import OpenAIChatClient

            KEY = openai.OpenAI(base_url="http://127.0.0.1:0").api_key
            assert OpenAIChatClient(base_url="http://127.0.0.1:0").client.api_key == KEY == os.environ["STRIPE_KEY"]
        """,
        "conftest.py": 'import os; os.environ.setdefault("GEMINI_API_KEY", "from a conftest")',
        "test_it.py": """
            import os, pytest, app

            @pytest.mark.skipif(not os.getenv("OPENAI_API_KEY"), reason="live")
            def test_live():
                assert False

            @pytest.mark.skipif("AZURE_API_KEY" not in os.environ, reason="live")
            def test_live_on_azure():
                assert False

            HAS_KEY = bool(os.environ.get("ANTHROPIC_API_KEY"))

            def test_without_a_harness():
                assert app.KEY and HAS_KEY and "OPENAI_API_KEY" not in os.environ
                assert (os.getenv("ANTHROPIC_API_KEY"), os.getenv("GEMINI_API_KEY")) == ("real", "from a conftest")

            def test_with_one(loopgrid):
                assert os.getenv("OPENAI_API_KEY") == app.KEY
        """,
    }
    run("-m", "pytest", "-p", "pytest_loopgrid", "-n", workers, files=files, ANTHROPIC_API_KEY="real", STRIPE_KEY="r")


@pytest.mark.parametrize("file", ["conftest", "test_it"])
def test_an_import_that_needs_a_missing_key_is_told_what_to_add(pytester, monkeypatch, file):
    monkeypatch.delenv("GEMINI_API_KEY", raising=False)
    pytester.makepyfile(**{file: "import os; os.environ['GEMINI_API_KEY']"})
    result = pytester.runpytest("-p", "pytest_loopgrid")
    assert 'os.environ.setdefault("GEMINI_API_KEY"' in f"{result.stdout}{result.stderr}"


def test_telemetry_that_was_on_at_import_sends_nothing_during_a_test(run, listener):
    program = f"""
        import socket
        def refuse(host, *args, **kwargs):
            assert host == "127.0.0.1", host
            return real(host, *args, **kwargs)
        real, socket.getaddrinfo = socket.getaddrinfo, refuse

        import os
        from crewai import Agent, Crew, Task
        from crewai.telemetry import telemetry as module
        from pytest_loopgrid import Harness

        # Start CrewAI's telemetry afresh, pointed at the test's listener.
        module.CREWAI_TELEMETRY_BASE_URL = "{listener.url}"
        del os.environ["CREWAI_DISABLE_TELEMETRY"], os.environ["OTEL_SDK_DISABLED"]
        telemetry = module.Telemetry()
        telemetry._initialized = False
        telemetry.__init__()
        assert telemetry.ready

        def span(name):
            telemetry.provider.get_tracer("test").start_span(name).end()

        span("queued-before")
        with Harness() as harness:
            harness.model.script("Done.")
            agent = Agent(role="Refunds", goal="Refund", backstory="Careful", llm="gpt-4o-mini")
            Crew(agents=[agent], tasks=[Task(description="Go", expected_output="status", agent=agent)]).kickoff()
            telemetry.provider.force_flush()
        span("afterwards")
        telemetry.provider.force_flush()
    """
    off = dict.fromkeys(["CREWAI_DISABLE_TELEMETRY", "OTEL_SDK_DISABLED", "CREWAI_TESTING"], "true")
    run("-c", program, **off, CREWAI_TRACING_ENABLED="false", CREWAI_DISABLE_VERSION_CHECK="true")
    assert len(listener.received) == 1


def test_isolating_loads_no_framework_and_leaves_no_file(run):
    program = """
        import sys
        from pytest_loopgrid import isolation

        isolation.prepare()()
        assert not {"httpx", "pydantic", "pytest_loopgrid.timeline.records"} & set(sys.modules)

        from pytest_loopgrid.runtime import adapters
        from pytest_loopgrid.timeline import Timeline
        finders = list(sys.meta_path)
        with isolation.isolated(Timeline()):
            adapters.flush()
        assert not {"agent_framework", "crewai", "crewai_core", "dotenv"} & set(sys.modules)
        assert sys.meta_path == finders
    """
    assert run("-c", program) == {"home": [], "project": [], "temporary": []}
