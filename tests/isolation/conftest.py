import socketserver
import sys
import textwrap
import threading
from importlib import import_module, invalidate_caches

import pytest

from pytest_loopgrid.timeline import Timeline


@pytest.fixture
def timeline():
    return Timeline()


@pytest.fixture
def listener():
    """An HTTP server on loopback that keeps the first bytes of each connection."""
    received = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            received.append(self.request.recv(65_536))
            if received[-1]:
                self.request.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}")

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.port = received, server.server_address[1]
        server.url = f"http://127.0.0.1:{server.port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def write_app(tmp_path, monkeypatch):
    """Write a module, and return a function that imports it. It is unloaded after the test."""
    monkeypatch.syspath_prepend(tmp_path)
    names = []

    def write(source, name="some_app"):
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        invalidate_caches()
        names.append(name)
        return lambda: import_module(name)

    yield write
    for name in names:
        sys.modules.pop(name, None)
