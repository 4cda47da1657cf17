"""A real Core as the backend. Only workspaces made for the test are ever written to."""

from pytest_loopgrid.standins.core.remote.backend import Remote

__all__ = ["Remote"]
