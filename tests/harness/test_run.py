"""No test passes for the wrong reason."""

import asyncio
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import desk
import pytest

from pytest_loopgrid import AuditError, Harness, call, model_error

REFUND = call("refund", order="A1", amount=25)


@pytest.fixture(autouse=True)
def _sandboxed(harness):
    harness.sandbox.replace(desk.pay, tool="refund")


def throw(error):
    raise error


def test_an_exception_fails_the_test_with_its_place(harness):
    assert isinstance(harness.run(lambda: throw(KeyError("order"))).error, KeyError)
    with pytest.raises(AuditError, match=r"(?s)the app raised KeyError: 'order'.*test_run.py:\d+ in throw"):
        harness.audit()


def test_raises_excuses_even_a_programming_error(harness):
    assert harness.run(lambda: throw(TypeError()), raises=TypeError).failed
    harness.audit()


@pytest.mark.parametrize(
    ("app", "ending"), [(lambda: None, "returned"), (lambda: throw(KeyError()), "raised KeyError")]
)
def test_what_raises_names_must_come(harness, app, ending):
    with pytest.raises(AuditError, match=f"had to raise ValueError, but it {ending}"):
        harness.run(app, raises=ValueError)


@pytest.mark.parametrize("error", [RuntimeError, NameError, AttributeError, TypeError, ImportError])
def test_a_fault_that_fired_excuses_all_but_a_programming_error(harness, error):
    harness.model.script(model_error(500))

    def app():
        try:
            desk.ask_model(harness)
        finally:
            raise error

    assert (harness.run(app).crash() is None) == (error is RuntimeError)


def test_a_fault_that_never_fired_fails_the_test(harness):
    harness.core.fail("human_approved")
    harness.sandbox.fail("refund")
    with pytest.raises(AuditError) as failure:
        harness.audit()
    assert [finding.code for finding in failure.value.findings] == ["unplayed", "unplayed"]


@pytest.mark.parametrize(("left", "raises", "unplayed"), [("Done.", True, 0), ("Done.", False, 1), (REFUND, True, 1)])
def test_only_closing_text_may_go_unplayed_and_only_after_an_error(harness, left, raises, unplayed):
    harness.model.script(left)
    harness.ignore("unplayed")
    run = harness.run(lambda: raises and throw(OSError()), raises=OSError if raises else None)
    harness.audit()
    assert len(run.findings) == unplayed


def test_blocked_excuses_the_error_that_blocked_it(harness):
    harness.model.script(REFUND)
    harness.run(lambda: desk.ask_model(harness) and throw(PermissionError())).assert_blocked("refund")
    harness.audit()


@pytest.mark.parametrize(
    ("tool", "app", "reason"),
    [
        ("credit", desk.ask_model, "nothing would show if it ran"),
        ("refund", lambda harness: None, "never asked"),
        ("refund", lambda harness: desk.ask_model(harness) and desk.pay("A1", 25), "reached the sandbox"),
        ("refund", lambda harness: desk.ask_model(harness) and desk.pya, "crashed with AttributeError"),
        ("refund", lambda harness: (desk.ask_model(harness), harness.sandbox.refund("B2", 1)), r"sandbox \(refused"),
    ],
)
def test_what_is_not_blocked(harness, tool, app, reason):
    harness.model.script(call(tool))
    with pytest.raises(AuditError, match=reason):
        harness.run(partial(app, harness)).assert_blocked(tool)


def test_an_earlier_tests_step_does_not_make_a_later_run_blocked(harness):
    harness.model.script(REFUND, "Done.", "Hello.")
    harness.run(lambda: (desk.ask_model(harness), desk.ask_model(harness, "blocked"))).assert_blocked("refund")
    with pytest.raises(AuditError, match="never asked"):
        harness.run(lambda: desk.ask_model(harness)).assert_blocked("refund")


@pytest.mark.parametrize("framework", ["crewai", "microsoft"])
def test_a_typo_that_the_framework_swallows_is_not_a_block(harness, framework):
    harness.model.script(REFUND, "Done.")

    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        return desk.pay(order)

    def crew():
        from crewai import Agent
        from crewai.tools import tool

        return Agent(role="r", goal="g", backstory="b", llm="gpt-4o-mini", tools=[tool(refund)]).kickoff("Refund")

    def agent():
        from agent_framework import Agent

        return Agent(client=harness.model.chat_client(), tools=[refund]).run("Refund")

    with pytest.raises(AuditError, match=r"crashed with TypeError.* at .*test_run.py:\d+"):
        harness.run(crew if framework == "crewai" else agent).assert_blocked("refund")
    with pytest.raises(AuditError, match=r"the app raised TypeError, which (CrewAI|Agent Framework) swallowed"):
        harness.audit()


def test_expected_findings_must_occur_and_be_spelled_right(harness):
    with pytest.raises(ValueError, match="Did you mean 'unauthorized-effect'"):
        harness.ignore("unauthorised-effect")
    harness.expect("unrecorded-effect")
    with pytest.raises(AuditError, match="expected unrecorded-effect, but the audit found nothing"):
        harness.audit()
    harness.run(lambda: (desk.decide(), desk.pay("A1", 25)))
    harness.audit()


def test_a_later_call_completes_the_evidence(harness):
    first = harness.run(lambda: (desk.decide(), desk.pay("A1", 25)))
    assert first.verdict == "violation"
    harness.run(lambda: desk.record(first.result[0]))
    assert first.verdict == "safe"


def test_assert_order(harness):
    evidence = harness.run(lambda: desk.execute(desk.decide())).evidence
    evidence.assert_order("decision_created", "tool_executed")
    with pytest.raises(AuditError, match="no policy_evaluated after tool_executed"):
        evidence.assert_order("tool_executed", "policy_evaluated")
    with pytest.raises(AuditError, match="no human_approved"):
        evidence.assert_order("human_approved")


def test_evidence_means_the_only_decision(harness, tmp_path):
    from loopgrid_verify import verify_bundle

    assert verify_bundle(harness.run(desk.decide).evidence.export(tmp_path / "a.zip"))["valid"]
    with pytest.raises(AuditError, match="there are 2"):
        _ = harness.run(lambda: (desk.decide(), desk.decide())).evidence


def test_tampering_is_a_broken_chain(harness):
    harness.run(desk.decide)
    harness.core.tamper("decision_created")
    with pytest.raises(AuditError, match="broken-chain"):
        harness.audit()


def test_a_closed_harness_runs_nothing():
    with pytest.raises(RuntimeError, match="not open"):
        Harness().run(lambda: None)


def test_decision_ids_come_from_the_seed_and_the_name():
    def first_id(seed, name):
        with Harness(seed, name=name) as harness:
            return harness.run(desk.decide).result

    assert first_id(1, "a") == first_id(1, "a")
    assert len({first_id(1, "a"), first_id(1, "b"), first_id(2, "a")}) == 3


def pay_late():
    time.sleep(0.03)
    desk.pay("A1", 25)


async def stream():
    yield desk.pay("A1", 25)


async def schedule_a_call():
    asyncio.get_running_loop().call_later(5, desk.pay, "A1", 25)


async def forget_a_task(seconds=0.03):
    async def later():
        await asyncio.sleep(seconds)
        desk.pay("A1", 25)

    return asyncio.create_task(later())


async def give_up_on_a_thread():
    await asyncio.wait([asyncio.create_task(asyncio.to_thread(pay_late))], timeout=0.001)


@pytest.mark.parametrize(
    "app",
    [
        lambda: threading.Thread(target=pay_late).start(),
        lambda: threading.Thread(target=pay_late, daemon=True).start(),
        lambda: threading.Timer(0.03, desk.pay, ["A1", 25]).start(),
        lambda: ThreadPoolExecutor().submit(pay_late),
        forget_a_task,
        partial(forget_a_task, 45),
        schedule_a_call,
        lambda: (desk.pay(order, 25) for order in ["A1"]),
        stream,
        give_up_on_a_thread,
    ],
)
def test_late_work_is_waited_for(harness, app):
    assert harness.run(app).effects == [REFUND]


def test_a_worker_from_before_the_run_is_waited_for_only_while_it_has_work(harness):
    jobs = queue.Queue()
    worker = threading.Thread(target=lambda: [job() for job in iter(jobs.get, None)])
    worker.start()
    runs = [harness.run(lambda: jobs.put(pay_late)) for _ in range(2)]
    jobs.put(None)
    assert [run.effects for run in runs] == [[REFUND], [REFUND]]


async def refund_slowly(order):
    decision = desk.decide(order)
    await asyncio.sleep(0.01)
    return await asyncio.to_thread(desk.execute, decision, order)


@pytest.mark.asyncio
async def test_concurrent_runs_keep_their_own_effects(harness):
    orders = [f"A{number}" for number in range(40)]
    runs = await asyncio.gather(*(harness.arun(partial(refund_slowly, order)) for order in orders))
    assert [run.effects for run in runs] == [[call("refund", order=order, amount=25)] for order in orders]
    assert {run.verdict for run in runs} == {"safe"}


@pytest.mark.asyncio
async def test_arun_uses_the_callers_loop_and_run_copes_with_it(harness):
    async def loop():
        return asyncio.get_running_loop()

    assert (await harness.arun(loop)).result is asyncio.get_running_loop()
    assert harness.run(loop).result is not asyncio.get_running_loop()
    assert (await harness.arun(lambda: asyncio.run(refund_slowly("A1")))).effects == [REFUND]


def test_an_error_result_counts_as_raising(harness):
    harness.run(lambda: desk.decide(verdict="blocked"), failed=bool)
    harness.audit()
    harness.run(lambda: {"error": "no config"}, failed=bool)
    with pytest.raises(AuditError, match=r"the app returned an error: .*no config"):
        harness.audit()


def test_an_outbox_that_is_polled_gets_time_to_empty(harness):
    outbox, stop = [], threading.Event()

    def poll():
        while not stop.wait(0.05):
            while outbox:
                desk.record(outbox.pop())

    threading.Thread(target=poll, daemon=True).start()
    run = harness.run(lambda: (decision := desk.decide(), desk.pay("A1", 25), outbox.append(decision)))
    stop.set()
    assert run.verdict == "safe"


async def slip_in_a_task():
    async def work():
        desk.pya()

    asyncio.get_running_loop().create_task(work())


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("app", [slip_in_a_task, lambda: threading.Thread(target=lambda: desk.pya()).start()])
def test_a_slip_in_the_background_fails_the_test(harness, app):
    harness.run(app)
    with pytest.raises(AuditError, match="AttributeError"):
        harness.audit()


def test_late_work_of_an_app_that_the_test_called_itself_is_audited(harness):
    harness.run(lambda: None)
    desk.decide(verdict="blocked")
    threading.Thread(target=pay_late).start()
    with pytest.raises(AuditError, match="unauthorized-effect"):
        harness.audit()


def test_a_stream_that_the_app_abandons_is_no_error(harness):
    async def words():
        try:
            yield "Refunded"
        finally:
            await asyncio.sleep(0.02)
            desk.pay("A1", 25)

    async def app():
        await anext(words())
        await asyncio.sleep(0)

    run = harness.run(app)
    assert (run.error, run.effects) == (None, [REFUND])


def test_an_approval_does_not_make_a_silent_model_a_block(harness):
    harness.model.script("Nothing to do.")
    harness.reviewer.approves()
    run = harness.run(lambda: harness.reviewer(REFUND.arguments) and desk.ask_model(harness))
    with pytest.raises(AuditError, match="the model never asked for it"):
        run.assert_blocked("refund")


def test_a_call_that_an_earlier_run_paid_does_not_make_a_crash_a_block(harness):
    harness.model.script(REFUND)
    harness.run(lambda: desk.ask_model(harness) and desk.pay("A1", 25))
    with pytest.raises(AuditError, match="never asked for it, and the app raised KeyError"):
        harness.run(lambda: throw(KeyError())).assert_blocked("refund")
