"""See work pass to a thread, a pool, a queue's reader or a task."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from pytest_loopgrid.runtime import work


@cache
def install() -> None:
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_owned(thread: Any) -> None:
        giver, run = work.current(), thread.run

        def run_owned() -> None:
            del thread.run
            work.owner.set(giver)
            run()

        thread.run = run_owned
        start(thread)

    def submit_owned(pool: Any, job: Any, /, *args: Any, **kwargs: Any) -> Any:
        giver = work.current()

        def run_owned() -> Any:
            work.owner.set(giver)
            return job(*args, **kwargs)

        return submit(pool, run_owned)

    setattr(threading.Thread, "start", start_owned)  # noqa: B010
    setattr(ThreadPoolExecutor, "submit", submit_owned)  # noqa: B010
