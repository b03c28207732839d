"""Real Chromium and Firefox on the page that a real `kdp map` serves."""

import os
import subprocess
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from tests.support.programs import launched, require
from tests.support.waiting import wait_for

PROXY_HOST = "phone.localhost"  # Both browsers take any such name for loopback.
CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE {PROXY_HOST}",
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "fission.autostart": False,  # Fewer processes to start.
    "dom.ipc.processPrelaunch.enabled": False,
}
PREPARE = """async () => {
  window.errors = [];
  for (const type of ['error', 'unhandledrejection', 'securitypolicyviolation']) {
    addEventListener(type, (e) => errors.push(String(e.message ?? e.reason ?? e.blockedURI)));
  }
  const load = (name) => import(new URL(name, location));
  window.modules = { ...await load('state.js'), ...await load('actions.js') };
}"""


# Given both paths, selenium downloads nothing.
@contextmanager
def chromium(profile):
    options = webdriver.ChromeOptions()
    options.binary_location, driver = require("chromium", "chromedriver")
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)
    for flag in [*CHROMIUM_FLAGS, f"--user-data-dir={profile}", *as_root]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield Page(browser)


@contextmanager
def firefox(profile):
    options = webdriver.FirefoxOptions()
    options.binary_location, driver = require("firefox-esr", "geckodriver")
    options.add_argument("-headless")
    options.enable_bidi = True  # For a window as narrow as a phone.
    for name, value in FIREFOX_PREFERENCES.items():
        options.set_preference(name, value)
    environment = os.environ | {"HOME": str(profile), "TMPDIR": str(profile)}
    with webdriver.Firefox(options, webdriver.FirefoxService(driver, env=environment)) as browser:
        yield Page(browser)


@contextmanager
def kdp_map(*args):
    """Yield a function that returns the next link that `kdp *args` prints."""
    with launched(*args, stdout=subprocess.PIPE) as process:
        yield lambda: process.stdout.readline().strip()
    assert process.returncode == 0


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, link, width=1400, height=860):
        self.browser.get("about:blank")
        self.resize(width, height)
        self.browser.get(link)
        self.await_start()

    def await_start(self):
        if self.browser.name == "firefox":  # Its classic scripts get modules of their own.
            self.browser.script.execute(PREPARE)
        else:
            self.browser.execute_script(f"return ({PREPARE})()")
        wait_for(lambda: self.text("#ask, #trouble, #sign-in"))

    def resize(self, width, height, density=1):
        if self.browser.name == "firefox":
            size, tab = {"width": width, "height": height}, self.browser.current_window_handle
            self.browser.browsing_context.set_viewport(context=tab, viewport=size)
        else:
            metrics = {"width": width, "height": height, "deviceScaleFactor": density}
            command = "Emulation.setDeviceMetricsOverride"
            self.browser.execute_cdp_cmd(command, metrics | {"mobile": False})

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def run(self, script, *args):
        """Run a function's body that can see `state`, `render` and the three panes."""
        names = "const { state, render, mine, heads, theirs } = window.modules;"
        return self.browser.execute_script(names + script, *args)

    def texts(self, selector):
        """Return the text of each visible element."""
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
            ".map(e => e.textContent.replaceAll('\\u00a0', ' '))",
            selector,
        )

    def text(self, selector):
        return "".join(self.texts(selector))

    def press(self, *keys):
        ActionChains(self.browser, duration=0).send_keys(*keys).perform()

    def has_focus(self, selector):
        script = "return document.activeElement.matches(arguments[0])"
        return self.browser.execute_script(script, selector)

    def search(self, text, scope="within_m 1000"):
        self.browser.execute_script(
            "for (const [id, value] of [['text', arguments[0]], ['range', arguments[1]]]) {"
            "  const field = Object.assign(document.getElementById(id), { value });"
            "  field.dispatchEvent(new Event('input', { bubbles: true })); }"
            "document.querySelector('#text').focus()",
            text,
            scope,
        )
        self.press(Keys.ENTER)
        self.settle()

    def settle(self):
        wait_for(lambda: not self.texts("body.asking"))

    def click(self, pane, lat, lon, *, right_px=0, double=False):
        x, y = self.run(
            f"const {{ view, canvas }} = {pane}; canvas.scrollIntoView({{ block: 'nearest' }});"
            "const [x, y] = view.pixel(arguments[0]), box = canvas.getBoundingClientRect();"
            "return [box.x + x, box.y + y];",
            [lon, lat],
        )
        actions = ActionChains(self.browser, duration=0)
        pointer = actions.w3c_actions.pointer_action.move_to_location(round(x + right_px), round(y))
        pointer.double_click() if double else pointer.click()
        actions.perform()
        self.settle()

    def colour(self, pane, lat, lon):
        """Return the red, green and blue that a point is drawn in, or None if it is not in view."""
        return self.run(
            f"const {{ view, pen }} = {pane}, pixel = view.pixel(arguments[0]);"
            "if (!view.shows(pixel)) return null;"
            "return Array.from(pen.context.getImageData(...pixel, 1, 1).data).slice(0, 3);",
            [lon, lat],
        )

    def requested(self):
        """Return the URL of everything that the page has loaded."""
        script = "return performance.getEntriesByType('resource').map(entry => entry.name)"
        return self.browser.execute_script(script)

    def errors(self):
        return self.browser.execute_script("return window.errors.splice(0)")
