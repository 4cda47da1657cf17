"""How every figure is taken."""

import gc
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
ACCEPTANCE = ROOT / "tests/acceptance"


def medians(*jobs, rounds=30):
    """Each job's median seconds, after a warm-up. The jobs take turns, so that a busy machine slows them alike."""
    times = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, taken in zip(jobs, times, strict=True):
            began = time.perf_counter()
            job()
            taken.append(time.perf_counter() - began)
    return [statistics.median(taken[1:]) for taken in times]


def once(job, *, tidy=True):
    if tidy:
        gc.collect()
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def run_pytest(folder, *arguments, **environment):
    paths = os.pathsep.join(map(str, [ACCEPTANCE, ROOT / "tests"]))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": paths, "HOME": str(folder)} | environment
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or every run would compile every plugin afresh
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout[-3000:] + done.stderr[-3000:])
    return done.stdout


def ms(seconds):
    return f"{seconds * 1000:,.{0 if seconds >= 0.1 else 1 if seconds >= 0.001 else 2}f} ms"


def against(seconds, reference):
    return f"{ms(seconds)} against {ms(reference)}: {seconds / reference:.2f}x"


def growth(small, large):
    """For ten times the input."""
    return f"{ms(small)}, then {ms(large)}: {large / small:.1f}x"
