from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.pages.playground import Playground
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
    """Opens a server's page, in a browser of its own or `beside` another page, and checks its conduct."""
    with ExitStack() as stack:

        def open_page(server, kind=Playground, query="", width=1280, height=900, beside=None):
            if beside:
                context = beside.page.context
            else:
                context = stack.enter_context(
                    browser.new_context(viewport={"width": width, "height": height})
                )
                context.set_default_timeout(PATIENCE * 1000)
            opened = kind(context.new_page(), server.url, query)
            stack.callback(opened.check_conduct)
            return opened

        yield open_page
