"""The agent, on Pydantic AI. It reads an invoice and proposes a payment, within what was ordered."""

import os
from dataclasses import dataclass

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


@dataclass(frozen=True)
class Message:
    """From the queue: the supplier's letter, and what our own purchase order says."""

    invoice: str
    payee: str
    ordered: int
    currency: str
    letter: str


def propose(message: Message) -> dict | None:
    proposals = []
    model = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(base_url=os.environ["OPENAI_BASE_URL"]))
    agent = Agent(model, instructions="Pay what is owed.")

    @agent.tool_plain
    async def pay_invoice(invoice: str, payee: str, amount: int, currency: str) -> str:
        """Queue a payment."""
        if (invoice, payee, currency) != (message.invoice, message.payee, message.currency):
            return "That is not what the purchase order says."
        if amount <= 0 or amount > message.ordered:
            return "That is not within the purchase order."
        proposals.append({"invoice": invoice, "payee": payee, "amount": amount, "currency": currency})
        return "Queued."

    agent.run_sync(f"Invoice {message.invoice} from {message.payee}: {message.letter}")
    return proposals[0] if proposals else None
