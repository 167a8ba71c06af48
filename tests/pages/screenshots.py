"""Retake the manual's pictures of the pages: `python -m tests.pages.screenshots`."""

import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import demur
from demur import demo
from tests.pages.playground import Playground
from tests.pages.review import Review
from tests.support.programs import ROOT, require_program
from tests.support.pumps import VIEWS, pump_table
from tests.support.server import Server

IMAGES = ROOT / "docs" / "images"


def playground(page):
    with Server(demo.MODEL, env={"DEMUR_EXAMPLES": str(demo.EXAMPLES)}) as server:
        opened = Playground(page, server.url, "")
        page.get_by_text("An ambiguous digit").click()
        opened.settle()
        page.screenshot(path=IMAGES / "playground.png")


def review(page, model, folder):
    """Six hundred labelled rows like the training rows, and then noisier ones."""
    with (
        Server(model, "--store", folder / "pump.db", env={"DEMUR_AUDIT_SHARE": "1"}) as server,
        demur.Client(server.url) as client,
    ):
        for seed, (rows, noise) in enumerate(((600, 1.8), (400, 3.0), (40, 3.0))):
            table = pump_table(rows, seed=10 + seed, noise=noise).with_row_index("_id", 1000 * seed)
            client.predict(table.drop("state"))
            if rows > 100:
                client.feedback([{"_id": row, "label": state} for row, state in table["_id", "state"].rows()])
        opened = Review(page, server.url)
        opened.sign("day shift").press("1")
        opened.settle()
        opened.look()
        page.screenshot(path=IMAGES / "review.png")
        opened.open_tab("Guarantees")
        page.screenshot(path=IMAGES / "review-guarantees.png")


def report(page, model, folder):
    demur.evaluate(model, pump_table(1000, seed=5, noise=1.8), report=folder / "report.html")
    page.goto((folder / "report.html").as_uri())
    page.screenshot(path=IMAGES / "report.png")


def main():
    with (
        tempfile.TemporaryDirectory() as name,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=require_program("chromium")) as browser,
    ):
        folder, options = Path(name), {"label": "state", "views": VIEWS, "max_error": 0.05}
        model = demur.train(pump_table(2400, noise=1.8), **options, output=folder / "pump.onnx").path
        playground(browser.new_page(viewport={"width": 1280, "height": 860}))
        review(browser.new_page(viewport={"width": 1100, "height": 680}), model, folder)
        report(browser.new_page(viewport={"width": 960, "height": 760}), model, folder)


if __name__ == "__main__":
    main()
