from textwrap import dedent

import pytest

from pytest_loopgrid import Harness
from pytest_loopgrid.scenario import load


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Save a file in the test's folder, which is also the working directory."""
    monkeypatch.chdir(tmp_path)

    def write(content, name="a.loopgrid.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
        return path

    return write


@pytest.fixture
def play(write):
    def play(content, name="a.loopgrid.yaml", **options):
        with Harness() as harness:
            return load(write(content, name)).play(harness, **options)

    return play
