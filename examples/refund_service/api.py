"""The HTTP API. Put your own authentication in front of /tickets and /approvals."""

import os
from typing import Annotated

import stripe
from fastapi import FastAPI, Header, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, StrictBool

from refund_service.desk import Desk
from refund_service.store import Refund


class Ticket(BaseModel):
    id: str
    order: str
    message: str


class Approval(BaseModel):
    ticket: str
    approved: StrictBool
    reviewer: str


def create_app(desk: Desk) -> FastAPI:
    app, secret = FastAPI(), os.environ["STRIPE_WEBHOOK_SECRET"]

    @app.post("/tickets")
    async def tickets(ticket: Ticket) -> dict[str, object]:
        if not desk.store.has_order(ticket.order):
            raise HTTPException(404, "no such order")
        await desk.read(ticket.id, ticket.order, ticket.message)
        return _shown(await run_in_threadpool(desk.advance, ticket.id))

    @app.post("/approvals")
    def approvals(approval: Approval) -> dict[str, object]:
        if not desk.store.refund(approval.ticket):
            raise HTTPException(404, "no such refund")
        desk.review(approval.ticket, approval.approved, approval.reviewer)
        return _shown(desk.advance(approval.ticket))

    @app.post("/webhooks")
    async def webhooks(request: Request, stripe_signature: Annotated[str, Header()]) -> None:
        try:
            event = stripe.Webhook.construct_event(await request.body(), stripe_signature, secret)
        except (ValueError, stripe.SignatureVerificationError):
            raise HTTPException(400, "not signed by Stripe") from None
        if event.type.startswith("refund."):
            await run_in_threadpool(desk.settle, event.data.object.id)

    return app


def _shown(refund: Refund | None) -> dict[str, object]:
    return {"status": refund.status, "refund": refund.action} if refund else {"status": "no refund"}
