"""What each record says in a run's story."""

from dataclasses import replace

from pytest_loopgrid.timeline import Alarm, Effect, ModelTurn, Observed, Record, Redelivered, Reply, Review, RunEnded
from pytest_loopgrid.timeline.calls import Call
from pytest_loopgrid.timeline.policies import PolicyVerdict
from pytest_loopgrid.timeline.quoting import brief, show
from pytest_loopgrid.timeline.reversals import Reversal

_VALUE_WIDTH, _SAYING_WIDTH = 40, 120
_FAILURES = {
    "timeout": "model times out",
    "outage": "model cannot be reached",
    "content_filter": "model's answer is stopped by the content filter",
    "length": "model's answer is cut at the token limit",
    "stream_cut": "model's stream ends early",
}
_REDELIVERIES = {
    "success": "app returns, and the same request arrives again",
    "failure": "app returns an error, and the caller retries",
    "crash": "process CRASHES, and the caller retries",
    "still running": "the same request arrives again meanwhile",
}


def happened(record: Record) -> str | None:
    match record:
        case ModelTurn(reply=reply):
            return _replied(reply)
        case Review(answer=answer):
            return {True: "reviewer approves", False: "reviewer rejects", None: "reviewer gives no answer"}[answer]
        case Effect(status="paid"):
            return f"PAID {_called(record)}" + (", then the tool raises" if record.raised else "")
        case Effect():
            return f"{_called(record)} {record.status}, nothing paid"
        case Observed():
            return f"app calls {_called(record)}" + (", which fails" if record.status == "failed" else "")
        case PolicyVerdict():
            return f"policy {brief(record.policy_id)} answers {brief(record.verdict)}"
        case Reversal():
            return f"payment {record.receipt} fails afterwards, and its money is back"
        case Redelivered(delay=delay) if delay:
            return f"{happened(replace(record, delay=0))}, {delay // 60} minutes later"
        case Redelivered(error=error) if error:
            return f"app raises {type(error).__name__}, and the caller retries"
        case Redelivered():
            return _REDELIVERIES[record.after]
        case Alarm():
            return f"{record.code}: {record.message}"
        case RunEnded(error=error) if error:
            return f"app raises {type(error).__name__}"
        case RunEnded():
            return "app returns an error" if record.failed else "app returns"
    return None


def _replied(reply: Reply) -> str:
    if reply.failure:
        return _FAILURES[reply.failure]
    if reply.status:
        return f"model fails with HTTP {reply.status}"
    if reply.calls:
        return f"model asks {', '.join(map(_called, reply.calls))}"
    return f"model says '{brief(reply.text, _SAYING_WIDTH)}'"


def _called(call: Call) -> str:
    if call.raw is not None:
        return f"{brief(call.tool)}(<{show(call.raw)}>)"
    values = (brief(each, _VALUE_WIDTH) if isinstance(each, str) else show(each) for each in call.arguments.values())
    return f"{brief(call.tool)}({', '.join(values)})"
