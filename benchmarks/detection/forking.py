"""Do each job in a fork of its own, so that the frameworks are imported once and no mutant meets another's state."""

import gc
import json
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.detection.subjects import Subject


def in_fork(subject: Subject, changed: dict[str, str], job: Callable[[Path], dict], seconds: int) -> dict:
    """What `job(folder)` returns on a copy of the app. If it does not, `died` says why."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        answer, output = folder / "answer.json", folder / "output.txt"
        sys.stdout.flush()
        if not (child := os.fork()):
            try:
                signal.alarm(seconds)
                log = os.open(output, os.O_WRONLY | os.O_CREAT)
                os.dup2(log, 1), os.dup2(log, 2)
                os.chdir(folder)  # a mutant may write files under any name
                subject.install(folder, changed)
                answer.write_text(json.dumps(job(folder)))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        _, status, usage = os.wait4(child, 0)
        spent = {"seconds": round(usage.ru_utime + usage.ru_stime, 2)}
        if answer.exists():
            return json.loads(answer.read_text()) | spent
        is_late = os.waitstatus_to_exitcode(status) == -signal.SIGALRM
        return {"died": f"no end within {seconds} s" if is_late else output.read_text()[-1500:]} | spent


def preload(modules: Iterable[str]) -> None:
    for name in modules:
        with suppress(Exception):  # some are made at run time, and cannot be imported by name
            import_module(name)
    if threading.active_count() > 1:
        raise RuntimeError(f"an import started a thread, which no fork would have: {threading.enumerate()}")
    gc.collect()
    gc.freeze()  # or each fork's collector would copy every page


def libraries_in_use() -> list[str]:
    files = {name: str(getattr(module, "__dict__", {}).get("__file__")) for name, module in sys.modules.copy().items()}
    places = sys.prefix, sys.base_prefix
    return [name for name, file in files.items() if file.startswith(places) or name.startswith("pytest_loopgrid")]
