"""`huggingface_hub` comes with CrewAI, and calls home when all its names are looked up, as freezegun does."""

import sys
from contextlib import AbstractContextManager

from pytest_loopgrid.runtime.patching import once_imported, patched

_MODULE = "huggingface_hub.utils._detect_agent"


def silenced() -> AbstractContextManager[None]:
    """Only that one request is dropped. The app's own calls to the Hub still meet the network guard."""
    return once_imported(_MODULE, lambda: patched(sys.modules[_MODULE], "_fetch_registry", lambda: None))
