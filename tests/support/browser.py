"""Headless Chromium, and tabs that remember what went wrong in them."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.prometheus import program

PATIENCE_MS = 60_000
DESKTOP = {"width": 1280, "height": 900}
PHONE = {"width": 375, "height": 740}

_ALL_DRAWN = """() => {
    const charts = [...document.querySelectorAll("[data-chart]")];
    return charts.length > 0 && charts.every((chart) => chart.querySelector(".trace path"));
}"""


@contextmanager
def chromium():
    """One page, which each `Tab` takes in turn: a new window costs seconds, plotly's start too."""
    path = program("chromium", "chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser.new_page()
        browser.close()


class Tab:
    """`page` is Playwright's; `errors` are the console's; `requests` are all addresses fetched."""

    def __init__(self, browser, url, viewport=DESKTOP, color_scheme="light"):
        self.errors, self.requests = [], []
        self.page = browser
        self.page.set_viewport_size(viewport)
        self.page.emulate_media(color_scheme=color_scheme)
        self.page.set_default_timeout(PATIENCE_MS)
        self._listeners = {
            "console": self._note_console,
            "pageerror": lambda error: self.errors.append(str(error)),
            "request": lambda request: self.requests.append(request.url),
        }
        for event, listener in self._listeners.items():
            self.page.on(event, listener)
        self.page.goto(url)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for event, listener in self._listeners.items():
            self.page.remove_listener(event, listener)
        self.page.goto("about:blank")

    def _note_console(self, message):
        if message.type in ("error", "warning"):
            self.errors.append(message.text)

    def wait_until(self, script):
        # Playwright's own wait_for_function needs eval, which the page's policy forbids.
        for _ in range(PATIENCE_MS // 100):
            if self.page.evaluate(script):
                return
            self.page.wait_for_timeout(100)
        raise AssertionError(f"Timed out waiting for {script}; errors: {self.errors}")

    def wait_for_charts(self):
        self.wait_until(_ALL_DRAWN)

    def traces(self, chart):
        """The y values of each line that plotly holds for a chart, by name."""
        script = "(chart) => Object.fromEntries(chart.data.map((trace) => [trace.name, trace.y]))"
        return self.page.locator(f'[data-chart="{chart}"]').evaluate(script)

    def text(self, selector):
        return self.page.locator(selector).first.text_content()
