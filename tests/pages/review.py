from playwright.sync_api import expect

from tests.pages.page import Page

MARKUP = "<img src=x onerror=alert(1)>"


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

    def press_unheard(self, key):
        """The label is stored, but the connection goes before the reply comes."""

        def lose_reply(route):
            route.fetch()
            self.page.context.set_offline(True)
            route.abort()

        self.page.route("**/feedback", lose_reply, times=1)
        row = self.press(key)
        expect(self.page.locator("#trouble")).to_be_visible()
        return row

    def sign(self, name):
        self.page.get_by_label("Your name").click()
        self.page.keyboard.type(f"{name}\n")
        return self

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        self.settle()

    def search(self, text="", **choices):
        """Returns the summaries of the past answers that are found."""
        for name, choice in choices.items():
            self.page.locator(f"select[name={name}]").select_option(label=choice)
        self.page.get_by_label("_id or prediction_id").fill(text)
        self.page.keyboard.press("Enter")
        expect(self.page.locator("#found")).to_contain_text("answer")
        return self.page.locator(".record > summary")

    def open_tab(self, name):
        self.page.get_by_role("navigation").get_by_role("link", name=name).click()
        expect(self.page.locator("nav [aria-current]")).to_have_text(name)
        self.settle()
