"""The in-memory backend: it takes a request through the real Core's checks, in the real Core's order."""

from copy import copy
from datetime import timedelta

from pytest_loopgrid.standins.core import views
from pytest_loopgrid.standins.core.appender import Appender
from pytest_loopgrid.standins.core.errors import Refusal
from pytest_loopgrid.standins.core.limits import RateLimiter, too_large
from pytest_loopgrid.standins.core.messages import DECISION, WORKSPACES, CoreReply, CoreRequest
from pytest_loopgrid.standins.core.routes import Endpoint, RouteCall, find_route, no_route
from pytest_loopgrid.standins.core.routes.keys import authorize
from pytest_loopgrid.standins.core.routes.validation import validate
from pytest_loopgrid.standins.core.settings import CoreSettings
from pytest_loopgrid.standins.core.store import Store


class Memory:
    def __init__(self, seed: int, settings: CoreSettings) -> None:
        self.store = Store(seed)
        self._settings = settings
        self._limiter = RateLimiter(settings)

    @property
    def key_id(self) -> str:
        return self.store.signer.key_id

    @property
    def checks_credentials(self) -> bool:
        return self._settings.require_user_auth or bool(self.store.keys)

    def handle(self, request: CoreRequest) -> CoreReply:
        if limited := too_large(request) or self._limiter.too_fast(request):
            return limited
        route = find_route(request)
        if not route:
            return no_route(request)
        recorder = Appender(self.store, self._settings)
        try:
            answer = self._answer(route, RouteCall(request, self.store, self._settings, recorder))
        except Refusal as refusal:
            return refusal.reply()
        return (
            answer if isinstance(answer, CoreReply) else CoreReply(200, answer, {}, recorder.writes(), recorder.breaks)
        )

    def _answer(self, route: Endpoint, call: RouteCall) -> object:
        request = call.request
        fields = validate(request, route.schema) if route.schema else None
        if request.template.startswith(DECISION):
            if request.id not in self.store.decisions:
                raise Refusal(404, f"There is no decision {request.id!r}.")
            call.workspace_id = call.decision.workspace_id
        else:
            call.workspace_id = request.id or getattr(fields, "workspace_id", "") or "default"
        if route.scope and not request.trusted:
            authorize(call, route.scope, None if request.template == WORKSPACES else call.workspace_id)
        return route.handler(call, fields)

    def branch(self) -> "Memory":
        twin = copy(self)
        twin.store, twin._limiter = self.store.copy(), self._limiter.copy()
        return twin

    def salt(self, text: str) -> None:
        self.store.salt += ascii(text)

    def advance(self, time: timedelta) -> None:
        self.store.clock.now += time
        self._limiter.skipped_seconds += time.total_seconds()

    def chain_failures(self) -> list[str]:
        sentences = []
        for name, workspace in self.store.workspaces.items():
            if workspace.chain.failures():
                sentences += views.failure_sentences(views.verification(self.store, name))
            sentences += [
                f"workspace {name!r} no longer holds event number {each.head.seq} as {each.checkpoint_id} signed it"
                for each in workspace.checkpoints
                if not workspace.chain.holds(each.head)
            ]
        return sentences

    def close(self) -> None:
        """There is nothing to release."""
