"""The manual's examples run, and its links lead somewhere."""

import os
import re
from pathlib import Path

import pytest

from pytest_loopgrid.results import CODES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)$", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.fixture
def as_user(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT / "tests/acceptance"), str(pytester.path)]))
    monkeypatch.setenv("SHOP_CORE_URL", "http://127.0.0.1:0")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:0/v1")
    return lambda *arguments: pytester.runpytest_subprocess("-p", "pytest_loopgrid", *arguments)


def test_the_python_on_every_page_runs(pytester, as_user):
    """Each page is one test module, but for blocks that begin with the name of the file that they are."""
    for page in PAGES[1:]:
        module = []
        for block in blocks(page, "python"):
            if named := re.match(r"# (\w+\.py)\n", block):
                (pytester.path / named[1]).write_text(block, encoding="utf-8")
            else:
                module.append(block)
        (pytester.path / f"test_{page.stem.replace('-', '_')}.py").write_text("\n".join(module), encoding="utf-8")
    result = as_user()
    assert result.ret == 0
    assert result.parseoutcomes()["passed"] >= len(PAGES)


def test_the_readme_shows_what_its_test_prints_and_how_to_mend_it(pytester, as_user):
    app, shop = blocks(PAGES[0], "python")
    key = re.search(r"Pass `(.+?)` to `send_refund`", PAGES[0].read_text(encoding="utf-8"))[1]
    mended = app.replace("send_refund(order, amount)", f"send_refund(order, amount, {key})")
    pytester.makepyfile(test_refunds=f"{app}\n{shop}", test_mended=mended)
    result = as_user()
    result.assert_outcomes(failed=1, passed=2)
    shown = blocks(PAGES[0], "text")[0]
    assert " ".join(shown.split()) in " ".join(result.stdout.str().split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]
    assert [path for path, _ in targets if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in targets if anchor and anchor not in anchors(path)] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text(encoding="utf-8")] == []


def test_every_finding_is_explained():
    assert re.findall(r"(?m)^### `(.+)`$", (ROOT / "docs/findings.md").read_text(encoding="utf-8")) == list(CODES)


def test_the_architecture_page_lists_the_tree():
    listed = re.findall(r"(?m)^\| `([\w.]+)/?` \|", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"))
    present = [path.name for path in (ROOT / "pytest_loopgrid").iterdir() if not path.name.startswith(("_", "py."))]
    assert sorted(listed) == sorted(present)
