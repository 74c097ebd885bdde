"""Drive the live page in the Chromium or Firefox on PATH. The benchmark uses this too."""

import base64
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver.support.wait import WebDriverWait
from serving import TIMEOUT_SECONDS, encode_png

_CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-site-isolation-trials",  # with the next flag, tests reuse one renderer process
    "--disable-features=BackForwardCache,RenderDocument,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "ui.prefersReducedMotion": 1,
}
_CAMERA_SCRIPT = Path(__file__).with_name("fake_camera.js").read_text()
_VISIBLE_MATCHES = """[...document.querySelectorAll(arguments[0])]
    .filter((element) => element.checkVisibility({visibilityProperty: true}))"""
_MAX_TAB_STOPS = 40
_TRANSIENT_ERRORS = (
    exceptions.StaleElementReferenceException,
    exceptions.ElementClickInterceptedException,
    exceptions.ElementNotInteractableException,
)


def find_program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, f"{names[0]} is not on PATH; see CONTRIBUTING.md"
    return path


@contextmanager
def open_browser(name):
    """Yield a driver whose pages get their camera from `Page.show_frame`. It downloads nothing."""
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
    if name == "chromium":
        options, driver_class = webdriver.ChromeOptions(), webdriver.Chrome
        service = webdriver.ChromeService(find_program("chromedriver"))
        options.binary_location = find_program("chromium")
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        flags = [*_CHROMIUM_FLAGS, "--force-prefers-reduced-motion", *["--no-sandbox"] * is_root]
    else:
        options, driver_class = webdriver.FirefoxOptions(), webdriver.Firefox
        service = webdriver.FirefoxService(find_program("geckodriver"))
        options.binary_location, flags = find_program("firefox-esr", "firefox"), ["-headless"]
        options.preferences.update(_FIREFOX_PREFERENCES)
    options.arguments.extend(flags)
    options.enable_bidi = name == "firefox"  # Chromium's BiDi costs CPU for every request
    with driver_class(options, service) as driver:
        driver.set_script_timeout(TIMEOUT_SECONDS)
        if options.enable_bidi:
            driver.script.add_preload_script(_CAMERA_SCRIPT)
        yield driver


class Page:
    """The driver's current tab. Each method waits for its element or condition."""

    def __init__(self, driver):
        self.driver, self.run_script = driver, driver.execute_script

    def open_address(self, address, width=1000, height=900):
        driver, viewport = self.driver, {"width": width, "height": height}
        if isinstance(driver, webdriver.Chrome):
            metrics = {**viewport, "deviceScaleFactor": 1, "mobile": False}
            driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
            script = {"source": f"window.errors || ({_CAMERA_SCRIPT})()"}  # a tab may get it twice
            driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", script)
        else:
            context = driver.current_window_handle
            driver.browsing_context.set_viewport(context=context, viewport=viewport)
        driver.get(address)

    def wait_until(self, condition, description="a condition"):
        wait = WebDriverWait(self.driver, TIMEOUT_SECONDS, 0.1, _TRANSIENT_ERRORS)
        try:
            return wait.until(lambda _: condition())
        except exceptions.TimeoutException:
            state = self.run_script("return [document.body.innerText, window.errors]")
            raise AssertionError(f"Timed out waiting for {description}: {state}") from None

    def wait_for_matches(self, selector, expression, value=None):
        """Return the JavaScript `expression` of the visible `matches` and `value`, once truthy.

        It is polled inside the page, which costs far less than a WebDriver command per poll.
        """
        script = f"""const [, value, resolve] = arguments;
            const poll = () => {{
                const matches = {_VISIBLE_MATCHES}, result = {expression};
                result ? resolve(result) : setTimeout(poll, 50);
            }};
            poll();"""
        return self.wait_until(
            lambda: self.driver.execute_async_script(script, selector, value),
            f"{expression} for {selector} and {value!r}",
        )

    def get_texts(self, selector):
        """Return the text of each visible match."""
        return self.run_script(
            f"return {_VISIBLE_MATCHES}.map((each) => each.textContent)", selector
        )

    def wait_for_text(self, selector, text):
        self.wait_for_matches(selector, "matches.some((m) => m.textContent.includes(value))", text)

    def wait_for_count(self, selector, count):
        self.wait_for_matches(selector, "matches.length === value", count)

    def find_element(self, selector):
        return self.wait_for_matches(selector, "matches[0]")

    def click_element(self, selector):
        def try_click():
            expression = "(matches[0]?.scrollIntoView({block: 'center'}), matches[0])"
            self.wait_for_matches(selector, expression).click()
            return True

        self.wait_until(try_click, selector)

    def press_keys(self, *keys, modifier=None):
        """Type into whatever has the focus."""
        actions = webdriver.ActionChains(self.driver, 0)
        if modifier:
            actions.key_down(modifier).send_keys(*keys).key_up(modifier).perform()
        else:
            actions.send_keys(*keys).perform()

    def tab_to(self, selector, backward=False):
        """Press Tab until a match of `selector` has the focus."""
        for _ in range(_MAX_TAB_STOPS):
            if self.run_script("return document.activeElement.matches(arguments[0])", selector):
                return
            self.press_keys(webdriver.Keys.TAB, modifier=backward and webdriver.Keys.SHIFT)
        raise AssertionError(f"Tab does not reach {selector}")

    def assert_no_overflow(self):
        script = """return [...document.querySelectorAll("html, dialog, #selection-bar")].filter(
            (each) => each.scrollWidth > each.clientWidth || each.getBoundingClientRect().x < 0)"""
        assert self.run_script(script) == []

    def drag_pointer(self, *points, size=(320, 240), selector="#viewport"):
        """Press at the first of `points`, in pixels of an image of `size`; release at the last."""
        surface = self.find_element(selector)
        self.run_script("arguments[0].scrollIntoView({block: 'nearest'})", surface)
        actions, scale = webdriver.ActionChains(self.driver, 0), surface.size["width"] / size[0]
        for index, (x, y) in enumerate(points):
            offsets = round(scale * (x - size[0] / 2)), round(scale * (y - size[1] / 2))
            actions.move_to_element_with_offset(surface, *offsets)
            if index == 0:
                actions.click_and_hold()
        actions.release().perform()

    def show_frame(self, frame):
        """Put `frame` before the camera, and wait until the page has the server's result for it."""
        content = base64.b64encode(encode_png(frame.rgb)).decode()
        self.driver.execute_async_script("showImage(arguments[0]).then(arguments[1])", content)
