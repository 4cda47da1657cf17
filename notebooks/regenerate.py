"""Run the notebooks and save their outputs: `python notebooks/regenerate.py [NOTEBOOK...]`."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
LIVE_WIDGET = "application/vnd.jupyter.widget-view+json"


def regenerate(path: Path) -> None:
    """Nothing of this machine or this moment is saved, and nothing at all if a cell fails."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(
        notebook,
        kernel_name="python3",
        timeout=120,
        record_timing=False,
        coalesce_streams=True,
        store_widget_state=False,
        extra_arguments=["--log-level=ERROR"],
        resources={"metadata": {"path": path.parent}},
    ).execute()
    notebook.metadata = METADATA
    for cell in notebook.cells:
        cell.metadata = {}
        if "outputs" in cell:  # A sweep's progress bar leaves an empty one.
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
        for output in cell.get("outputs", ()):
            output.get("data", {}).pop(LIVE_WIDGET, None)  # It would show as an error once its kernel is gone.
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")


if __name__ == "__main__":
    failed = []
    for path in [*map(Path, sys.argv[1:])] or sorted(Path(__file__).parent.glob("*.ipynb")):
        print(path.name, flush=True)
        try:
            regenerate(path)
        except CellExecutionError as error:
            print(error, file=sys.stderr)
            failed.append(path.name)
    sys.exit(f"A cell failed, so these are left as they were: {', '.join(failed)}" if failed else 0)
