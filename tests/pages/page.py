from playwright.sync_api import expect


class Page:
    """What every page has in common. No script may fail, or ask for an address outside `base`."""

    def __init__(self, page, base, path):
        self.page, self._base = page, base
        self._failures, self.requests = [], []
        self._listeners = {
            "pageerror": lambda error: self._failures.append(str(error)),
            "dialog": lambda dialog: (self._failures.append(dialog.message), dialog.dismiss()),
            "console": lambda line: "Security Policy" in line.text and self._failures.append(line.text),
            "request": lambda request: self.requests.append(request),
        }
        for event, listener in self._listeners.items():
            page.on(event, listener)
        page.goto(f"{base}/{path}")
        self.settle()

    def stop_listening(self):
        for event, listener in self._listeners.items():
            self.page.remove_listener(event, listener)

    def check_conduct(self):
        assert self._failures == []
        assert all(request.url.startswith(f"{self._base}/") for request in self.requests)

    def settle(self):
        expect(self.page.locator("main")).to_have_attribute("aria-busy", "false")

    def reload(self):
        self.page.reload()
        self.settle()

    def text(self, selector):
        self.settle()
        return " ".join(self.page.locator(selector).inner_text().split())

    @property
    def scrolls_sideways(self):
        self.settle()
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
