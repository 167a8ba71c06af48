from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.playground.page import Playground
from tests.support.programs import require_program
from tests.support.server import PATIENCE


# Not for the whole session: while it is open, Playwright's event loop keeps asyncio.run from working.
@pytest.fixture(scope="module")
def browser():
    path = require_program("chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as chromium:
        yield chromium


@pytest.fixture
def visit(browser):
    """Opens a server's playground. At the end, no script may have failed or asked for another address."""
    with ExitStack() as stack:

        def open_page(server, width=1280, height=900):
            size = {"width": width, "height": height}
            page = stack.enter_context(browser.new_context(viewport=size)).new_page()
            page.set_default_timeout(PATIENCE * 1000)
            playground = Playground(page, server.url)
            stack.callback(playground.check_conduct)
            return playground

        yield open_page
