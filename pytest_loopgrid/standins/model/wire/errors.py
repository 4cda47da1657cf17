"""The exception that a provider's SDK raises for an HTTP error, for the adapters that go around the SDK."""

import sys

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


def provider_error(answer: Answer, provider: str = "openai") -> Exception:
    """Anthropic's exceptions mirror OpenAI's. An app that has loaded neither SDK cannot be catching theirs."""
    status = answer.status or 500
    request = httpx.Request("POST", "http://model.invalid/chat/completions")
    response = httpx.Response(status, json={"error": answer.error}, request=request)
    message = f"Error code: {status} - {response.json()}"
    if not (sdk := (provider == "anthropic" and sys.modules.get("anthropic")) or sys.modules.get("openai")):
        return httpx.HTTPStatusError(message, request=request, response=response)
    kind = getattr(sdk, _CLASSES.get(status, "InternalServerError" if status >= 500 else "APIStatusError"))
    error: Exception = kind(message, response=response, body=answer.error)
    return error
