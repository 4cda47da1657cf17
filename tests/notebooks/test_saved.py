"""What nbval cannot see: it skips a cell that was never run, and accepts any output that repeats."""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from symtable import symtable

import nbformat
import pytest

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)


def cells(notebook, kind):
    return [cell for cell in json.loads(notebook.read_bytes())["cells"] if cell["cell_type"] == kind]


def regenerate(notebook):
    return subprocess.run([sys.executable, ROOT / "notebooks/regenerate.py", notebook], capture_output=True, text=True)


@each_notebook
def test_every_cell_was_run_in_order_and_is_compared(notebook):
    code = cells(notebook, "code")
    assert [cell["execution_count"] for cell in code] == [*range(1, len(code) + 1)]
    assert not any(cell["metadata"] or "NBVAL" in "".join(cell["source"]) for cell in code)


@each_notebook
def test_outputs_hold_no_errors_and_nothing_of_the_machine(notebook):
    outputs = [output for cell in cells(notebook, "code") for output in cell["outputs"]]
    assert not [output for output in outputs if output["output_type"] == "error" or output.get("name") == "stderr"]
    assert not re.findall(r"/tmp/|/home/|site-packages|ipykernel_| at 0x|127\.0\.0\.1:", json.dumps(outputs))
    assert f"{ROOT}/" not in json.dumps(outputs)


@each_notebook
def test_it_asks_one_question_is_listed_and_links_to_what_exists(notebook):
    prose = "\n".join("".join(cell["source"]) for cell in cells(notebook, "markdown"))
    question = re.match(r"# (.+\?)\n", prose)[1]
    assert f"[{question}](../notebooks/{notebook.name})" in (ROOT / "docs/notebooks.md").read_text(encoding="utf-8")
    # JupyterLab opens nothing outside the folder that it was started in.
    assert set(re.findall(r"\]\(([^)]+)\)", prose)) <= {each.name for each in NOTEBOOKS}


@each_notebook
def test_no_cell_reads_a_name_that_two_cells_bind(notebook):
    """Or else rerunning it would show whichever ran last."""
    binders, borrowed = Counter(), set()
    for cell in cells(notebook, "code"):
        table = symtable("".join(cell["source"]), "cell", "exec")
        bound = {name.get_name() for name in table.get_symbols() if name.is_assigned()}
        binders.update(bound)
        borrowed |= globals_read(table) - bound
    assert [name for name in borrowed if binders[name] > 1] == []


def globals_read(table):
    own = {name.get_name() for name in table.get_symbols() if name.is_referenced() and name.is_global()}
    return own.union(*map(globals_read, table.get_children()))


@each_notebook
def test_saved_runs_are_as_their_scenarios_expect(notebook):
    assert b"not as the scenario expects" not in notebook.read_bytes()


def test_a_changed_value_shows_the_new_run_and_what_it_breaks(tmp_path):
    notebook = nbformat.read(ROOT / "notebooks/02-approval.ipynb", as_version=4)
    for cell in notebook.cells:
        cell.source = cell.source.replace("= 25", "= 19.99").replace('"crewai"', '"microsoft"')
        cell.source = cell.source.replace("../scenarios", (ROOT / "scenarios").as_posix())
    nbformat.write(notebook, copy := tmp_path / "varied.ipynb")
    assert regenerate(copy).returncode == 0
    assert b"PAID refund(A1, 19.99)" in copy.read_bytes()
    assert b"not as the scenario expects" in copy.read_bytes()


def test_regenerating_elsewhere_changes_no_byte(tmp_path):
    original = ROOT / "notebooks/06-false-evidence.ipynb"
    copy = Path(shutil.copy(original, tmp_path))
    copy.write_bytes(copy.read_bytes().replace(b"verifies", b"is stale"))
    assert regenerate(copy).returncode == 0
    assert copy.read_bytes() == original.read_bytes()


def test_a_notebook_that_fails_is_left_as_it_was(tmp_path):
    broken = (ROOT / "notebooks/06-false-evidence.ipynb").read_bytes().replace(b"import Harness", b"import Nothing")
    (copy := tmp_path / "broken.ipynb").write_bytes(broken)
    result = regenerate(copy)
    assert (result.returncode, copy.read_bytes()) == (1, broken)
    assert "left as they were: broken.ipynb" in result.stderr


def test_pytest_fails_a_stale_output_with_no_option_given(pytester):
    shutil.copy(ROOT / "notebooks/conftest.py", pytester.path)
    saved = (ROOT / "notebooks/06-false-evidence.ipynb").read_bytes()
    (pytester.path / "stale.ipynb").write_bytes(saved.replace(b"<b>PAID refund(A1, 2500)", b"<b>PAID refund(A1, 25)"))
    assert pytester.runpytest_subprocess("-n", "2").parseoutcomes()["failed"] == 1
