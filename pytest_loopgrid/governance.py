"""The harness's view of crew governance."""

from collections.abc import Iterator
from contextlib import contextmanager


class Governance:
    @contextmanager
    def intercepting(self) -> Iterator[None]:
        yield

    @contextmanager
    def branch(self) -> Iterator[None]:
        yield
