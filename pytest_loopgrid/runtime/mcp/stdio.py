"""Starting a stdio server takes a second, and a sweep would start one or two in each run.

So a server that has been heard before starts only when it is asked for more than its greeting and its lists. It is
then told all that was said so far. No process is shared, so no state passes from one run to the next.
"""

import json
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from importlib import import_module
from math import inf
from typing import Any

import anyio
from anyio.abc import ByteStream, Process

from pytest_loopgrid.runtime.patching import patched

Heard = dict[str, dict[str, Any]]
"""One server's replies, by request."""

_SPAWN = "_create_platform_compatible_process"
_REPEATABLE = "initialize", "server/discover", "ping", "logging/setLevel", "tools/list", "prompts/list"


def started_on_demand(servers: dict[str, Heard]) -> AbstractContextManager[None]:
    module = import_module("mcp.client.stdio")
    spawn: Any = getattr(module, _SPAWN, None)  # only speed depends on this name

    async def create(**how: Any) -> Process:
        heard = servers.setdefault(repr([value for name, value in how.items() if name != "errlog"]), {})
        pipes = _Pipes(partial(spawn, **how), heard)
        if not heard:
            await pipes.start()
        return _Server(pipes)

    return patched(module, _SPAWN, create)


class _Pipes(ByteStream):
    """The server's stdin and stdout."""

    def __init__(self, spawn: Callable[[], Awaitable[Any]], heard: Heard) -> None:
        self.process: Any = None
        self.is_closed = False
        self._spawn, self._heard = spawn, heard
        self._unsent: list[bytes] = []
        self._asked: dict[object, str] = {}
        self._has_run_a_tool = False
        self._rest = b""
        self._repeat, self._repeated = anyio.create_memory_object_stream[bytes](inf)

    async def start(self) -> None:
        self.process = await self._spawn()
        with suppress(anyio.EndOfStream):  # the reader will find that too
            for line in self._unsent:
                await self.process.stdin.send(line)
                is_awaited = "id" in (message := _parsed(line))
                while is_awaited:
                    replies = self._replies(await self.process.stdout.receive())
                    is_awaited = all(reply["id"] != message["id"] for reply in replies)
        self._repeat.send_nowait(self._rest)
        self._repeat.close()

    async def send(self, item: bytes) -> None:
        message = _parsed(item)
        method = message.get("method", "")
        question = json.dumps([method, message.get("params")], sort_keys=True)
        if not self.process and (question in self._heard or method == "notifications/initialized"):
            self._unsent.append(item)
            if "id" in message:
                self._repeat.send_nowait(json.dumps(self._heard[question] | {"id": message["id"]}).encode() + b"\n")
            return
        if not self.process:
            await self.start()
        self._has_run_a_tool |= method == "tools/call"  # which may change its lists
        if method in _REPEATABLE and not self._has_run_a_tool:
            self._asked[message.get("id")] = question
        await self.process.stdin.send(item)

    async def receive(self, max_bytes: int = 65536) -> bytes:
        with suppress(anyio.EndOfStream, anyio.ClosedResourceError):
            return await self._repeated.receive()
        if not self.process:
            raise anyio.EndOfStream
        chunk: bytes = await self.process.stdout.receive(max_bytes)
        for reply in self._replies(chunk):
            if question := self._asked.pop(reply["id"], None):
                self._heard[question] = reply
        return chunk

    async def send_eof(self) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        self.is_closed = True
        self._repeat.close()
        self._repeated.close()
        if self.process:
            await self.process.stdin.aclose()

    def _replies(self, chunk: bytes) -> list[dict[str, Any]]:
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        return [message for message in map(_parsed, lines) if "id" in message and "method" not in message]


class _Server(Process):
    """The real process once there is one. Until then, one that ends when its stdin is closed."""

    def __init__(self, pipes: _Pipes) -> None:
        self._pipes = pipes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pipes.process, name)

    stdin = stdout = property(lambda self: self._pipes)
    stderr = None

    @property
    def pid(self) -> int:
        return int(self._pipes.process.pid)

    @property
    def returncode(self) -> int | None:
        process = self._pipes.process
        return process.returncode if process else 0 if self._pipes.is_closed else None

    async def wait(self) -> int:
        return int(await self._pipes.process.wait()) if self._pipes.process else 0

    async def aclose(self) -> None:
        await (self._pipes.process or self._pipes).aclose()

    def terminate(self) -> None:
        self._pipes.process.terminate()

    def kill(self) -> None:
        self._pipes.process.kill()

    def send_signal(self, signal: int) -> None:
        self._pipes.process.send_signal(signal)


def _parsed(line: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(message := json.loads(line), dict):
            return message
    return {}
