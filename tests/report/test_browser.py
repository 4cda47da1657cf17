"""The report in a real browser."""

from pathlib import Path
from zipfile import is_zipfile

from browser import chromium


def test_the_report_reads_in_light_and_dark_and_loads_nothing(report):
    with chromium() as browser:
        report()
        for scheme, ink in ("light", "rgb(0, 0, 0)"), ("dark", "rgb(255, 255, 255)"):
            page, requests = browser.new_page(color_scheme=scheme, viewport={"width": 800, "height": 600}), []
            page.on("request", lambda request, seen=requests: seen.append(request.url))
            page.goto(url := Path("out/index.html").absolute().as_uri())
            assert requests == [url]
            assert page.locator("script, img").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

            offence = page.locator("tr.marked")
            assert offence.is_visible()
            assert "<script>alert(1)</script>" in offence.inner_text()
            assert offence.evaluate("row => getComputedStyle(row).color") == ink

        assert not page.get_by_text("evidence write").is_visible()
        page.get_by_text("test_b_sweeps").click()
        assert page.get_by_text("evidence write").is_visible()
        with page.expect_download() as download:
            page.get_by_role("link", name="download").first.click()
        assert is_zipfile(download.value.path())
