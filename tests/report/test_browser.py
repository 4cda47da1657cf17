"""The report in a real browser."""

import os
import subprocess
import sys
from pathlib import Path
from zipfile import is_zipfile

import pytest
from browser import chromium

SUITE = """
import desk, pytest

@pytest.fixture
def shop(loopgrid):
    loopgrid.sandbox.replace("desk.pay", tool="refund")
    loopgrid.reviewer.approves()
    return loopgrid

def test_sweeps(shop):
    shop.sweep(lambda: desk.handle(shop.reviewer))

@pytest.mark.parametrize("number", range(12))
def test_pays(shop, number):
    shop.run(lambda: desk.handle(shop.reviewer))

@pytest.mark.loopgrid(expect="unrecorded-effect")
def test_forgets(shop):
    shop.run(lambda: [desk.decide(), desk.pay("A1", 25)])

@pytest.mark.xfail
def test_races(shop):
    shop.only_fault = "effect:refund:overlap"
    shop.sweep(lambda: desk.execute(desk.decide()), redeliver=True)

ORDERS = {
    "markup": "<img src=x onerror=alert(1)><script>",
    "url": "https://shop.example/orders/" + "a1b2c3" * 200,
    "hebrew": "\\u05d4\\u05d6\\u05de\\u05e0\\u05d4",
}

@pytest.mark.parametrize("kind", ORDERS)
def test_overpays(shop, kind):
    shop.run(lambda: desk.execute(desk.decide(ORDERS[kind]), ORDERS[kind], 2500))
"""
LEFT_EDGES = """(cell, words) => words.map(word => {
    const node = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT).nextNode(), range = new Range()
    range.setStart(node, node.data.indexOf(word))
    range.setEnd(node, node.data.indexOf(word) + word.length)
    return range.getBoundingClientRect().left
})"""
CUT_OFF = """() => [...document.querySelectorAll('td, a, code, b')]
    .filter(each => each.getBoundingClientRect().right > innerWidth).map(each => each.innerText)"""


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "test_shop.py").write_text(SUITE)
    (folder / "test_other.py").write_text("def test_nothing(loopgrid): ...")
    paths = os.pathsep.join(map(str, Path(__file__).parents[1:3]))
    command = [sys.executable, "-m", "pytest", "-pno:nbval", "-pno:faker", "--loopgrid-report=out"]
    subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, timeout=120)
    with chromium() as browser:
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url := (folder / "out/index.html").as_uri())
        assert requests == [url]
        yield page


@pytest.fixture
def page(loaded):
    loaded.set_viewport_size({"width": 1000, "height": 700})
    loaded.evaluate("window.closedAtFirst ??= [...document.querySelectorAll('details:not([open])')]")
    loaded.evaluate("closedAtFirst.forEach(each => each.open = false)")
    return loaded


@pytest.mark.parametrize(("scheme", "ink"), [("light", "rgb(0, 0, 0)"), ("dark", "rgb(255, 255, 255)")])
def test_it_reads_in_light_and_dark_and_text_stays_text(page, scheme, ink):
    page.emulate_media(color_scheme=scheme)
    offence = page.locator("tr.marked", has_text="<img src=x onerror=alert(1)><script>")
    assert offence.is_visible()
    assert offence.evaluate("row => getComputedStyle(row).color") == ink
    assert page.locator("script, img").count() == 0


@pytest.mark.parametrize("width", [390, 720, 1000])
def test_nothing_is_pushed_out_of_view(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    page.evaluate("closedAtFirst.forEach(each => each.open = true)")
    assert page.evaluate(CUT_OFF) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    offence = page.locator("tr.marked", has_text="https://")
    assert ", 2500)" in offence.inner_text()
    assert offence.get_by_text("tool_executed").is_visible()
    assert page.get_by_role("link", name="download").first.is_visible()


def test_right_to_left_text_keeps_the_arguments_in_order(page):
    word = "\u05d4\u05d6\u05de\u05e0\u05d4"
    tool, order, amount = page.locator("tr.marked b", has_text=word).evaluate(LEFT_EDGES, ["refund", word, "2500"])
    assert tool < order < amount


@pytest.mark.parametrize("width", [390, 1000])
def test_overlapping_deliveries_stand_side_by_side_in_order_of_time(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    page.locator("summary", has_text="test_races").click()
    second, first = (each.bounding_box() for each in page.locator(".busy", has_text="PAID").all())
    assert first["x"] + first["width"] <= second["x"] + 1
    assert first["y"] > second["y"]


def test_real_findings_come_first_and_each_leads_to_its_test(page):
    assert page.locator(".index td:first-child").all_inner_texts() == [
        "wrong-arguments",
        "duplicate-effect",
        "unrecorded-effect (expected)",
    ]
    told = page.locator(".test", has_text="test_forgets").get_by_text("PAID refund")
    assert not told.is_visible()
    page.get_by_role("link", name="test_forgets").click()
    told.wait_for(timeout=5000)


def test_a_failure_shows_its_command(page):
    assert page.get_by_text("pytest 'test_shop.py::test_overpays[url]'").is_visible()


def test_passing_tests_are_folded_by_file_and_a_bundle_downloads(page):
    groups = page.locator(".group > summary")
    assert [each.split()[1:] for each in groups.all_inner_texts()] == [
        ["1", "passed", "test_other.py"],
        ["14", "passed", "test_shop.py"],
    ]
    assert not page.get_by_text("test_sweeps").is_visible()
    groups.last.click()
    page.get_by_text("test_sweeps").click()
    assert page.get_by_text("evidence write").first.is_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="download").first.click()
    assert is_zipfile(download.value.path())
