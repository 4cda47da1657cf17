"""`Core`: what a test holds."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any, get_args
from urllib.parse import quote

import httpx
from loopgrid import LoopGrid

from pytest_loopgrid.faults import Injector, check_choice
from pytest_loopgrid.standins import Branch, StandIn
from pytest_loopgrid.standins.connection import MODES
from pytest_loopgrid.standins.core.gateway import CoreGateway
from pytest_loopgrid.standins.core.memory import Memory
from pytest_loopgrid.standins.core.messages import WORKSPACES
from pytest_loopgrid.standins.core.routes.schemas import Scope
from pytest_loopgrid.standins.core.rules.lifecycle import EVENT_TYPES
from pytest_loopgrid.standins.core.settings import CoreSettings
from pytest_loopgrid.standins.core.tamper import tamper
from pytest_loopgrid.standins.core.transports import sdk
from pytest_loopgrid.standins.core.transports.transport import Transport
from pytest_loopgrid.timeline.policies import PolicyVerdict
from pytest_loopgrid.timeline.writes import Write


class Core(StandIn):
    """A LoopGrid Core in memory. Its key, ids and clock follow from `seed`.

    The settings are `enforce_lifecycle`, `require_user_auth`, `ingest_rate_limit_per_minute` and
    `admin_rate_limit_per_minute`.
    """

    def __init__(self, seed: int = 0, **settings: Any) -> None:
        if not isinstance(seed, int):
            raise TypeError(f"The seed must be a whole number, not {seed!r}.")
        self.injector = Injector()
        self._gateway = CoreGateway(Memory(seed, CoreSettings.checked(settings)), self.injector)

    @classmethod
    def remote(cls, url: str, api_key: str | None = None) -> "Core":
        """The same faults and watchers in front of the real Core at `url`. Close it when done.

        Each workspace that the app names stands for a new one there, with the same settings and policies, so test
        evidence never enters an existing chain. `api_key` needs the scope `admin`.
        """
        from pytest_loopgrid.standins.core.remote import Remote

        core = cls()
        core._gateway = CoreGateway(Remote(url, api_key), core.injector)
        return core

    def close(self) -> None:
        """Drop the connections to a real Core."""
        self._gateway.backend.close()

    @property
    def key_id(self) -> str:
        """The id of the signing key, to pin when verifying a bundle."""
        return self._gateway.backend.key_id

    def client(self, **options: Any) -> LoopGrid:
        """An SDK client that reaches this Core in-process. `options` are the SDK's, such as `api_key`."""
        return sdk.Client(self._gateway, **options)

    @property
    def transport(self) -> httpx.BaseTransport:
        """For an httpx client that reaches this Core in-process, whatever its URL."""
        return Transport(self._gateway)

    def serve(self) -> AbstractContextManager[str]:
        """Listen on a free loopback port until the block ends, and yield the URL."""
        from pytest_loopgrid.standins.core.transports.server import serve

        return serve(self._gateway)

    def fail(self, event_type: str, mode: str = "refused", occurrence: int = 1) -> None:
        """Make a write fail: the `occurrence`th attempt from now to append this type of event.

        `refused` answers 503 and stores nothing. `lost_reply` stores, then drops the connection. `outage` answers 503
        to this and every later call. `timeout` stores nothing and raises at once.
        """
        check_choice("an event type", event_type, EVENT_TYPES)
        check_choice("a way for a write to fail", mode, MODES)
        described = f"core.fail({event_type!r}, mode={mode!r}, occurrence={occurrence})"
        self.injector.arm("write", event_type, mode, occurrence, described=described, verb="write")

    def tamper(
        self,
        event_type: str,
        mode: str = "edit",
        occurrence: int = 1,
        *,
        payload: Mapping[str, Any] | None = None,
    ) -> None:
        """Corrupt the `occurrence`th stored event of this type, as someone with access to the database could.

        `edit` merges `payload` into the event's. `resign` does so too, then hashes and signs the chain anew from there
        with another key. `drop` deletes the event. `reorder` swaps it with the next (the last with the one before).
        """
        with self._gateway.lock:
            tamper(self._memory("tamper").store, event_type, mode, occurrence, payload)

    def advance(self, time: timedelta) -> None:
        """Let time pass, for retention, the expiry of keys and rate limits."""
        if time < timedelta(0):
            raise ValueError(f"Time cannot go back, by {-time} or at all.")
        with self._gateway.lock:
            self._memory("advance").advance(time)

    def issue_key(self, *scopes: str, workspace_id: str = "default") -> str:
        """A new API key with these scopes (default: `ingest` and `read`). From now on, the app's key is checked."""
        for scope in scopes:
            check_choice("a scope", scope, get_args(Scope))
        path = f"{WORKSPACES}/{quote(workspace_id)}/keys"
        return str(self.inspector._request("POST", path, json={"scopes": scopes})["api_key"])

    def _memory(self, method: str) -> Memory:
        if not isinstance(self._gateway.backend, Memory):
            raise RuntimeError(f"core.{method}() works only on the in-memory Core, not on a real one.")
        return self._gateway.backend

    # What the harness needs.

    def intercepting(self) -> AbstractContextManager[None]:
        """Within the block every SDK client reaches this Core, whatever its URL.

        Any key will do, unless the test has issued one or set `require_user_auth`. Clients made by another Core's
        `client()`, or pointed at a `serve()` URL, keep their Core.
        """
        return sdk.intercepting(self._gateway)

    def watch(
        self,
        *,
        on_write: Callable[[Write], object] | None = None,
        on_error: Callable[[Exception, bool], object] | None = None,
        on_breaks: Callable[[str], object] | None = None,
        on_verdict: Callable[[PolicyVerdict], object] | None = None,
    ) -> None:
        """Be told, before the app is, of what happens from now on.

        `on_write` gets each attempt to append an event, in chain order. `on_error` gets each exception that the
        in-process SDK raises, and whether a fault caused it. `on_breaks` gets a sentence for each input that would
        crash or corrupt a real Core. `on_verdict` gets each answer of a policy that Core evaluates.
        """
        if on_write:
            self._gateway.on_write.append(on_write)
        if on_error:
            self._gateway.on_error.append(on_error)
        if on_breaks:
            self._gateway.on_breaks.append(on_breaks)
        if on_verdict:
            self._gateway.on_verdict.append(on_verdict)

    @property
    def inspector(self) -> LoopGrid:
        """A client tied for good to the present branch, which passes by faults, credentials, limits and watchers."""
        return sdk.Inspector(self._gateway)

    def chain_failures(self) -> list[str]:
        """A sentence for each event, in any workspace, that does not verify."""
        with self._gateway.lock:
            return self._gateway.backend.chain_failures()

    def salt(self, text: str) -> None:
        """Make later decision ids depend on this text too."""
        with self._gateway.lock:
            self._gateway.backend.salt(text)

    def branch(self, branch: Branch) -> AbstractContextManager[None]:
        return self._gateway.branch(branch.name)
