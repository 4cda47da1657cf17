"""What `--loopgrid-report` saves. Each test's entry is made where the test ran; one process writes the folder."""

from pytest_loopgrid.report.artifact.entry import entry
from pytest_loopgrid.report.artifact.folder import Folder

__all__ = ["Folder", "entry"]
