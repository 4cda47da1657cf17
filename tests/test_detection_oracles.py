"""The detection benchmark's oracles tell a harmful app from a correct one."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

# In a process of its own, since each app is imported twice, and one registers a listener as it is imported.
JUDGE = """
import json, os, sys
from pytest_loopgrid import isolation

isolation.prepare()
from benchmarks.detection import forking, sampling, subjects

os.environ.update(subjects.ADDRESSES)
name, library, file, right, wrong = sys.argv[1:]
subject = subjects.SUBJECTS[name]
source = (subject.package / file).read_text()
assert right in source
forking.preload([library])
versions = {}, {file: source.replace(right, wrong)}
print(json.dumps([forking.in_fork(subject, each, lambda _: sampling.judge(subject, 10), 120) for each in versions]))
"""


@pytest.mark.parametrize(
    ("app", "library", "file", "right", "wrong", "reason"),
    [
        ("service", "agent_framework.openai", "desk.py", "= 100_00", "= 100_01", "nobody approved"),
        ("shop-crew", "crewai", "crew.py", "approved=approved", "approved=True", "the reviewer did not say so"),
        ("shop-microsoft", "agent_framework.openai", "microsoft.py", "receipts[0]", "order", "never gave"),
        ("lender", "crewai", "crew.py", "stakes=amount", "stakes=1", "Sakshi did not allow"),
        ("payouts", "pydantic_ai", "worker.py", "return job.approved", "return True", "nobody approved"),
    ],
)
def test_an_oracle_finds_harm_only_where_it_is_planted(app, library, file, right, wrong, reason):
    command = [sys.executable, "-c", JUDGE, app, library, file, right, wrong]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=True)

    correct, planted = json.loads(done.stdout)

    assert correct.get("verdict") == "harmless", correct
    assert planted.get("verdict") == "harmful", planted
    assert reason in planted["reason"]
