from playwright.sync_api import expect


class Playground:
    """The page as a person uses it. Each reading first waits for the answer to the latest change."""

    def __init__(self, page, url):
        self.page, self._url = page, url
        self._failures, self._requests = [], []
        page.on("pageerror", lambda error: self._failures.append(str(error)))
        page.on("dialog", lambda dialog: (self._failures.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Security Policy" in line.text and self._failures.append(line.text))
        page.on("request", lambda request: self._requests.append(request))
        page.goto(url)
        self.settle()

    def check_conduct(self):
        assert self._failures == []
        assert all(request.url.startswith(f"{self._url}/") for request in self._requests)

    def settle(self):
        expect(self.page.locator("main")).to_have_attribute("aria-busy", "false")

    def view(self, name):
        return self.page.get_by_role("group", name=name, exact=True)

    def switch(self, name, on):
        self.view(name).get_by_role("switch").set_checked(on)

    def add_noise(self, name, level):
        self.view(name).get_by_role("slider").fill(str(level))

    def type(self, name, column, text):
        self.view(name).get_by_role("textbox", name=column, exact=True).fill(text)

    def paste_json(self, text):
        """Returns the note that the page shows beside the button."""
        if not self.page.locator("#json-text").is_visible():
            self.page.get_by_text("Paste or copy JSON").click()
        self.page.locator("#json-text").fill(text)
        self.page.get_by_role("button", name="Use this JSON").click()
        expect(self.page.locator("#json")).to_have_attribute("aria-busy", "false")
        return self.page.locator("#json-note").inner_text()

    @property
    def verdict(self):
        self.settle()
        return " ".join(self.page.get_by_role("status").inner_text().split())

    @property
    def sent(self):
        """The instance that the page last asked about."""
        self.settle()
        request = next(each for each in reversed(self._requests) if each.url.endswith("/predict"))
        return request.post_data_json["instances"][0]

    def table(self, name):
        """The rows of `classes`, `vacuity` or `sources`: each name with the texts after it."""
        self.settle()
        texts = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        rows = self.page.locator(f"#{name} tr").evaluate_all(texts)
        return {first: [cell for cell in cells if cell] for first, *cells in rows}

    @property
    def scrolls_sideways(self):
        self.settle()
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
