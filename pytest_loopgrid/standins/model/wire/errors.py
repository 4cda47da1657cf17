"""What a scripted error says, and the exception for it where an adapter goes around the provider's SDK."""

import sys
from http.client import responses as reasons
from typing import Any

import httpx

from pytest_loopgrid.standins.model.answer import Answer
from pytest_loopgrid.standins.model.wire import chat_completions

_CLASSES = {
    400: "BadRequestError",
    401: "AuthenticationError",
    403: "PermissionDeniedError",
    404: "NotFoundError",
    409: "ConflictError",
    422: "UnprocessableEntityError",
    429: "RateLimitError",
}


def described(answer: Answer) -> tuple[int, str, str | None]:
    """The status, message and code of a scripted error."""
    if answer.failure == "content_filter":
        return 400, "The response was blocked by the content filtering policy (injected)", "content_filter"
    if answer.status == 429:
        return 429, "Rate limit reached for requests. Please try again in 1s (injected)", "rate_limit_exceeded"
    status = answer.status or 500
    return status, f"{reasons.get(status, 'Error')} (injected by model_error)", None


def provider_error(answer: Answer, provider: str = "openai") -> Exception:
    """Anthropic's exceptions mirror OpenAI's. An app that has loaded neither SDK cannot be catching theirs."""
    sdk: Any = (provider == "anthropic" and sys.modules.get("anthropic")) or sys.modules.get("openai")
    request = httpx.Request("POST", "http://model.invalid/chat/completions")
    error: Exception
    if answer.failure == "timeout":
        error = sdk.APITimeoutError(request) if sdk else httpx.ReadTimeout("timed out", request=request)
    elif answer.failure == "outage":
        error = sdk.APIConnectionError(request=request) if sdk else httpx.ConnectError("no reply", request=request)
    else:
        status, text, code = described(answer)
        body = chat_completions.error(status, text, code)
        response, message = httpx.Response(status, json=body, request=request), f"Error code: {status} - {body}"
        if not sdk:
            return httpx.HTTPStatusError(message, request=request, response=response)
        kind = getattr(sdk, _CLASSES.get(status, "InternalServerError" if status >= 500 else "APIStatusError"))
        error = kind(message, response=response, body=body["error"])
    return error
