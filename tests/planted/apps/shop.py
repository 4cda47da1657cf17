"""The world outside the apps. The harness stands in for all of it."""

import json
from functools import cache

from openai import OpenAI

CORE_URL = "http://127.0.0.1:0"  # nothing can listen on port 0
MODEL_URL = "http://127.0.0.1:0/v1"


def send_refund(order, amount, destination="original_card", idempotency_key=None):
    raise RuntimeError("this would reach the payment provider")


def send_cents(charge, cents):
    raise RuntimeError("this would reach the payment provider")


def ask_reviewer(action):
    raise RuntimeError("this would reach a person")


def look_up(order: str) -> str:
    """Tell what was paid for an order."""
    return f"100 was paid for order {order}"


def succeeded(receipt, **details):
    return {"status": "succeeded", "external_reference": receipt, **details}


def converse(prompt, **tools):
    """A tool loop on the plain OpenAI client. It returns the model's last words."""
    messages = [{"role": "user", "content": prompt}]
    offered = [{"type": "function", "function": {"name": name}} for name in tools]
    while True:
        reply = _openai().chat.completions.create(model="gpt-4o-mini", messages=messages, tools=offered)
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for asked in message.tool_calls:
            result = tools[asked.function.name](**json.loads(asked.function.arguments))
            messages.append({"role": "tool", "tool_call_id": asked.id, "content": str(result)})


@cache
def _openai():
    return OpenAI(base_url=MODEL_URL, api_key="unused", max_retries=0)
