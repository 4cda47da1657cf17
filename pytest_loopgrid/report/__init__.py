"""Views of results. Each is built from one view model, as plain text or as HTML."""

from pytest_loopgrid.report import html, text, views

__all__ = ["html", "text", "views"]
