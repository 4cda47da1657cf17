"""The notebooks in real JupyterLab, untrusted as on a fresh clone."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import desk
import nbformat
import pytest
from browser import chromium
from nbformat.sign import NotebookNotary
from playwright.sync_api import expect

from pytest_loopgrid import Harness

KERNEL = {"name": "python3", "display_name": "Python 3"}
OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    shutil.copytree(Path(__file__).parents[2] / "notebooks", home / "notebooks")
    return home


@pytest.fixture(scope="module")
def open_notebook(home):
    folders = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
    environment = os.environ | dict.fromkeys(folders, str(home)) | {"JUPYTER_TOKEN": secrets.token_hex()}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    command += ["--log-level=ERROR", *OFFLINE, "notebooks"]
    with chromium() as browser, subprocess.Popen(command, cwd=home, env=environment) as server:
        try:
            deadline = time.monotonic() + 60
            while not [*home.glob("jpserver-*-open.html")]:
                assert server.poll() is None, "JupyterLab stopped"
                assert time.monotonic() < deadline, "JupyterLab did not start"
                time.sleep(0.1)
            address = json.loads(next(home.glob("jpserver-*.json")).read_bytes())

            def open_notebook(name):
                page = browser.new_page(viewport={"width": 1200, "height": 1000})
                page.set_default_timeout(60_000)
                page.goto(f"{address['url']}doc/tree/{name}?token={address['token']}")
                page.locator("#jp-main-statusbar").get_by_text("| Idle").wait_for()
                return page

            yield open_notebook
        finally:
            server.terminate()


def test_the_playgrounds_buttons_change_the_evidence(open_notebook):
    page = open_notebook("playground.ipynb")
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
    result = page.locator(".widget-html-content")

    page.get_by_role("button", name="Approve").click()
    result.get_by_text("PAID refund(A1, 25)").wait_for()
    assert "Evidence complete" in result.inner_text()

    page.get_by_role("button", name="Reject").click()
    result.get_by_text("Rejected by human reviewer").wait_for()
    assert "PAID" not in result.inner_text()

    page.get_by_label("Fault").select_option("approval cannot be written")
    page.get_by_role("button", name="Approve").click()
    result.get_by_text("not signed: human_approved").wait_for()

    def rerun(words, typed=""):
        cell = page.locator(".jp-CodeCell", has_text=words).first
        before = cell.locator(".jp-InputPrompt").inner_text()
        cell.locator(".cm-content").click()
        page.keyboard.press("Control+End")
        page.keyboard.insert_text(typed)
        page.keyboard.press("Control+Enter")
        expect(cell.locator(".jp-InputPrompt")).not_to_have_text(re.compile(rf"{re.escape(before)}|\*"), timeout=60_000)

    rerun("class Controls")
    rerun("FAULTS = {", '\nFAULTS["provider declines"] = lambda loopgrid, amount: 1 / 0')
    page.get_by_label("Fault").select_option("provider declines")
    page.get_by_role("button", name="Approve").click()
    result.get_by_text("ZeroDivisionError").wait_for()

    page.get_by_label("Fault").select_option("nothing goes wrong")
    page.get_by_label("Amount").fill("")
    page.get_by_label("Amount").press_sequentially("19.99")
    page.get_by_role("button", name="Approve").click()
    result.get_by_text("PAID refund(A1, 19.99)").wait_for()
    page.close()


SLOW_SWEEP = """\
from pytest_loopgrid import Harness
from pytest_loopgrid.runtime.clock import real_sleep

def app():
    real_sleep(0.3)
    loopgrid.reviewer("A1"), loopgrid.reviewer("A2"), loopgrid.reviewer("A3")

with Harness(evidence=False) as loopgrid:
    loopgrid.reviewer.approves()
    sweep = loopgrid.sweep(app)
sweep"""


def test_a_sweep_shows_its_progress_and_a_link_opens_its_notebook(open_notebook, home):
    cells = [nbformat.v4.new_code_cell(SLOW_SWEEP), nbformat.v4.new_markdown_cell("[next](07-sweep.ipynb)")]
    saved = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL})
    nbformat.write(saved, home / "notebooks/slow.ipynb")
    page = open_notebook("slow.ipynb")
    page.locator(".cm-content").first.click()
    page.keyboard.press("Control+Enter")
    output = page.locator(".jp-OutputArea")
    output.get_by_text(re.compile(r"Sweeping: \d+ of \d+ runs")).wait_for()
    output.get_by_text("no findings").wait_for()
    assert "Sweeping" not in output.inner_text()
    page.get_by_role("link", name="next").click()
    page.wait_for_url("**/07-sweep.ipynb*")
    page.close()


@pytest.mark.parametrize("trusted", [False, True])
def test_a_saved_run_keeps_its_mark_and_its_text(open_notebook, home, trusted):
    order = "$5 or $6 <img src=x>"
    with Harness() as harness:
        harness.expect("wrong-arguments")
        harness.sandbox.replace("desk.pay", tool="refund")
        run = harness.run(lambda: desk.execute(desk.decide(), order))
    output = nbformat.v4.new_output("display_data", run._repr_mimebundle_())
    saved = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("run", outputs=[output])])
    saved.metadata.kernelspec = KERNEL
    saved.cells.append(nbformat.v4.new_markdown_cell("$x$"))
    if trusted:
        with NotebookNotary(data_dir=str(home)) as notary:
            notary.sign(saved)
    nbformat.write(saved, home / f"notebooks/{trusted}.ipynb")

    page = open_notebook(f"{trusted}.ipynb")
    page.locator("mjx-container").first.wait_for()
    offence = page.locator(".jp-OutputArea tr", has_text="wrong-arguments")
    assert f"PAID refund({order}, 25)" in offence.inner_text()
    assert offence.evaluate("row => getComputedStyle(row).backgroundColor") == "rgba(248, 81, 73, 0.13)"
