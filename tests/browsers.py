"""Real browsers for tests, driven over WebDriver. With FUSEIR_TEST_STRICT=1 a missing one fails the test."""

import os
import shutil
import sys
from pathlib import Path

from real import missing
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

PROGRAMS = {
    "chromium": (("chromium", "chromium-browser", "google-chrome"), "chromedriver"),
    "firefox": (("firefox-esr", "firefox"), "geckodriver"),
}
WIDE, NARROW = (1400, 900), (360, 700)
_WATCH = """() => {
  window.faults = [];
  addEventListener("error", (event) => faults.push(event.message ?? `refused ${event.target.outerHTML}`), true);
  addEventListener("securitypolicyviolation", (event) => faults.push(`refused ${event.blockedURI}`));
}"""


def _find(*names):
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    found = next(filter(None, (shutil.which(name, path=folders) for name in names)), None)
    return found or missing(f"needs {names[0]} on PATH")


def launch(name):
    """Both programs are named, so that Selenium looks for none on the network."""
    browser, driver = _find(*PROGRAMS[name][0]), _find(PROGRAMS[name][1])
    if name == "chromium":
        options, start, service = webdriver.ChromeOptions(), webdriver.Chrome, webdriver.ChromeService(driver)
        # Its sandbox does not start for root, which is who runs CI.
        flags = ["--headless", "--disable-dev-shm-usage", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    else:
        options, start, service = webdriver.FirefoxOptions(), webdriver.Firefox, webdriver.FirefoxService(driver)
        flags = ["-headless"]
    options.binary_location, options.enable_bidi = browser, True
    for flag in flags:
        options.add_argument(flag)
    started = start(options=options, service=service)
    started.script.pin(_WATCH)
    return started


class Page:
    """What a reader can do with a page, and see in it. Elements are named by CSS selectors."""

    def __init__(self, driver):
        self.driver = driver

    def open(self, url, size=WIDE):
        self.driver.get("about:blank")
        self.resize(size)
        self.driver.get(url)
        return self

    def resize(self, size):
        viewport = {"width": size[0], "height": size[1]}
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=viewport)

    def run(self, expression, *args):
        return self.driver.execute_script(f"return {expression}", *args)

    def faults(self):
        """Every error in the page, and every request that it made or tried."""
        return self.run("[...faults, ...performance.getEntriesByType('resource').map((entry) => entry.name)]")

    def texts(self, selector):
        return self.run("[...document.querySelectorAll(arguments[0])].map((found) => found.textContent)", selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def find(self, selector, text=""):
        found = "[...document.querySelectorAll(arguments[0])].find((one) => one.textContent.includes(arguments[1]))"
        element = self.run(found, selector, text)
        assert element, f"no {selector} holds {text!r}"
        return element

    def click(self, selector, text=""):
        element = self.find(selector, text)
        if element.tag_name == "g":
            # Firefox's driver takes a group of shapes to be hidden by its own parts.
            ActionChains(self.driver, duration=0).click(element).perform()
        else:
            element.click()

    def press(self, *keys, holding=None):
        actions = ActionChains(self.driver, duration=0)
        (actions.key_down(holding).send_keys(*keys).key_up(holding) if holding else actions.send_keys(*keys)).perform()

    def search(self, query):
        field = self.driver.find_element(By.ID, "search")
        field.clear()
        field.send_keys(query)

    def tab_to(self, text):
        """Press Tab until the focus is on something that holds the text."""
        for _ in range(40):
            self.press(Keys.TAB)
            if text in self.run("document.activeElement.closest('a, button, summary')?.textContent ?? ''"):
                return
        raise AssertionError(f"Tab does not reach {text!r}")

    def rectangle(self, selector):
        return self.run("document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector)

    def wait_for(self, is_so):
        """For what follows a change of the URL, which a browser reports later."""
        WebDriverWait(self.driver, 20, 0.02).until(lambda _: is_so())

    @property
    def fragment(self):
        return self.run("location.hash")

    @property
    def stage(self):
        return self.text("#stage :checked")
