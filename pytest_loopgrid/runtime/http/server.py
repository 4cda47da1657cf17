"""A stand-in on a loopback socket, for subprocesses and other languages."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread
from typing import Any

import uvicorn

from pytest_loopgrid.runtime.http.router import NoReply, Request, Response


@contextmanager
def serve(answer: Callable[[Request], Response | NoReply], max_body: int) -> Iterator[str]:
    """Listen on a free port, and yield the URL. A body is read only until it is longer than `max_body`."""
    # Naming the protocol makes asyncio switch off Nagle's algorithm, which would hold each reply for 40 ms.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()  # From here on connections queue, so nobody has to wait for the thread.
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = _Server(answer, max_body)
        thread = Thread(target=server.run, args=([listener],), name="loopgrid-server", daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.stopping.set_result(None)
            thread.join()


class _Server(uvicorn.Server):
    def __init__(self, answer: Callable[[Request], Response | NoReply], max_body: int) -> None:
        config = uvicorn.Config(
            self._respond,
            interface="asgi3",
            loop="asyncio",
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            proxy_headers=False,
        )
        super().__init__(config)
        self._answer, self._max_body = answer, max_body
        self.stopping: Future[None] = Future()

    async def main_loop(self) -> None:
        await asyncio.wrap_future(self.stopping)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Hang up at once. uvicorn's own way takes 100 ms, and waits for ever on a client that stalls."""
        for server in self.servers:
            server.close()
        while connections := list(self.server_state.connections):
            for connection in connections:
                connection.transport.abort()
            await asyncio.sleep(0)
        await asyncio.gather(*self.server_state.tasks)

    async def _respond(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        body, more = bytearray(), int(headers.get("content-length", 0)) <= self._max_body
        while more and len(body) <= self._max_body:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            body += message["body"]
            more = message["more_body"]

        target = scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
        result = self._answer(Request(scope["method"], "127.0.0.1", target.decode("latin-1"), headers, bytes(body)))
        if isinstance(result, NoReply):
            self._hang_up(scope["client"])
            while (await receive())["type"] != "http.disconnect":
                pass
            return
        reply_headers = [(name.encode(), value.encode()) for name, value in result.headers.items()]
        await send({"type": "http.response.start", "status": result.status, "headers": reply_headers})
        await send({"type": "http.response.body", "body": result.content})

    def _hang_up(self, client: tuple[str, int]) -> None:
        for connection in self.server_state.connections:
            if getattr(connection, "client", None) == client:
                connection.transport.close()
