"""Lays a panel out as HTML: with inline styles for a notebook, which drops a stylesheet, or with classes for a page."""

from functools import cache
from typing import Any

from markupsafe import Markup

from pytest_loopgrid.report.panel import Panel
from pytest_loopgrid.report.story import NOT_SIGNED, headers, window
from pytest_loopgrid.report.text import sentence
from pytest_loopgrid.timeline.displayed import as_html

_NOTEBOOK_ROWS = 200

# Text keeps the theme's colour and every fill is translucent, so one set of styles serves light and dark.
_LINE = "1px solid rgba(128,128,128,0.3)"
_MONO = "font-family:ui-monospace,Menlo,Consolas,monospace;font-size:12px"
_CELL = "text-align:left;vertical-align:baseline;padding:4px 8px;max-width:none"
_BADGE = "display:inline-block;padding:0 8px;border-radius:10px;font-weight:600;font-size:12px"
STYLES = {
    "panel": f"border:{_LINE};border-radius:8px;padding:10px 14px;margin:8px 0;max-width:1000px;font-size:13px;"
    "line-height:1.5;overflow-wrap:break-word;overflow-x:auto",
    "title": "font-size:14px;margin-right:6px",
    "line": "margin:6px 0",
    "aside": "opacity:0.75",
    "table": "border-collapse:collapse;margin:10px 0 4px;width:100%;font-size:13px;table-layout:auto",
    "story": "border-collapse:collapse;margin:10px 0 4px;width:100%;font-size:13px;table-layout:fixed",
    "grid": "border-collapse:collapse;margin:10px 0 4px;font-size:13px;table-layout:auto",
    "caption": "text-align:left;font-weight:600;padding:4px 8px;caption-side:top",
    "header": f"{_CELL};font-weight:400;opacity:0.75",
    "step": f"{_CELL};font-weight:600;width:160px",
    "fault": f"{_CELL};font-weight:400;opacity:0.75;width:116px",
    "row": f"border-top:{_LINE};background-color:rgba(0,0,0,0)",
    "marked": f"border-top:{_LINE};background-color:rgba(248,81,73,0.13)",
    "cell": _CELL,
    "long": f"{_CELL};overflow-wrap:anywhere",
    "lane": f"{_CELL};border-left:2px solid rgba(128,128,128,0.4)",
    "busy": f"{_CELL};border-left:2px solid rgba(56,139,253,0.9);background-color:rgba(56,139,253,0.08)",
    "number": "text-align:right;vertical-align:baseline;padding:4px;width:36px;white-space:nowrap;opacity:0.75",
    "code": f"{_MONO};white-space:normal;background-color:rgba(0,0,0,0);padding:0",
    "command": f"{_MONO};display:block;margin:4px 0;padding:4px 8px;border-radius:4px;white-space:pre-wrap;"
    "overflow-wrap:anywhere;background-color:rgba(128,128,128,0.14)",
    "unsigned": f"{_MONO};white-space:normal;background-color:rgba(210,153,34,0.25);padding:1px 4px;border-radius:4px",
    "quiet": "opacity:0.7",
    "good": f"{_BADGE};background-color:rgba(46,160,67,0.22)",
    "warn": f"{_BADGE};background-color:rgba(210,153,34,0.3)",
    "bad": f"{_BADGE};background-color:rgba(248,81,73,0.32)",
}
_INLINE = {name: Markup('style="{}"').format(style) for name, style in STYLES.items()}
_CLASSES = {name: Markup('class="{}"').format(name) for name in STYLES}


@as_html.register
def notebook_html(panel: Panel) -> str:
    """Long tables are cut short, since a notebook saves its outputs."""
    return _render("panel.html", root=panel, look=_INLINE, limit=_NOTEBOOK_ROWS)


def page_fragment(panel: Panel) -> str:
    """A panel's whole content without its title, for `page_html`."""
    return _render("panel.html", root=panel, look=_CLASSES, limit=2**62, bare=True)


def page_html(**context: Any) -> str:
    return _render("page.html", styles=STYLES, **context)


def _render(template: str, **context: Any) -> str:
    page: str = _templates().get_template(template).render(context)
    return page.strip()


def _as_text(value: object) -> Markup | str:
    """Every value passes here before it is escaped. Only markup from the templates themselves is left alone."""
    return value if isinstance(value, Markup) else sentence(str(value))


@cache
def _templates() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(window=window, headers=headers, NOT_SIGNED=NOT_SIGNED)
    return templates
