"""What makes an object show itself in a notebook. Importing this loads none of the views."""

from typing import TYPE_CHECKING, Any

from pytest_loopgrid.interpreter import gc_paused

if TYPE_CHECKING:
    from pytest_loopgrid.report.panel import Panel


class Displayed:
    """Gives a class with a `view` its HTML form for Jupyter, and its plain-text form for `print`."""

    def view(self) -> "Panel":
        raise NotImplementedError

    def __str__(self) -> str:
        from pytest_loopgrid.report.text import panel_text

        with gc_paused():
            return panel_text(self.view())

    def _repr_html_(self) -> str:
        from pytest_loopgrid.report.html import notebook_html

        with gc_paused():
            return notebook_html(self.view())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython prefers this to the bundle's text where it has a printer for a base class, as for a list."""
        printer.text(str(self))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": self._repr_html_()}
