"""One script, played over the providers' wire and through each framework's adapter."""

import re
from hashlib import blake2b
from pathlib import Path

from pytest_loopgrid.standins.model.model import Model
from pytest_loopgrid.standins.model.script import model_error

__all__ = ["Model", "model_error", "recording_path"]


def recording_path(test_file: Path, test_name: str) -> Path:
    """Where a test's recorded script is kept. Users commit these files, so this must never change."""
    name = re.sub(r"[^\w.-]+", "-", test_name, flags=re.ASCII).strip("-")[:80]
    if name != test_name:  # tell apart the parameters that a file's name cannot hold
        name += f"-{blake2b(test_name.encode(), digest_size=4).hexdigest()}"
    return test_file.parent / "recordings" / test_file.stem / f"{name}.yaml"
