"""The layer between the transports and a backend: one request at a time, with faults played and watchers told."""

import json
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from threading import RLock
from typing import NamedTuple

import httpx

from pytest_loopgrid.bridges import courier
from pytest_loopgrid.faults import Injector
from pytest_loopgrid.standins.connection import SWEPT, no_reply
from pytest_loopgrid.standins.core.attempts import attempts
from pytest_loopgrid.standins.core.messages import WORKSPACE, Backend, CoreReply, CoreRequest
from pytest_loopgrid.standins.core.rules.coverage import member
from pytest_loopgrid.timeline.policies import PolicyVerdict
from pytest_loopgrid.timeline.writes import Write


class Handled(NamedTuple):
    result: CoreReply | httpx.TransportError
    """The reply, or the error that the app gets in its place."""
    fault: str | None = None


class CoreGateway:
    def __init__(self, backend: Backend, injector: Injector) -> None:
        self.backend = backend
        self.injector = injector
        self.lock = RLock()  # Re-entrant, so that a watcher may read.
        self.on_write: list[Callable[[Write], object]] = []
        self.on_error: list[Callable[[Exception, bool], object]] = []
        self.on_breaks: list[Callable[[str], object]] = []
        self.on_verdict: list[Callable[[PolicyVerdict], object]] = []

    def handle(self, request: CoreRequest) -> Handled:
        with ExitStack() as stack:
            writes = [] if self.injector.is_idle else attempts(request)
            struck = [stack.enter_context(self.injector.at("write", write.event_type, SWEPT)) for write in writes]
            fault = next((each.kind for each in (*struck, self.injector.outage("write")) if each), None)
            stack.enter_context(self.lock)
            reply = self._reply(request, fault)
            result = no_reply(fault) if fault == "lost_reply" else reply
            if self.on_write:
                self.tell_writes(_writes(request, reply, result, fault))
            if isinstance(reply, CoreReply):
                self._tell_breaks(reply)
                self._tell_verdict(request, reply)
            return Handled(result, fault)

    def _reply(self, request: CoreRequest, fault: str | None) -> CoreReply | httpx.TransportError:
        if fault == "timeout":
            return no_reply(fault)
        if fault in ("refused", "outage"):
            return CoreReply(503, {"detail": f"Service unavailable: the test injected the fault {fault!r}."})
        try:
            return self.backend.handle(request)
        except httpx.TransportError as error:  # A real Core can fail without being told to.
            return error

    def tell_writes(self, writes: Iterable[Write]) -> None:
        with self.lock:
            for write in writes:
                for watcher in self.on_write:
                    watcher(write)

    def tell_error(self, error: Exception, *, injected: bool) -> None:
        for watcher in self.on_error:
            watcher(error, injected)

    def _tell_verdict(self, request: CoreRequest, reply: CoreReply) -> None:
        if reply.status == 200 and request.template == WORKSPACE + "/policies/evaluate":
            asked = json.loads(request.body)
            for watcher in self.on_verdict:
                watcher(PolicyVerdict(asked["policy_id"], asked["proposed_action"], member(reply.body, "decision")))

    def _tell_breaks(self, reply: CoreReply) -> None:
        for message in reply.breaks:
            for watcher in self.on_breaks:
                watcher(message)
            if reply.status == 200 and not self.on_breaks:  # Nothing else would show it.
                warnings.warn(f"breaks-core: {message}", RuntimeWarning, stacklevel=2)

    @contextmanager
    def branch(self, name: str) -> Iterator[None]:
        with self.lock:
            trunk = self.backend
            self.backend = self.backend.branch()
            self.backend.salt(name)
        try:
            with courier.set_apart():
                yield
        finally:
            with self.lock:
                self.backend = trunk


def _writes(request: CoreRequest, reply: object, result: object, fault: str | None) -> Iterable[Write]:
    """What became of each write, given what the backend replied and what the app got."""
    status = result.status if isinstance(result, CoreReply) else None
    if isinstance(reply, CoreReply) and reply.status == 200:
        return (replace(write, status=status, fault=fault) for write in reply.writes) if fault else reply.writes
    code = member(member(reply.body, "detail"), "code") if isinstance(reply, CoreReply) else None
    return (replace(write, status=status, code=code, fault=fault) for write in attempts(request))
