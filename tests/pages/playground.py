from playwright.sync_api import expect

from tests.pages.page import Page

CLEAR = {"left": [6, 1, 0], "right": [2, 0, 0]}


class Playground(Page):
    """The page as a person uses it. Each reading first waits for the answer to the latest change."""

    def view(self, name):
        return self.page.get_by_role("group", name=name, exact=True)

    def switch(self, name, on):
        self.view(name).get_by_role("switch").set_checked(on)

    def add_noise(self, name, level):
        self.view(name).get_by_role("slider").fill(str(level))

    def type(self, name, column, text):
        self.field(name, column).fill(text)

    def field(self, name, column):
        return self.view(name).get_by_role("textbox", name=column, exact=True)

    def paste(self, text):
        """Into whatever has the focus."""
        self.page.context.grant_permissions(["clipboard-write"])
        self.page.evaluate("text => navigator.clipboard.writeText(text)", text)
        self.page.keyboard.press("ControlOrMeta+v")
        expect(self.page.locator("#json")).not_to_have_attribute("aria-busy", "true")

    def paste_json(self, text):
        """Returns the note that the page shows beside the button."""
        if not self.page.locator("#json-text").is_visible():
            self.page.get_by_text("Paste a row, or copy").click()
        self.page.locator("#json-text").fill(text)
        self.page.get_by_role("button", name="Use this", exact=True).click()
        expect(self.page.locator("#json")).to_have_attribute("aria-busy", "false")
        return self.page.locator("#json-note").inner_text()

    @property
    def verdict(self):
        return self.text("#verdict")

    @property
    def sent(self):
        """The instance that the page last asked about."""
        self.settle()
        request = next(each for each in reversed(self.requests) if each.url.endswith("/predict"))
        return request.post_data_json["instances"][0]

    def table(self, name):
        """The rows of `classes`, `vacuity` or `sources`: each name with the texts after it."""
        self.settle()
        texts = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        rows = self.page.locator(f"#{name} tr").evaluate_all(texts)
        return {first: [cell for cell in cells if cell] for first, *cells in rows}
