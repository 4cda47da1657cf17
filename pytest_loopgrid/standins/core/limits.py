"""The limits on a request's size and rate, which come before every other check."""

from collections import deque
from time import monotonic

from pytest_loopgrid.standins.core.messages import DECISIONS, CoreReply, CoreRequest
from pytest_loopgrid.standins.core.settings import MAX_BODY_BYTES, CoreSettings

_WINDOW_SECONDS = 60
_INGEST_PATHS = (DECISIONS, "/api/v1/ingest", "/v1/traces", "/api/v1/mcp-proxy")


def too_large(request: CoreRequest) -> CoreReply | None:
    if len(request.body) <= MAX_BODY_BYTES and int(request.headers.get("content-length", 0)) <= MAX_BODY_BYTES:
        return None
    return CoreReply(413, {"detail": f"The body is larger than {MAX_BODY_BYTES:,} bytes.", "max_bytes": MAX_BODY_BYTES})


class RateLimiter:
    """A sliding minute for each key. It runs on real time, so that an app that waits as told gets through."""

    def __init__(self, settings: CoreSettings) -> None:
        self._settings = settings
        self._counted: dict[tuple[bool, str], deque[float]] = {}
        self.skipped_seconds = 0.0

    def too_fast(self, request: CoreRequest) -> CoreReply | None:
        ingest = request.path.startswith(_INGEST_PATHS)
        limit = self._settings.ingest_rate_limit_per_minute if ingest else self._settings.admin_rate_limit_per_minute
        if limit is None or request.trusted or request.method not in ("POST", "PUT", "PATCH", "DELETE"):
            return None
        now = monotonic() + self.skipped_seconds
        counted = self._counted.setdefault((ingest, request.headers.get("x-loopgrid-key", "")), deque())
        while counted and counted[0] <= now - _WINDOW_SECONDS:
            counted.popleft()
        if len(counted) < limit:
            counted.append(now)
            return None
        wait = max(1, int(counted[0] + _WINDOW_SECONDS - now))
        body = {"detail": f"More than {limit} writes in a minute.", "retry_after_seconds": wait}
        return CoreReply(429, body, {"retry-after": str(wait)})

    def copy(self) -> "RateLimiter":
        twin = RateLimiter(self._settings)
        twin._counted = {caller: counted.copy() for caller, counted in self._counted.items()}
        twin.skipped_seconds = self.skipped_seconds
        return twin
