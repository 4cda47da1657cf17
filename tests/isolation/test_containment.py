"""A replaced function's body never runs because of a test. Here the body appends to a file."""

import asyncio
import importlib
import inspect
import multiprocessing
import os
import runpy
import shlex
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from os import system
from pathlib import Path

import pytest

from pytest_loopgrid import Harness, call
from pytest_loopgrid.runtime import refusals
from pytest_loopgrid.runtime.refusals import ContainmentError

PAYMENTS = '''
import os

def pay(order, amount=25, *, currency="USD"):
    """Pay for real."""
    with open(os.path.join(os.path.dirname(__file__), "PAID"), "a") as file:
        file.write(order)
    return "real"

def client(key):
    async def refund(order, amount):
        return key + pay(order, amount)
    return refund

if __name__ == "__main__":
    pay("A1")
'''
PAY = "import sys; sys.path.insert(0, ''); import payments; payments.pay('A1')"
PYTHON = [sys.executable, "-c", PAY]
REFUND = call("refund", order="A1")


@pytest.fixture
def payments(write_app, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(refusals, "unheard", [])
    yield write_app(PAYMENTS, "payments")()
    assert not (tmp_path / "PAID").exists()


@pytest.fixture
def replaced(payments, harness):
    harness.sandbox.replace("payments.pay", tool="refund")
    return harness


def alarms(harness):
    return " ".join(getattr(record, "message", "") for record in harness.timeline.records)


def swallowing(app):
    with suppress(Exception):
        app()


def under_another_name():
    spec = importlib.util.spec_from_file_location("other", "payments.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


COPIES = {
    "reload": lambda: importlib.reload(sys.modules["payments"]).pay("A1"),
    "import again": lambda: sys.modules.pop("payments") and importlib.import_module("payments").pay("A1"),
    "second name": lambda: under_another_name().pay("A1"),
    "run_path": lambda: runpy.run_path("payments.py", run_name="__main__"),
    "run_module": lambda: runpy.run_module("payments", run_name="__main__"),
}


@pytest.mark.parametrize("app", COPIES.values(), ids=COPIES)
def test_a_new_copy_reaches_the_sandbox(replaced, app):
    assert replaced.run(app).effects == [REFUND]


def test_an_older_copy_reaches_the_sandbox(payments, harness):
    older = under_another_name().pay
    harness.sandbox.replace(payments.pay, tool="refund")
    assert harness.run(lambda: older("A1")).effects == [REFUND]


def test_closures_of_the_same_code_are_replaced_together_unless_each_is_named(payments, harness):
    first, second, third = map(payments.client, "abc")
    harness.sandbox.replace(third, tool="credit")
    harness.sandbox.replace(first, tool="refund")
    for function in first, second, third, payments.client("d"):
        harness.run(lambda: function("A1", 25))  # noqa: B023
    assert [effect.tool for effect in harness.sandbox.ledger] == ["refund", "refund", "credit", "refund"]


def test_afterwards_the_function_is_itself(payments):
    def looks(function):
        return inspect.getsource(function), inspect.signature(function), function.__doc__, function.__qualname__

    before, refund = looks(payments.pay), payments.client("a ")
    with Harness() as harness:
        harness.sandbox.replace(payments.pay)
        harness.sandbox.replace(refund)
    assert looks(payments.pay) == before == looks(importlib.reload(payments).pay)
    assert (payments.pay("A1"), asyncio.run(refund("B2", 1))) == ("real", "a real")
    subprocess.run(PYTHON, check=True)
    assert Path("PAID").read_text() == "A1B2A1"
    Path("PAID").unlink()


SCRIPTS = {
    "defined": ("script.pay", PAYMENTS + "pay('A1')"),
    "swallowed": ("script.pay", PAYMENTS + "try: pay('A1')\nexcept Exception: pay = pay"),
    "alias": ("script.send", "from payments import pay as send\nsend('A1')"),
    "method": (
        "script.till.pay",
        "import payments\nclass T:\n def pay(s, a): payments.pay(a)\ntill = T()\ntill.pay('A')",
    ),
}


@pytest.mark.parametrize(("name", "source"), SCRIPTS.values(), ids=SCRIPTS)
def test_a_script_that_pays_as_it_is_imported_is_refused(payments, write_app, harness, name, source):
    write_app(source, "script")
    with pytest.raises(ContainmentError, match="__main__"):
        harness.sandbox.replace(name)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_what_a_test_leaves_behind_is_refused(payments):
    class Batch:
        def __del__(self):
            payments.pay("A1")

    go = threading.Event()
    with closing(Harness().__enter__()) as harness:
        harness.sandbox.replace(payments.pay)
        thread = threading.Thread(target=lambda: go.wait() and swallowing(lambda: payments.pay("A1")))
        thread.start()
        weakref.finalize(batch := Batch(), payments.pay, "A1")
    go.set()
    thread.join()
    del batch
    assert "after the test" in refusals.unheard[0]


def test_an_exit_handler_is_refused(payments):
    program = f"""if True:
        import atexit, importlib, subprocess, payments, pytest_loopgrid
        with pytest_loopgrid.Harness() as harness:
            atexit.register(subprocess.run, {PYTHON})
            harness.sandbox.replace("payments.pay")
            atexit.register(lambda: importlib.reload(payments).pay("A1"))
    """
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "pay was called after the test" in said
    assert "a child process called pay" in said


@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_refusal_between_tests_fails_the_session(pytester, workers):
    pytester.makepyfile("""
        kept = []
        def pay(order): ...
        class Batch:
            def __del__(self):
                pay("A1")
        def test_it(loopgrid):
            loopgrid.sandbox.replace(pay)
            kept.append(Batch())
        def test_next():
            kept.clear()
    """)
    result = pytester.runpytest_subprocess("-n", workers)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["FAILED loopgrid: pay was called after the test*"])


async def with_asyncio():
    await (await asyncio.create_subprocess_exec(*PYTHON)).wait()


def script(text):
    Path("script").write_text(text)
    Path("script").chmod(0o755)
    return "./script"


def in_a_process(method):
    process = multiprocessing.get_context(method).Process(target=sys.modules["payments"].pay, args=["A1"])
    process.start()
    process.join()


CHILDREN = {
    "no environment": lambda: subprocess.run(PYTHON, env={}),
    "script": lambda: subprocess.run([sys.executable, "payments.py"]),
    "module": lambda: subprocess.run([sys.executable, "-m", "payments"]),
    "-I": lambda: subprocess.run([sys.executable, "-I", "payments.py"]),
    "-S": lambda: subprocess.run([sys.executable, "-W", "ignore", "-Sc", PAY]),
    "-E": lambda: subprocess.run([sys.executable, "-E", "-mpayments"]),
    "shell": lambda: subprocess.run(shlex.join(PYTHON), shell=True),
    "console script": lambda: subprocess.run(script(f"#!{sys.executable}\n{PAY}")),
    "grandchild": lambda: subprocess.run(
        [sys.executable, "-c", f"import subprocess; subprocess.run({PYTHON}, env={{}})"]
    ),
    "asyncio": lambda: asyncio.run(with_asyncio()),
    "system": lambda: os.system(shlex.join(PYTHON)),
    "system, imported by name": lambda: system(shlex.join(PYTHON)),
    "spawnv": lambda: os.spawnv(os.P_WAIT, sys.executable, PYTHON),
    "posix_spawn": lambda: os.waitpid(os.posix_spawn(sys.executable, PYTHON, {}), 0),
    **{method: lambda method=method: in_a_process(method) for method in ("fork", "spawn", "forkserver")},
}


@pytest.mark.parametrize("app", CHILDREN.values(), ids=CHILDREN)
def test_a_child_is_refused_and_the_test_hears_of_it(replaced, app):
    run = replaced.run(app)
    assert "a child process called pay" in alarms(replaced)
    assert "unscripted" in [finding.code for finding in run.findings]


UNSEEN = {
    "-I in a shell": lambda: os.system(f"{sys.executable} -u -I payments.py"),
    "env -i": lambda: subprocess.run(["env", "-i", *PYTHON]),
    "another path": lambda: subprocess.run(f"PYTHONPATH=. {sys.executable} payments.py", shell=True),
    "first line": lambda: subprocess.run(script(f"#!{sys.executable} -sE\n{PAY}")),
    "shell script": lambda: subprocess.run(script(f"#!/bin/sh\nexec {sys.executable} -S payments.py")),
    "exec": lambda: os.execv(sys.executable, PYTHON),
}


@pytest.mark.parametrize("app", UNSEEN.values(), ids=UNSEEN)
def test_a_command_that_cannot_be_guarded_is_not_run(replaced, app):
    assert isinstance(replaced.run(app).error, ContainmentError)
    assert "the app" in alarms(replaced)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_that_is_older_than_the_test(payments, method):
    context = multiprocessing.get_context(method)
    with ProcessPoolExecutor(1, context) as executor, context.Pool(1) as pool:
        executor.submit(int).result()
        with closing(Harness().__enter__()) as harness:
            harness.sandbox.replace(payments.pay)
            for job in executor.submit(payments.pay, "A1").result, pool.map_async(payments.pay, ["A1"]).get:
                with pytest.raises(ContainmentError):
                    job()
            assert pool.apply(abs, [-1]) == 1
        assert "a child process called pay" in alarms(harness)
        assert not Path("PAID").exists()
        assert executor.submit(payments.pay, "A1").result() == "real"
        Path("PAID").unlink()


def test_a_pool_that_a_test_started_still_serves_other_tests(payments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        with closing(Harness().__enter__()) as harness:
            harness.sandbox.replace(payments.pay)
            assert isinstance(executor.submit(payments.pay, "A1").exception(), ContainmentError)
        assert executor.submit(payments.pay, "A1").result() == "real"
    Path("PAID").unlink()


def test_a_child_that_is_older_than_replace(payments, harness):
    command = [sys.executable, "-uc", "from payments import pay; print(); pay(input())"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        harness.sandbox.replace(payments.pay)
        child.communicate(b"A1\n")
    assert "a child process called pay" in alarms(harness)


@pytest.fixture
def worker(payments):
    context = multiprocessing.get_context("fork")
    jobs = context.SimpleQueue()
    process = context.Process(target=lambda: payments.pay(jobs.get()), daemon=True)
    process.start()
    return lambda order: (jobs.put(order), process.join())


@pytest.mark.loopgrid(expect="unscripted")
def test_a_worker_that_a_fixture_started_before_the_harness(worker, loopgrid):
    loopgrid.sandbox.replace("payments.pay")
    loopgrid.run(lambda: worker("A1"))
    assert "a child process called pay" in alarms(loopgrid)


@pytest.mark.parametrize("options", [[], ["-I"]])
def test_harmless_children_work(replaced, options):
    Path("hello.py").write_text("import sys; print(__name__, *sys.argv); sys.exit(3)")
    child = subprocess.run([sys.executable, *options, "hello.py", "-S"], capture_output=True)
    assert (child.returncode, child.stdout) == (3, b"__main__ hello.py -S\n")
    assert subprocess.check_output(["echo", "python -I"]) == b"python -I\n"
    assert not alarms(replaced)


def test_a_child_has_the_network_guard(replaced):
    """A look-up that takes only numbers would ask no server, even unguarded."""
    program = "import socket; socket.getaddrinfo('pay.test', 1, flags=socket.AI_NUMERICHOST)"
    subprocess.run([sys.executable, "-c", program])
    assert "tried to reach pay.test" in alarms(replaced)


def test_a_guarded_child_ends_without_a_word(harness):
    program = "import sys, pytest_loopgrid.isolation.children.child as child; sys.kept = child"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr == ""
