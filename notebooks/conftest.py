"""Every notebook is a test: nbval runs its cells and compares each output with the saved one."""

import pytest


def pytest_configure(config):
    if not config.pluginmanager.hasplugin("nbval"):
        raise pytest.UsageError('testing the notebooks needs nbval: pip install -e ".[dev]"')
    option = config.option
    option.nbval = option.nbval_current_env = True
    option.nbval_cell_timeout = 120
    if getattr(option, "dist", None) == "load":
        option.dist = "loadfile"  # Under xdist, a notebook's cells must share one kernel.
