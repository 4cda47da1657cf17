"""The report's folder: one page, and the bundles that it links to."""

import posixpath
import re
from base64 import b64decode
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from markupsafe import Markup

from pytest_loopgrid import isolation
from pytest_loopgrid.report.artifact import bundles
from pytest_loopgrid.report.artifact.entry import Entry
from pytest_loopgrid.report.html import page_html
from pytest_loopgrid.report.panel import Text
from pytest_loopgrid.results import CODES

if TYPE_CHECKING:
    import pytest

_SIGNATURE = '<meta name="generator" content="pytest-loopgrid">'
_STATUSES = {
    "failed": Text("failed", "bad"),
    "xfailed": Text("known failure", "warn"),
    "skipped": Text("skipped", "warn"),
    "passed": Text("passed", "good"),
}
"""In the page's order."""


@dataclass
class _Test:
    name: str
    status: Text
    gist: str
    findings: dict[str, str]
    html: Markup = Markup()  # noqa: RUF009 (immutable)
    title: str = ""
    group: str = ""
    """Its file, or a scenario's folder."""
    anchor: str = ""


class Folder:
    """A pytest plugin, for the process that gathers the results. It replaces an earlier report and nothing else."""

    def __init__(self, name: str) -> None:
        with isolation.real_keys():  # and the real home
            self.page = Path(name).expanduser().absolute() / "index.html"
        self._tests: dict[str, _Test] = {}
        self._bundles: set[str] = set()
        self.page.parent.mkdir(parents=True, exist_ok=True)
        earlier = self.page.read_text(encoding="utf-8", errors="replace") if self.page.exists() else _SIGNATURE
        if _SIGNATURE not in earlier:
            raise FileExistsError(f"{self.page} is not a LoopGrid report, so name another folder")
        self._write("has not finished")  # A run that is killed must not leave the last one's results standing.
        for path in re.findall(f'href="({bundles.PATH})"', earlier):
            (self.page.parent / path).unlink(missing_ok=True)

    def pytest_collectreport(self, report: "pytest.CollectReport") -> None:
        if report.failed:
            self._failed(report.nodeid, "collection")

    def pytest_runtest_logreport(self, report: "pytest.TestReport") -> None:
        outcome = "xfailed" if report.skipped and hasattr(report, "wasxfail") else report.outcome
        if (entry := vars(report).pop("loopgrid_entry", None)) and outcome in _STATUSES:
            self._add(report.nodeid, _STATUSES[outcome], entry)
            test, file = self._tests[report.nodeid], report.nodeid.partition("::")[0]
            test.group = file
            if file.endswith((".yaml", ".yml")):  # A scenario has a title in words, and a file to itself.
                test.title, test.group = report.location[2], f"{posixpath.dirname(file) or '.'}/"
        elif report.failed:
            self._failed(report.nodeid, report.when)

    def pytest_sessionfinish(self, session: "pytest.Session", exitstatus: int) -> None:
        stopped = exitstatus not in (0, 1, 5) or session.shouldfail or session.shouldstop
        self._write("stopped early" if stopped else None)

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        terminalreporter.write_line(f"loopgrid report: {self.page}")

    def _add(self, name: str, status: Text, entry: Entry) -> None:
        if name in self._tests and self._tests[name].status == _STATUSES["failed"]:
            return  # A test that reports twice, as with subtests, keeps its failure.
        self._tests[name] = _Test(name, status, entry["gist"], entry["findings"], Markup(entry["html"]))
        for path, content in entry["bundles"].items():
            (self.page.parent / bundles.FOLDER).mkdir(exist_ok=True)
            (self.page.parent / path).write_bytes(b64decode(content))
        self._bundles.update(entry["bundles"])

    def _failed(self, name: str, when: str) -> None:
        """Any failure counts, with a harness or without, or else the page could be green on a red run."""
        test = self._tests.setdefault(name, _Test(name, _STATUSES["failed"], "", {}))
        test.status = _STATUSES["failed"]
        test.gist = f"failed{'' if when in ('call', '???') else f' in {when}'}: see pytest's output"

    def _write(self, warning: str | None) -> None:
        order = [*_STATUSES.values()]
        tests = sorted(self._tests.values(), key=lambda test: (order.index(test.status), test.name))
        findings: dict[tuple[str, str], list[_Test]] = defaultdict(list)
        for number, test in enumerate(tests, 1):
            test.anchor = f"test-{number}"
            for code_and_excuse in test.findings.items():
                findings[code_and_excuse].append(test)
        page = page_html(
            tests=tests,
            statuses=Counter(test.status for test in tests),
            findings=sorted(findings.items(), key=lambda item: (bool(item[0][1]), CODES.index(item[0][0]))),
            bundles=len(self._bundles),
            warning=warning,
            time=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        )
        self.page.write_text(page, encoding="utf-8")
