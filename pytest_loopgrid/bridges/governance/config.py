"""Settings, and the paths that follow from them."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Host:
    """Where the hooks keep their files, and who hears of what they tell a crew."""

    def reports_path(self, storage: Path, configured: Path) -> Path:
        return configured

    def active_crews_path(self, storage: Path, configured: Path) -> Path:
        return configured

    def warned_of(self, overlaps: list[dict[str, str]]) -> None:
        """A starting crew overlaps with these."""

    def handed_on(self, text: str) -> None:
        """A starting crew inherits this, which may be empty."""


HOSTS = [Host()]
"""The last one is in charge. A test adds its own."""


@dataclass
class GovernanceConfig:
    storage_dir: str | Path = ".crewai-governance"
    exit_reports_dir: str = "exit_reports"
    active_crews_file: str = "active_crews.json"
    max_inheritance_reports: int = 5
    enable_overlap_detection: bool = True
    enable_inheritance: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.max_inheritance_reports, int) or self.max_inheritance_reports < 0:
            raise ValueError(f"max_inheritance_reports must be 0 or more, not {self.max_inheritance_reports!r}")

    @property
    def exit_reports_path(self) -> Path:
        return HOSTS[-1].reports_path(Path(self.storage_dir), Path(self.storage_dir, self.exit_reports_dir))

    @property
    def active_crews_path(self) -> Path:
        return HOSTS[-1].active_crews_path(Path(self.storage_dir), Path(self.storage_dir, self.active_crews_file))

    def ensure_dirs(self) -> None:
        self.exit_reports_path.mkdir(parents=True, exist_ok=True)


class GovernanceStore(NamedTuple):
    """Where a run keeps its files. The paths are absolute, so the app may change directory while it runs."""

    reports: Path
    active_crews: Path
    as_configured: Path | None = None

    @classmethod
    def of(cls, config: GovernanceConfig) -> "GovernanceStore":
        return cls(config.exit_reports_path.absolute(), config.active_crews_path.absolute(), config.exit_reports_path)

    @property
    def runs(self) -> Path:
        return self.active_crews.parent / "runs"
