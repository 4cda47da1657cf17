"""Even a broken guard sends nothing from these tests beyond loopback: the resolver and connect are recorders."""

import asyncio
import socket
import threading
import urllib.request
from contextlib import suppress

import httpx
import pytest

from pytest_loopgrid import AuditError, Harness
from pytest_loopgrid.isolation import isolated, network
from pytest_loopgrid.timeline import Timeline

ELSEWHERE = "192.0.2.7"


@pytest.fixture(autouse=True)
def wire(monkeypatch, listener):
    """Every name resolves to one address, and everything sent to an address ends at the listener."""
    seen = []
    connect = socket.socket.connect

    def getaddrinfo(host, port, *args, **kwargs):
        host = host.decode() if isinstance(host, bytes) else host
        local = host in ("127.0.0.1", "localhost")
        seen.append(host)
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1" if local else ELSEWHERE, port))]

    def to_listener(self, address):
        seen.append(address[0])
        connect(self, ("127.0.0.1", listener.port))

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    for name in "gethostbyname", "gethostbyname_ex", "gethostbyaddr":
        monkeypatch.setattr(socket, name, seen.append)
    monkeypatch.setattr(socket.socket, "connect", to_listener)
    for name in "connect_ex", "sendto", "sendmsg":
        monkeypatch.setattr(socket.socket, name, lambda self, *args: seen.append(args[-1][0]))
    for name in "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    return seen


def on_socket(method, *args, kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as opened:
        getattr(opened, method)(*args)


async def get_async(url):
    async with httpx.AsyncClient(verify=False) as client:
        await client.get(url)


def get(url, **options):
    return httpx.get(url, verify=False, **options)


ATTEMPTS = {
    "httpx": lambda: get("https://pay.test/refunds"),
    "httpx async": lambda: asyncio.run(get_async("https://pay.test/refunds")),
    "urllib": lambda: urllib.request.build_opener().open("http://pay.test/refunds"),
    "asyncio": lambda: asyncio.run(asyncio.open_connection("pay.test", 443)),
    "create_connection": lambda: socket.create_connection(("PAY.test.", 443)),
    "connect by name": lambda: on_socket("connect", ("pay.test", 443)),
    "connect_ex": lambda: on_socket("connect_ex", ("pay.test", 443)),
    "sendto": lambda: on_socket("sendto", b"x", ("pay.test", 53), kind=socket.SOCK_DGRAM),
    "sendmsg": lambda: on_socket("sendmsg", [b"x"], [], 0, ("pay.test", 53), kind=socket.SOCK_DGRAM),
    "getaddrinfo by keyword": lambda: socket.getaddrinfo(host="pay.test", port=443),
    "gethostbyname": lambda: socket.gethostbyname("pay.test"),
    "gethostbyname_ex": lambda: socket.gethostbyname_ex("pay.test"),
}


@pytest.mark.parametrize("attempt", ATTEMPTS.values(), ids=ATTEMPTS)
def test_a_host_is_refused_before_it_is_looked_up(attempt, timeline, wire):
    with isolated(timeline), pytest.raises((OSError, httpx.ConnectError)):
        attempt()
    assert wire == []
    [alarm] = timeline.records
    assert alarm.code == "unscripted"
    assert "reach pay.test," in alarm.message


def test_an_address_is_refused_and_the_message_says_how_to_allow_it(timeline, wire):
    with isolated(timeline), pytest.raises(ConnectionRefusedError) as refusal:
        on_socket("connect", (ELSEWHERE, 443))
    assert wire == []
    for way in "loopgrid_allow_hosts", "@pytest.mark.loopgrid(allow_hosts=[", f'Harness(allow_hosts=["{ELSEWHERE}"])':
        assert way in str(refusal.value)
        assert way in timeline.records[0].message


def test_an_attempt_that_a_thread_swallows_fails_the_test():
    def quietly():
        with suppress(Exception):
            get("http://pay.test")

    def app():
        thread = threading.Thread(target=quietly)
        thread.start()
        thread.join()

    with pytest.raises(AuditError, match=r"unscripted.*pay\.test"), Harness() as harness:
        harness.run(app)


def test_loopback_is_open(timeline, listener):
    with isolated(timeline):
        assert get(listener.url).status_code == 200
        assert get(f"http://localhost:{listener.port}").status_code == 200
    assert timeline.records == []


@pytest.mark.parametrize("host", ["127.8.8.8", "::1", "::ffff:127.0.0.1", "0.0.0.0", ""])
def test_what_counts_as_local(host):
    assert network.is_local(host)


@pytest.mark.parametrize("host", ["10.0.0.1", "localhost.pay.test", "127.0.0.1.pay.test", "::ffff:192.0.2.7"])
def test_what_does_not_count_as_local(host):
    assert not network.is_local(host)


@pytest.mark.parametrize("allowed", [["pay.test"], "pay.test", ["https://PAY.test/v1"], ["pay.test:80"], ["*.test"]])
def test_an_allowed_host_is_reached(allowed, timeline, wire):
    with isolated(timeline, allowed):
        assert get("http://pay.test").status_code == 200
    assert wire == ["pay.test", ELSEWHERE]
    assert timeline.records == []


def test_allowing_one_host_allows_no_other(timeline):
    with isolated(timeline, ["pay.test"]):
        for host in "api.pay.test", "pay.test.other.test":
            with pytest.raises(httpx.ConnectError):
                get(f"http://{host}")
    assert len(timeline.records) == 2


@pytest.mark.parametrize("entry", ["", "a.test, b.test", "https://"])
def test_an_entry_that_is_no_host_is_an_error(entry, timeline):
    with pytest.raises(ValueError, match="is not a host"), isolated(timeline, [entry]):
        pass


def test_a_host_can_be_allowed_for_a_while(timeline):
    with isolated(timeline):
        with network.allowing("http://pay.test/v1"):
            assert get("http://pay.test").status_code == 200
        with pytest.raises(httpx.ConnectError):
            get("http://pay.test")


@pytest.mark.parametrize("url", ["http://pay.test/refunds", "https://pay.test/refunds"])
def test_a_proxy_on_loopback_is_no_way_out(url, timeline, listener):
    with isolated(timeline), pytest.raises(httpx.TransportError):
        get(url, proxy=listener.url)
    assert not any(listener.received)
    assert "reach pay.test," in timeline.records[0].message


def test_the_environments_proxy_serves_allowed_hosts_only(timeline, listener, monkeypatch, wire):
    monkeypatch.setenv("HTTP_PROXY", listener.url)
    with isolated(timeline), pytest.raises(httpx.ConnectError):
        get("http://pay.test")
    assert wire == []
    with isolated(timeline, ["pay.test"]):
        get("http://pay.test")
        with pytest.raises(httpx.TransportError):
            get("http://other.test")
    assert [data.split()[1] for data in listener.received if data] == [b"http://pay.test/"]


def test_only_a_named_host_counts_as_allowed(timeline):
    with isolated(timeline, ["*.test"]):
        assert network.is_allowed("PAY.test")
        assert not network.is_allowed("127.0.0.1")
    assert not network.is_allowed("pay.test")


def test_uvloop_is_guarded_too(timeline, listener, monkeypatch):
    uvloop = pytest.importorskip("uvloop")
    monkeypatch.setattr(network, "is_local", lambda host: False)  # uvloop passes the recorders by, so stay on loopback

    async def app():
        with pytest.raises(ConnectionRefusedError):
            await asyncio.open_connection("127.0.0.1", listener.port)
        with pytest.raises(ConnectionRefusedError):
            await asyncio.get_running_loop().getaddrinfo("localhost", listener.port)

    with isolated(timeline):
        uvloop.run(app())
    assert len(timeline.records) == 2
    assert listener.received == []


def test_the_innermost_block_decides_and_all_is_undone(timeline):
    inner, before = Timeline(), (socket.getaddrinfo, dict(vars(socket.socket)))
    with isolated(timeline, ["outer.test"]):
        with isolated(inner, ["inner.test"]):
            get("http://inner.test")
            with pytest.raises(httpx.ConnectError):
                get("http://outer.test")
        get("http://outer.test")
    assert (len(timeline.records), len(inner.records)) == (0, 1)
    assert (socket.getaddrinfo, dict(vars(socket.socket))) == before


def post_with_urllib(url):
    urllib.request.urlopen(url, b"{}").close()


def post_with_aiohttp(url):
    aiohttp = pytest.importorskip("aiohttp")

    async def post():
        async with aiohttp.ClientSession() as session, session.post(url, json={}):
            pass

    asyncio.run(post())


@pytest.mark.parametrize("post", [post_with_urllib, post_with_aiohttp])
def test_a_model_on_loopback_is_refused_where_no_script_can_answer(post, listener, timeline):
    url = f"{listener.url}/v1/chat/completions"
    with isolated(timeline):
        post(f"{listener.url}/orders")
        with pytest.raises(OSError, match="refused"):
            post(url)
    assert [alarm.code for alarm in timeline.records] == ["unscripted"]
    assert b"completions" not in b"".join(listener.received)
    with isolated(timeline, ["localhost"]):
        post(url)
    assert b"completions" in b"".join(listener.received)
