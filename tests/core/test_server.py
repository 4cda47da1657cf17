"""Core on a socket."""

import socket
import subprocess
import sys
import threading

import httpx
import pytest

from pytest_loopgrid.standins.core import Core


def connect(url):
    return socket.create_connection((httpx.URL(url).host, httpx.URL(url).port), timeout=10)


def test_a_subprocess_writes_to_the_same_core():
    core = Core()
    script = "import sys, loopgrid; loopgrid.LoopGrid(sys.argv[1]).record_decision(decision_type='refund')"

    with core.serve() as url:
        assert url.startswith("http://127.0.0.1:")
        subprocess.run([sys.executable, "-c", script, url], check=True)

    assert [summary["decision_type"] for summary in core.client().list_decisions()] == ["refund"]


def test_the_server_stops_although_a_client_stalls(caplog):
    threads = set(threading.enumerate())
    with Core().serve() as url:
        stalled = connect(url)
        stalled.sendall(b"POST /api/v1/decisions HTTP/1.1\r\nHost: core\r\nContent-Length: 9\r\n\r\n{")
        httpx.get(url + "/ready", verify=False).raise_for_status()

    with stalled:
        assert stalled.recv(1) == b""
    with pytest.raises(ConnectionRefusedError):
        connect(url)
    assert set(threading.enumerate()) <= threads
    assert caplog.records == []


def test_an_oversized_body_is_refused_before_it_is_sent():
    with Core().serve() as url, connect(url) as client:
        client.sendall(b"POST /api/v1/decisions HTTP/1.1\r\nHost: core\r\nContent-Length: 9000000000\r\n\r\n")

        assert client.recv(12) == b"HTTP/1.1 413"


def test_an_oversized_body_of_unstated_length_is_refused():
    with Core().serve() as url:
        response = httpx.post(url + "/api/v1/decisions", content=(b" " * 100_000 for _ in range(30)), verify=False)

    assert response.status_code == 413
