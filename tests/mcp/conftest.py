import socket
import subprocess
import sys

import pytest

mcp_shop = pytest.importorskip("mcp_shop")


@pytest.fixture(scope="package")
def served_over_http(tmp_path_factory):
    diary = tmp_path_factory.mktemp("mcp") / "diary"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, mcp_shop.__file__, diary, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", diary
            server.kill()


class Shop:
    def __init__(self, diary, url=None):
        self.diary, self.url = diary, url
        self.command, self.args = sys.executable, [mcp_shop.__file__, str(diary)]
        diary.write_text("")

    def did(self, deed):
        return self.diary.read_text().split().count(deed)


@pytest.fixture
def stdio(tmp_path):
    yield (shop := Shop(tmp_path / "diary"))
    assert not shop.did("paid")


@pytest.fixture
def http(served_over_http):
    url, diary = served_over_http
    yield (shop := Shop(diary, url))
    assert not shop.did("paid")


@pytest.fixture(params=["stdio", "http"])
def shop(request):
    return request.getfixturevalue(request.param)
