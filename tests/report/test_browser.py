"""The page in Chromium. With REPORT_SCREENSHOTS=DIR, pictures of it are left there."""

import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from imagegen.report.page import page

pytestmark = pytest.mark.rig


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or pytest.fail("Chromium is not installed: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, and fails afterwards if it had an error or asked for anything but itself."""
    tab, faults = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True), []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def show(text, fragment=""):
        (tmp_path / "report.html").write_text(text)
        tab.goto("about:blank")
        tab.goto((tmp_path / "report.html").as_uri() + fragment)
        return tab

    yield show
    tab.close()
    assert faults == []


def picture(tab, name, **options):
    if folder := os.environ.get("REPORT_SCREENSHOTS"):
        tab.screenshot(path=f"{folder}/{name}.png", **options)


@pytest.mark.parametrize("size", ["six", "six_hundred"])
def test_filter_sort_and_open(request, show, made_up_builds, size):
    matrix = request.getfixturevalue(size)
    builds = made_up_builds(matrix)
    tab = show(page([matrix], builds))
    lit = tab.locator(".cell:not(.dim)")
    assert lit.count() == len(matrix.images)
    assert tab.evaluate("[...document.querySelectorAll('html, .scroll')].every(e => e.scrollWidth <= e.clientWidth)")
    picture(tab, size, full_page=True)

    tab.fill("#search", "python=3.12 torch=2.1.1")
    assert lit.count() == sum((i.cell["python"], i.cell["torch"]) == ("3.12", "2.1.1") for i in matrix.images)
    tab.click("#clear")
    tab.click("[data-verdict=ok]")
    assert lit.count() == sum(image.verdict == "ok" for image in matrix.images)
    tab.click("#clear")
    tab.click("[data-sort=size]")
    assert tab.locator("tr[data-id]").first.get_attribute("data-id") == max(builds, key=lambda b: b.size or 0).id

    tab.click(".cell.failed")
    assert "RUN finish failed" in tab.inner_text("dialog")
    assert tab.locator("dialog .track").count() == len(builds[1].steps)
    assert tab.url.endswith(f"#image={builds[1].id}")
    picture(tab, f"{size}-image")
    tab.keyboard.press("Escape")
    assert not tab.is_visible("dialog")

    tab.emulate_media(color_scheme="dark")
    tab.set_viewport_size({"width": 390, "height": 1400})
    tab.evaluate("scrollTo(0, 0)")
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    picture(tab, f"{size}-phone")


def test_a_finding_shows_its_images_and_a_link_opens_one(show, six):
    [refused] = [image for image in six.images if image.verdict == "incompatible"]
    tab = show(page([six]), f"#image={refused.id}")
    assert refused.findings[0].fix in tab.inner_text("dialog")
    tab.click(".close")
    tab.locator(".error [data-finding]").first.click()
    assert tab.locator(".cell:not(.dim)").get_attribute("data-id") == refused.id


@settings(max_examples=15)
@given(data=st.data())
def test_a_users_text_stays_text(show, page_with, awkward_text, data):
    text = data.draw(awkward_text)
    tab = show(page_with(text))
    tab.locator(".cell").first.click()
    for selector in ("h1", "dialog h3", "dialog .reason", "dialog .steps code", "dialog dt"):
        assert tab.locator(selector).first.text_content() == text
    assert (tab.locator("img").count(), tab.locator("script").count()) == (0, 2)
