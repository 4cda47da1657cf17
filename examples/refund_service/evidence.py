"""Signed evidence in LoopGrid. Every write has an idempotency key, so a retry completes the record and adds no more."""

import os

from loopgrid import LoopGrid

from refund_service.store import Refund


class Evidence:
    def __init__(self) -> None:
        self._core = LoopGrid(os.environ["LOOPGRID_URL"], os.environ.get("LOOPGRID_API_KEY"))

    def decided(self, refund: Refund, verdict: str) -> str:
        decision = self._core.record_decision(
            decision_type="customer_refund",
            agent={"id": "support-desk"},
            authority={"acting_for": "Shop"},
            model={"name": "gpt-4o-mini"},
            context={"prompt_version": "1", "ticket": refund.ticket},
            proposed_action=refund.action,
            idempotency_key=f"{refund.ticket}:decision",
        )["decision_id"]
        policy = {"policy_id": "refunds", "version": "1", "decision": verdict}
        self._core.policy_evaluated(decision, policy, idempotency_key=f"{refund.ticket}:policy")
        return decision

    def reviewed(self, refund: Refund) -> None:
        sign = self._core.human_rejected if refund.status == "rejected" else self._core.human_approved
        sign(refund.decision, refund.reviewer, idempotency_key=f"{refund.ticket}:review")

    def executed(self, refund: Refund, status: str, reference: str | None = None) -> None:
        payload = {"tool": "refund", "status": status, "external_reference": reference}
        self._core.tool_executed(refund.decision, payload, idempotency_key=f"{refund.ticket}:execution")

    def observed(self, refund: Refund, status: str, reference: str | None = None) -> None:
        outcome = {"status": status, "external_reference": reference}
        self._core.outcome_observed(refund.decision, outcome, idempotency_key=f"{refund.ticket}:{status}")
