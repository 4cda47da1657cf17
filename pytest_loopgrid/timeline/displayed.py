"""What makes an object show itself in a notebook. The report registers the views and layouts, so data needs none."""

from functools import singledispatch
from typing import Any


@singledispatch
def view_of(shown: object, **options: Any) -> Any:
    return shown


@singledispatch
def as_text(view: object) -> str:
    return object.__repr__(view)


@singledispatch
def as_html(view: object) -> str | None:
    return None


class Displayed:
    """Has an HTML form for Jupyter, and a plain-text form for `print`."""

    def view(self, **options: Any) -> Any:
        return view_of(self, **options)

    def __str__(self) -> str:
        return as_text(self.view())

    def _repr_html_(self) -> str | None:
        return as_html(self.view())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython prefers this to the bundle's text where it has a printer for a base class, as for a list."""
        printer.text(str(self))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str | None]:
        return {"text/plain": str(self), "text/html": self._repr_html_()}
