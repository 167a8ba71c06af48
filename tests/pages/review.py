from playwright.sync_api import expect

from tests.pages.page import Page


class Review(Page):
    """The review page as a person uses it."""

    def __init__(self, page, base, query=""):
        super().__init__(page, base, f"review{query}")

    @property
    def row(self):
        """The `_id` of the row in view."""
        return self.page.locator("#row-title > bdi").inner_text()

    def look(self):
        """Takes the moment in which the page holds a key or a click to be a slip."""
        expect(self.page.locator("#picker")).to_be_visible()
        expect(self.page.locator("#picker")).to_be_enabled()

    def press(self, key):
        """Returns the row that it was pressed on."""
        self.look()
        row = self.row
        self.page.keyboard.press(key)
        return row

    def reload(self):
        self.page.reload()
        self.settle()

    def open_tab(self, name):
        self.page.get_by_role("navigation").get_by_role("link", name=name).click()
        expect(self.page.locator("nav [aria-current]")).to_have_text(name)
        self.settle()
