import os
import shutil
from pathlib import Path

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.conf import settings
from django.db import connections
from playwright.sync_api import expect, sync_playwright

from tests.support.projects import create_session_key

PHONE = {"viewport": {"width": 390, "height": 760}, "is_mobile": True, "has_touch": True}
# A name that is not localhost, so that pages are not a secure context, as over plain HTTP on a LAN.
INSECURE_HOST = "duologue.test"
DISABLED_FEATURES = [
    # These start renderer processes that no test uses, three for each context.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "SpareRendererForSitePerProcess"),
    # From Playwright's own --disable-features, which a second one replaces.
    *("AimEnabled", "AvoidCorsURLLoaderRestartOnRedirect", "AvoidUnnecessaryBeforeUnloadCheckSync"),
    *("DestroyProfileOnBrowserClose", "HttpsFirstBalancedModeAutoEnable", "HttpsUpgrades", "LensOverlay"),
    *("MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints", "PaintHolding", "PreconnectToSearch"),
    "ThirdPartyStoragePartitioning",
]

# A `.citation` repeats the action of its utterance's bubble, and a label that of its control.
_FIND_UNFOCUSABLE_CONTROLS = """() => [...document.querySelectorAll("body *:not(.citation, label)")]
  .filter((element) => element.checkVisibility() && element.tabIndex < 0)
  .filter((element) => getComputedStyle(element).cursor === "pointer")
  .filter((element) => getComputedStyle(element.parentElement).cursor !== "pointer")
  .filter((element) => !element.querySelector("a[href], button"))
  .map((element) => element.outerHTML.slice(0, 200))"""

expect.set_options(timeout=20_000)


class Browser:
    def __init__(self, chromium):
        self._chromium = chromium
        self.errors = []

    def open_page(self, url=None, user=None, *, locale="en-GB", load_axe=False, **options):
        """Opens a page in a new browser context. A script error or a blocked resource fails the test."""
        context = self._chromium.new_context(locale=locale, **{"viewport": {"width": 1280, "height": 800}, **options})
        context.set_default_timeout(20_000)
        if load_axe:  # once for the context, which is faster than sending it to each page
            context.add_init_script(AXE_SCRIPT)
        context.on("weberror", lambda error: self.errors.append(str(error.error)))
        context.on(
            "console", lambda message: "Content Security Policy" in message.text and self.errors.append(message.text)
        )
        if user:
            origin = "/".join(url.split("/")[:3])
            context.add_cookies(
                [{"name": settings.SESSION_COOKIE_NAME, "value": create_session_key(user), "url": origin}]
            )
        page = context.new_page()
        if url:
            page.goto(url)
        return page


def check_layout(page, name):
    """Asserts that `page` has no horizontal overflow. Saves `name`.png in DUOLOGUE_SCREENSHOTS, if that is set."""
    if screenshot_directory := os.environ.get("DUOLOGUE_SCREENSHOTS"):
        page.screenshot(path=Path(screenshot_directory, f"{name}.png"), full_page=not page.locator(".in-room").count())
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], name
    assert not page.evaluate(
        "[...document.querySelectorAll('.figures > *')].some((tile) => tile.scrollWidth > tile.clientWidth)"
    ), name


def find_accessibility_violations(page):
    """Returns axe-core's serious and critical findings, and the clickable elements that Tab cannot reach.

    `page` must have been opened with `load_axe`.
    """
    violations = page.evaluate("axe.run({resultTypes: ['violations']}).then((results) => results.violations)")
    findings = [
        (violation["id"], node["html"], node["failureSummary"])
        for violation in violations
        for node in violation["nodes"]
        if node["impact"] in ("serious", "critical")
    ]
    return findings + [("not-focusable", html) for html in page.evaluate(_FIND_UNFOCUSABLE_CONTROLS)]


def click_and_wait_for_load(locator):
    """Playwright finds a control before the page's deferred scripts have run, and does not wait for the next page's."""
    locator.page.wait_for_load_state()
    locator.click()
    locator.page.wait_for_load_state()


def click_button(page, name):
    click_and_wait_for_load(page.get_by_role("button", name=name, exact=True))


def click_link(page, name):
    click_and_wait_for_load(page.get_by_role("link", name=name, exact=True).first)


def send_message(page, text):
    page.locator("#draft").fill(text)
    expect(page.locator("#send")).to_be_enabled()
    page.locator("#draft").press("Enter")


@pytest.fixture(scope="module")
def chromium():
    """Not for the whole session: Playwright's event loop in this thread would break other modules' `asyncio.run`."""
    executable_names = [os.environ.get("DUOLOGUE_BROWSER", "chromium"), "chromium-browser", "google-chrome"]
    executable_path = next(filter(None, map(shutil.which, executable_names)), None)
    if not executable_path:
        pytest.skip("Chromium is not installed; or set DUOLOGUE_BROWSER")
    arguments = [
        f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1, MAP localhost 127.0.0.1",
        "--no-proxy-server",
        f"--disable-features={','.join(DISABLED_FEATURES)}",
    ]
    with sync_playwright() as playwright:
        with playwright.chromium.launch(executable_path=executable_path, args=arguments) as instance:
            yield instance
        connections.close_all()


@pytest.fixture
def browser(chromium):
    browser_wrapper = Browser(chromium)
    yield browser_wrapper
    for context in chromium.contexts:
        context.close()
    assert browser_wrapper.errors == []
