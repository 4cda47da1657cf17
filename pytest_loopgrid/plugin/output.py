"""Keep what a sweep's runs print and log apart, so that a red test shows only the failing run's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from pytest_loopgrid.faults import Plan
from pytest_loopgrid.results import Outcome, Run

_SECTIONS = "Captured stdout call", "Captured stderr call", "Captured log call"


class _Piece(NamedTuple):
    texts: tuple[str, str, str]
    run: tuple[int, Plan] | None
    """The sweep's number and the plan, unless it is the test's own."""


class SweepOutput:
    def __init__(self, config: pytest.Config, outcome: Outcome) -> None:
        self._capture, self._logging = map(config.pluginmanager.get_plugin, ("capturemanager", "logging-plugin"))
        self._outcome = outcome
        self._pieces: list[_Piece] = []
        self._seen: set[tuple[int, Plan]] = set()

    @contextmanager
    def set_apart(self, plan: Plan) -> Iterator[None]:
        """If the block raises, the sweep ends there, and pytest shows that run's output as the test's own."""
        self._keep(self._take(), None)
        yield
        texts, run = self._take(), (len(self._outcome.sweeps), plan)
        if run not in self._seen:  # the clean run is repeated
            self._seen.add(run)
            self._keep(texts, run)

    def restore(self, report: pytest.TestReport, shown: Run | None) -> None:
        """Put back the test's own output, and that of one run."""
        sweeps = enumerate(self._outcome.sweeps)
        wanted = [(number, run.plan) for number, sweep in sweeps for run in (sweep.clean, *sweep.runs) if run is shown]
        pieces = [piece.texts for piece in self._pieces if piece.run in (None, *wanted)]
        if not pieces:
            return
        rest = {title: text for title, text in report.sections if title in _SECTIONS}
        report.sections = [section for section in report.sections if section[0] not in _SECTIONS]
        for title, texts in zip(_SECTIONS, zip(*pieces, strict=True), strict=True):
            if text := "".join(texts) + rest.get(title, ""):
                report.sections.append((title, text))

    def _keep(self, texts: tuple[str, str, str], run: tuple[int, Plan] | None) -> None:
        if any(texts):
            self._pieces.append(_Piece(texts, run))

    def _take(self) -> tuple[str, str, str]:
        out, err = self._capture.read_global_capture() if self._capture else ("", "")
        log = ""
        if self._logging:  # `caplog` has a handler of its own, and still sees every run
            log = self._logging.report_handler.stream.getvalue()
            self._logging.report_handler.reset()
        return out, err, log
