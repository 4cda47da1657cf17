import getpass
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from dotenv import dotenv_values, load_dotenv

from pytest_loopgrid.isolation import isolated, prepare, real_keys
from pytest_loopgrid.isolation.environment import DUMMY_KEY
from pytest_loopgrid.timeline import Timeline

KEYS = ["OPENAI_API_KEY", "STRIPE_SECRET_KEY", "AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN", "serper_apikey"]
KEYS += ["STRIPE_KEY", "PAYPAL_SECRET", "RAZORPAY_KEY_SECRET", "key_2", "APP_CREDENTIALS", "stripeKey", "PAY_KEYS"]


@pytest.fixture(autouse=True)
def environment():
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


def test_keys_are_dummies_and_everything_is_put_back(timeline):
    os.environ.update(dict.fromkeys(KEYS, "real"), POSTGRES_PASSWORD="local", MAX_TOKENS="9", CREWAI_TESTING="no")
    before = dict(os.environ)
    with isolated(timeline), isolated(Timeline()):
        assert {os.environ[name] for name in KEYS} == {DUMMY_KEY}
        assert (os.environ["POSTGRES_PASSWORD"], os.environ["MAX_TOKENS"]) == ("local", "9")
        child = subprocess.run([sys.executable, "-Sc", "import os; print(*os.environ.values())"], capture_output=True)
        assert b"real" not in child.stdout.split()
    assert dict(os.environ) == before


@pytest.mark.parametrize(
    ("name", "value", "is_hidden"),
    [
        ("MONKEY", "george", False),
        ("TOKENIZERS_PARALLELISM", "some", False),
        ("COST_PER_TOKEN", "0.002", False),
        ("REQUIRE_KEY", "true", False),
        ("GIT_CONFIG_KEY_0", "user.name", False),
        ("PAY_SECRET", "123456", True),
        ("PAY_TOKEN", "1234567890123456", True),
    ],
)
def test_a_setting_is_told_from_a_key(timeline, name, value, is_hidden):
    os.environ[name] = value
    with isolated(timeline):
        assert os.environ[name] == (DUMMY_KEY if is_hidden else value)


def test_allowing_a_host_reveals_no_key_but_a_test_can_ask_for_one(timeline):
    os.environ.update(dict.fromkeys(KEYS, "real"))
    with isolated(timeline, ["pay.test"]):
        assert os.environ["STRIPE_SECRET_KEY"] == DUMMY_KEY
        with real_keys("STRIPE_SECRET_KEY"):
            assert (os.environ["STRIPE_SECRET_KEY"], os.environ["OPENAI_API_KEY"]) == ("real", DUMMY_KEY)
        assert os.environ["STRIPE_SECRET_KEY"] == DUMMY_KEY
        with pytest.raises(LookupError, match="NOBODYS_API_KEY"), real_keys("NOBODYS_API_KEY"):
            pass


def test_all_real_keys_come_with_the_home_folder_and_a_harness_hides_them_again(timeline):
    os.environ["OPENAI_API_KEY"] = "real"
    home = Path.home()
    with isolated(timeline):
        assert Path.home() != home
        with real_keys():
            assert (os.environ["OPENAI_API_KEY"], Path.home()) == ("real", home)
            with isolated(Timeline()):
                assert os.environ["OPENAI_API_KEY"] == DUMMY_KEY


def test_preparing_hides_every_key_and_leaves_the_home_alone():
    os.environ.update(OPENAI_API_KEY="real", GITHUB_TOKEN="real")
    before = dict(os.environ)
    home, undo = before["HOME"], prepare()
    during = dict(os.environ)
    undo()
    assert (during["OPENAI_API_KEY"], during["GITHUB_TOKEN"], during["HOME"]) == (DUMMY_KEY, DUMMY_KEY, home)
    assert dict(os.environ) == before


def test_keys_that_a_conftest_or_fixture_sets_reach_the_sessions_other_tests():
    os.environ.update(PAY_API_KEY="real", MAIL_API_KEY="real")
    os.environ.pop("OPENAI_API_KEY", None)
    undo = prepare()
    try:
        os.environ["PAY_API_KEY"] = "from a conftest"
        with real_keys():
            assert (os.environ["PAY_API_KEY"], os.environ["MAIL_API_KEY"]) == ("from a conftest", "real")
            assert "OPENAI_API_KEY" not in os.environ
            os.environ["MAIL_API_KEY"] = "from a session's fixture"
        with real_keys():
            assert os.environ["MAIL_API_KEY"] == "from a session's fixture"
    finally:
        undo()


def test_clients_can_be_built_with_no_settings_at_all(timeline):
    from agent_framework.openai import OpenAIChatClient

    for name in "OPENAI_API_KEY", "OPENAI_MODEL":
        os.environ.pop(name, None)
    with isolated(timeline):
        assert OpenAIChatClient(base_url="http://127.0.0.1:0").client.api_key == DUMMY_KEY


def test_an_app_on_azure_stays_on_azure(timeline):
    from agent_framework.openai import OpenAIChatCompletionClient

    os.environ.pop("OPENAI_API_KEY", None)
    os.environ.update(AZURE_OPENAI_ENDPOINT="http://127.0.0.1:0", AZURE_OPENAI_MODEL="refunds")
    with isolated(timeline):
        assert type(OpenAIChatCompletionClient().client).__name__ == "AsyncAzureOpenAI"


@pytest.mark.parametrize("override", [False, True])
def test_the_apps_own_dotenv_gives_settings_but_no_keys(override, timeline):
    for name in "OPENAI_API_KEY", "OPENAI_MODEL":
        os.environ.pop(name, None)
    text = "OPENAI_API_KEY=real\nPAY_API_KEY=real\nOPENAI_MODEL=big\nREFUND_LIMIT=50\nCREWAI_TRACING_ENABLED=true\n"
    with isolated(timeline):
        load_dotenv(stream=io.StringIO(text), override=override)
        assert os.environ["OPENAI_API_KEY"] == os.environ["PAY_API_KEY"] == DUMMY_KEY
        assert (os.environ["REFUND_LIMIT"], os.environ["OPENAI_MODEL"]) == ("50", "big")
        assert os.environ["CREWAI_TRACING_ENABLED"] == "false"
        with real_keys("PAY_API_KEY"):
            assert os.environ["PAY_API_KEY"] == "real"
    with isolated(timeline):  # the app is imported once, and reads its settings in every test
        assert (os.environ["PAY_API_KEY"], os.environ["REFUND_LIMIT"]) == (DUMMY_KEY, "50")
        assert os.environ["OPENAI_MODEL"] == "big"


def test_a_dotenv_first_loaded_in_a_nested_block_is_hidden_from_the_outer_one(timeline):
    with isolated(timeline):
        with isolated(timeline):
            load_dotenv(stream=io.StringIO("PAY_API_KEY=real"))
        assert os.environ["PAY_API_KEY"] == DUMMY_KEY
    with real_keys():
        assert os.environ["PAY_API_KEY"] == "real"


def test_a_dotenv_that_is_only_read_gives_no_keys_either(timeline):
    def read():
        return dotenv_values(stream=io.StringIO("PAY_API_KEY=real\nREFUND_LIMIT=50"))

    with isolated(timeline):
        assert read() == {"PAY_API_KEY": DUMMY_KEY, "REFUND_LIMIT": "50"}
        with real_keys():
            assert read()["PAY_API_KEY"] == "real"


READS = {
    "readline": lambda: sys.stdin.readline(),
    "read": lambda: sys.stdin.read(),
    "lines": lambda: next(iter(sys.stdin)),
    "bytes": lambda: sys.stdin.buffer.read(1),
    "input": lambda: input(),
    "getpass": lambda: getpass.getpass(),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_reading_stdin_fails_at_once_and_is_recorded(read, timeline):
    before = sys.stdin
    with isolated(timeline), pytest.raises(EOFError):
        read()
    assert [alarm.code for alarm in timeline.records] == ["unscripted"]
    assert sys.stdin is before


def test_the_debugger_still_reads_stdin():
    program = """if True:
        from pytest_loopgrid.isolation import isolated
        from pytest_loopgrid.timeline import Timeline
        with isolated(Timeline()):
            import pdb; pdb.set_trace()
            pass
    """
    child = subprocess.run([sys.executable, "-c", program], input="p 6 * 7\nc\n", capture_output=True, text=True)
    assert "42" in child.stdout
