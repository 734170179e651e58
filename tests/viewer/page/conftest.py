import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.postgres.server import new_stores

expect.set_options(timeout=30_000)


@pytest.fixture
def db(request, tmp_path):
    """The page does not know the backend, so only a test that asks for it runs on PostgreSQL."""
    if getattr(request, "param", None) == "postgres":
        with new_stores() as new_url:
            yield new_url()
    else:
        yield str(tmp_path / "store.db")


# Playwright holds the thread's event loop, which other modules' tests need back.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs the program chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visit(browser, start):
    """Opens a view. The test fails if a script does, or if the page asks any other address."""
    page = browser.new_page(
        viewport={"width": 1200, "height": 800}, locale="en-GB", timezone_id="Asia/Shanghai"
    )
    faults, asked, addresses = [], [], []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("request", lambda request: asked.append(request.url))

    def visit_(view="search", **options):
        if options or not addresses:
            addresses.append(start(**options))
        page.goto(f"{addresses[-1]}#{view}")
        expect(page.locator("main[aria-busy=false]")).to_have_attribute(
            "data-view", view.partition("?")[0]
        )
        return page

    yield visit_
    page.close()
    assert faults == []
    assert [url for url in asked if not url.startswith((*addresses, "data:"))] == []
