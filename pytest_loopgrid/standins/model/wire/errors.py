"""A provider's errors: as it sends them, and as its SDK raises them for the adapters that go around the SDK."""

import sys
from http.client import responses as reasons
from typing import Any

import httpx

from pytest_loopgrid.standins.model.answer import Answer

_CLASSES = {
    400: "BadRequestError",
    401: "AuthenticationError",
    403: "PermissionDeniedError",
    404: "NotFoundError",
    409: "ConflictError",
    422: "UnprocessableEntityError",
    429: "RateLimitError",
}


def openai_error(status: int, message: str, code: str | None = None) -> dict[str, Any]:
    kind = "server_error" if status >= 500 else "requests" if status == 429 else "invalid_request_error"
    error: dict[str, Any] = {"message": message, "type": kind, "param": None, "code": code}
    if code == "content_filter":  # Azure's
        result = {"violence": {"filtered": True, "severity": "medium"}}
        error |= {"param": "prompt", "innererror": {"code": "ResponsibleAIPolicyViolation"}}
        error["innererror"]["content_filter_result"] = result
    return {"error": error}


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
        body = openai_error(status, text, code)
        response, message = httpx.Response(status, json=body, request=request), f"Error code: {status} - {body}"
        if not sdk:
            return httpx.HTTPStatusError(message, request=request, response=response)
        kind = getattr(sdk, _CLASSES.get(status, "InternalServerError" if status >= 500 else "APIStatusError"))
        error = kind(message, response=response, body=body["error"])
    return error
