"""`Core`: what a test holds."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import httpx
from loopgrid import LoopGrid

from pytest_loopgrid.core.faces import sdk
from pytest_loopgrid.core.faces.transport import Transport
from pytest_loopgrid.core.front import Front
from pytest_loopgrid.core.memory import Memory
from pytest_loopgrid.core.settings import Settings
from pytest_loopgrid.core.writes import Write


class Core:
    """A LoopGrid Core in memory. Its key, ids and clock follow from `seed`.

    The settings are `enforce_lifecycle`, `require_user_auth`, `ingest_rate_limit_per_minute` and
    `admin_rate_limit_per_minute`.
    """

    def __init__(self, seed: int = 0, **settings: Any) -> None:
        if not isinstance(seed, int):
            raise TypeError(f"The seed must be a whole number, not {seed!r}.")
        self._front = Front(Memory(seed, Settings.checked(settings)))

    @property
    def key_id(self) -> str:
        """The id of the signing key, to pin when verifying a bundle."""
        return self._front.backend.key_id

    def client(self, **options: Any) -> LoopGrid:
        """An SDK client that reaches this Core in-process. `options` are the SDK's, such as `api_key`."""
        return sdk.Client(self._front, **options)

    @property
    def transport(self) -> httpx.BaseTransport:
        """For an httpx client that reaches this Core in-process, whatever its URL."""
        return Transport(self._front)

    def serve(self) -> AbstractContextManager[str]:
        """Listen on a free loopback port until the block ends, and yield the URL."""
        from pytest_loopgrid.core.faces.server import serve

        return serve(self._front)

    def fail(self, event_type: str, mode: str = "refused", occurrence: int = 1) -> None:
        """Make a write fail: the `occurrence`th attempt from now to append this type of event.

        `refused` answers 503 and stores nothing. `lost_reply` stores, then drops the connection. `outage` answers 503
        to this and every later call. `timeout` stores nothing and raises at once.
        """
        with self._front.lock:
            self._front.faults.arm(event_type, mode, occurrence)

    # What the harness needs.

    def intercepting(self) -> AbstractContextManager[None]:
        """Within the block every SDK client reaches this Core, whatever its URL.

        Any key will do, unless the test has issued one or set `require_user_auth`. Clients made by another Core's
        `client()`, or pointed at a `serve()` URL, keep their Core.
        """
        return sdk.intercepting(self._front)

    def watch(
        self,
        *,
        on_write: Callable[[Write], object] | None = None,
        on_error: Callable[[Exception, bool], object] | None = None,
        on_breaks: Callable[[str], object] | None = None,
    ) -> None:
        """Be told, before the app is, of what happens from now on.

        `on_write` gets each attempt to append an event, in chain order. `on_error` gets each exception that the
        in-process SDK raises, and whether a fault caused it. `on_breaks` gets a sentence for each input that would
        crash or corrupt a real Core.
        """
        if on_write:
            self._front.on_write.append(on_write)
        if on_error:
            self._front.on_error.append(on_error)
        if on_breaks:
            self._front.on_breaks.append(on_breaks)

    @property
    def inspector(self) -> LoopGrid:
        """A client tied for good to the present branch, which passes by faults, credentials, limits and watchers."""
        return sdk.Inspector(self._front)

    def unplayed(self) -> list[str]:
        """A sentence for each armed fault that has not fired."""
        with self._front.lock:
            return self._front.faults.unplayed()

    def chain_failures(self) -> list[str]:
        """A sentence for each event, in any workspace, that does not verify."""
        with self._front.lock:
            return self._front.backend.chain_failures()

    def salt(self, text: str) -> None:
        """Make later decision ids depend on this text too."""
        with self._front.lock:
            self._front.backend.salt(text)

    def branch(self, name: str) -> AbstractContextManager[None]:
        """Within the block, work on a copy of the present state and faults, with decision ids salted by `name`."""
        return self._front.branch(name)
