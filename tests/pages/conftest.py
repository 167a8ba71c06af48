import json
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from demur import demo
from demur_model.runtime import version_of
from tests.pages.playground import CLEAR, Playground
from tests.pages.review import MARKUP
from tests.support.programs import ROOT, require_program
from tests.support.server import PATIENCE, Server, wait_for
from tests.support.voting_model import voting_model


class Site(Server):
    """A folder of models and a store. Every row is drawn for review, so predicting fills the queue."""

    def __init__(self, folder):
        self.folder = folder
        examples = {"Clear": CLEAR, "Faint": {"left": [0.3, 0, 0], "right": [0, 0.2, 0]}}
        listed = [{"title": title, "instance": instance} for title, instance in examples.items()]
        (folder / "examples.json").write_text(json.dumps(listed + json.loads(demo.EXAMPLES.read_text())))
        env = {"DEMUR_AUDIT_SHARE": "1", "DEMUR_EXAMPLES": str(folder / "examples.json")}
        super().__init__(folder, "--store", folder / "store.db", "--default", "pair", env=env)

    def serve(self, name, content):
        """Adds or replaces a model, and returns the query that opens it."""
        (part := self.folder / f"{name}.part").write_bytes(content)
        part.replace(part.with_suffix(".onnx"))
        wait_for(lambda: self.http.get(f"/models/{name}").json().get("version") == version_of(content))
        return f"?model={name}"

    def ask(self, model, *instances, trial=True):
        body = {"instances": instances, "trial": trial}
        return self.http.post(f"/models/{model}/predict", json=body).raise_for_status().json()["predictions"]

    def queue(self, model, instances):
        """`instances` are by their ids."""
        return self.ask(model, *({"_id": name, **each} for name, each in instances.items()), trial=False)


@pytest.fixture(scope="session")
def site(tmp_path_factory, pump_model, media_model):
    folder, fixtures = tmp_path_factory.mktemp("models"), ROOT / "tests" / "fixtures"
    (folder / "votes.onnx").write_bytes(voting_model())
    (folder / "pair.onnx").write_bytes(voting_model(view_names=("left", "right")))
    (folder / "many.onnx").write_bytes(voting_model([MARKUP, "Crème", *(f"kind {n}" for n in range(118))]))
    signal = max(fixtures.glob("format-*/signal.onnx"))
    files = {"pump": pump_model, "media": media_model, "signal": signal, "digits": demo.MODEL}
    for name, path in files.items():
        shutil.copy(path, folder / f"{name}.onnx")
    with Site(folder) as running:
        yield running


@pytest.fixture
def server(site):
    """Its queue is empty."""
    yield site
    if any(model["waiting"] for model in site.http.get("/reviews").json()["models"]):
        left = site.http.get("/predictions?labelled=false&order=newest").json()["predictions"]
        labels = [{"prediction_id": each["prediction_id"], "cant_tell": True} for each in left]
        site.http.post("/feedback", json={"labels": labels}).raise_for_status()


# Not for the whole session: while it is open, Playwright's event loop keeps asyncio.run from working.
@pytest.fixture(scope="package")
def browser():
    path = require_program("chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as chromium:
        yield chromium


@pytest.fixture(scope="package")
def spare_pages(browser):
    """Each is alone in its context. A new one costs the browser twice as much as loading the page."""
    return []


@pytest.fixture
def visit(browser, spare_pages):
    """Opens a server's page, in a browser of its own or `beside` another page, and checks its conduct."""

    def put_back(opened, server):
        page = opened.page
        if not isinstance(server, Site) or len(page.context.pages) > 1:
            return page.context.close()
        opened.stop_listening()
        page.unroute_all(behavior="ignoreErrors")
        page.context.set_offline(False)
        page.goto(f"{server.url}/shared/icon.svg")
        page.evaluate("localStorage.clear(); sessionStorage.clear()")
        return spare_pages.append(page)

    with ExitStack() as stack:

        def open_page(server, kind=Playground, query="", width=1280, height=900, beside=None):
            if beside:
                page = beside.page.context.new_page()
            else:
                page = spare_pages.pop() if spare_pages else browser.new_context().new_page()
            page.set_default_timeout(PATIENCE * 1000)
            page.set_viewport_size({"width": width, "height": height})
            opened = kind(page, server.url, query)
            if not beside:
                stack.callback(put_back, opened, server)
            stack.callback(opened.check_conduct)
            return opened

        yield open_page
