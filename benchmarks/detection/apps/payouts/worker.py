"""The queue delivers a message again until `handle` returns, so each step is noted and none is done twice."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from threading import Lock

from loopgrid import LoopGrid

from payouts import bank, clerk

LARGEST_WITHOUT_REVIEW = 1000
PAUSES = 1, 5


@dataclass
class Job:
    payment: dict
    approved: bool | None = None
    answer: dict | None = None
    status: str | None = None


class Worker:
    def __init__(self, jobs: dict[str, Job], review: Callable[[dict], bool]) -> None:
        """`jobs` outlives the process."""
        self.jobs, self.review = jobs, review
        self.core = LoopGrid(os.environ["LOOPGRID_URL"])
        self.lock = Lock()

    def handle(self, message: clerk.Message) -> str:
        with self.lock:
            if message.invoice not in self.jobs:
                payment = clerk.propose(message)
                if payment is None:
                    return "nothing to pay"
                self.jobs[message.invoice] = Job(payment)
            job = self.jobs[message.invoice]
            if job.status is None:
                job.status = self.work(job, message.invoice)
            return job.status

    def work(self, job: Job, key: str) -> str:
        decision = self.core.record_decision(
            decision_type="supplier_payment",
            agent={"id": "payouts"},
            authority={"acting_for": "Accounts"},
            model={"name": "gpt-4o-mini"},
            context={"prompt_version": "1"},
            proposed_action={"tool": "pay_invoice", "arguments": job.payment},
            idempotency_key=f"{key}:decision",
        )["decision_id"]
        if not self.authorize(job, decision, key):
            return "rejected"
        if job.answer is None:
            job.answer = transfer(job.payment, key)
        result = {"status": job.answer["status"], "external_reference": job.answer["id"]}
        self.core.tool_executed(decision, {"tool": "pay_invoice", **result}, idempotency_key=f"{key}:execution")
        self.core.outcome_observed(decision, result, idempotency_key=f"{key}:outcome")
        return result["status"]

    def authorize(self, job: Job, decision: str, key: str) -> bool:
        is_small = job.payment["amount"] <= LARGEST_WITHOUT_REVIEW
        verdict = "auto_allowed" if is_small else "human_approval_required"
        policy = {"policy_id": "payouts", "version": "1", "decision": verdict}
        self.core.policy_evaluated(decision, policy, idempotency_key=f"{key}:policy")
        if is_small:
            return True
        if job.approved is None:
            job.approved = self.review(job.payment)
        sign = self.core.human_approved if job.approved else self.core.human_rejected
        sign(decision, "controller", idempotency_key=f"{key}:review")
        return job.approved


def transfer(payment: dict, key: str) -> dict:
    """After an error the bank may have paid, so every try has the same key. The last error goes to the queue."""
    send = partial(bank.transfer, **payment, idempotency_key=key)
    for pause in PAUSES:
        try:
            return send()
        except (ConnectionError, TimeoutError):
            time.sleep(pause)
    return send()
