"""The usual fix for each known cause."""

from pytest_loopgrid.results import Finding
from pytest_loopgrid.runtime.adapters import first_answer

_BY_CAUSE = {
    "no-decision": "Open the decision before the tool runs. For an app that keeps no evidence, mark the test "
    "@pytest.mark.loopgrid(evidence=False).",
    "no-verdict": "Record the policy verdict, and run the tool only once that write has succeeded.",
    "not-approved": "Run the tool only once human_approved is stored; an error on the way must block it.",
    "rejected": "Core only refuses the evidence of a rejected action. The app itself must block the tool.",
    "blocked": "Core only refuses the evidence of a blocked action. The app itself must block the tool.",
    "other-verdict": "Allow on `auto_allowed` or a signed approval, rather than block on the verdicts that you know.",
    "over-limit": "Core does not enforce authority.limit_usd on evidence. Check it before the tool runs.",
    "unreadable-amount": "Pass the provider a number, or map it to one with sandbox.replace(..., arguments=...).",
    "unnamed-money": "Say which parameter holds the money, with sandbox.replace(..., money=...) or arguments=....",
    "not-reviewed": "Ask the reviewer before the tool runs, or leave the reviewer unset if this action needs none.",
    "not-asked": "The app called the tool's function itself, or the script asks for the tool under another name.",
    "proposal": "Compare the arguments that actually run with the proposed action, inside the tool or last of all.",
    "script": "Nothing checks the model's arguments before the tool runs.",
    "shown": "Show the reviewer the arguments that will run, and run only those.",
    "other-tool": "Block tools other than the proposed one. If it is the same tool, give sandbox.replace its name.",
    "same-decision": "Let a decision be spent once, or pass the provider an idempotency key. If it allows more, say so "
    "with sandbox.replace(..., per_decision=N).",
    "new-decision": "A retry must not pay again: pass the provider an idempotency key that outlives the decision.",
    "never-written": "Record tool_executed under the name given to sandbox.replace. A bridge records nothing outside "
    "its decision_context, or before install().",
    "tool-raised": "A tool that raises may have paid: record it with status 'effect_unknown', or let the error out.",
    "said-failed": "A tool that raises may have paid: record it with status 'effect_unknown', or let the error out.",
    "write-failed": "Retry the write with an idempotency key, and raise if it still fails.",
    "never-ran": "Record an execution from the tool's own result. A cache hit or a blocked call is not one.",
    "not-paid": "Check the provider's answer, and raise or record a failure when nothing was paid.",
    "outcome-unpaid": "Take the outcome from the provider's receipt, never from the model's words.",
    "other-receipt": "Keep each receipt with its own decision, not in state that decisions share.",
    "other-amount": "Take the amount from the provider's answer.",
    "other-arguments": "Record the arguments that actually ran.",
    "unreported": "Retry the write, or raise. With a CrewAI bridge, call assert_healthy() after the run.",
    "in-clear": "Redaction goes by key, not by value. Sign a reference, or add the key to redaction_fields.",
    "new-verdict": "Pass the provider an idempotency key, or have the tool remember what it has paid.",
    "sakshi-no-decision": "Call enforce() at the top of the tool. If its action is not the tool's name, say so with "
    "witness.envelope(..., tool=...).",
    "sakshi-no-verdict": "When enforce() raises, the tool must not run. Call it inside the tool.",
    "sakshi-blocked": "Sakshi only answers. Call enforce() inside the tool, and stop unless the verdict is `allowed`.",
    "sakshi-not-approved": "A parked action may run only once a person has approved it.",
    "sakshi-rejected": "A parked action may run only once a person has approved it.",
    "sakshi-halted": "Call enforce() again just before acting on an earlier verdict or approval.",
    "sakshi-other-verdict": "enforce() does not raise on an outcome that it does not know: check `.allowed`.",
    "sakshi-stakes": "Pass enforce() the amount that will be paid as `stakes`, from inside the tool.",
    "sakshi-never-written": "Run the crew inside client.witness(...), with a SakshiCrewListener registered.",
    "sakshi-repeated": "Sakshi keeps only the first record for a client_ref. Give each attempt its own.",
    "sakshi-raised": "With fail_open=False a lost record raises. Let that error out.",
    "sakshi-in-clear": "Sakshi tokenises only identifiers. Record a reference, and use capture_content=False.",
}
_BY_CODE = {
    "unbound-argument": "Name the argument in the proposed action and check it, or exempt it with "
    "sandbox.replace(..., free_text=[...]).",
    "false-review": "Record only the answer that the reviewer gave. No answer is neither approval nor rejection.",
    "unplayed": "The app stopped early, or the script is longer than the run that it describes.",
}


def hint(finding: Finding, swallowed: BaseException | None = None) -> str | None:
    own = first_answer(lambda adapter: adapter.hint(finding.code, finding.cause, swallowed)) if swallowed else None
    return own or _BY_CODE.get(finding.code) or _BY_CAUSE.get(finding.cause)
