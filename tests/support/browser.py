"""Headless Chromium, driven as a person would."""

import os

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.servers import require_program


def start_chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = require_program("chromium")
    options.accept_insecure_certs = True  # the loopback proxy signs its own
    flags = [
        "--headless=new",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-dev-shm-usage",
    ]
    for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(require_program("chromedriver")))


class Browser:
    def __init__(self, driver, base):
        self.driver, self.base = driver, base
        driver.execute_cdp_cmd("Network.clearBrowserCookies", {})

    def open(self, path, width=1200):
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.driver.get(self.base + path)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return [element.text for element in self.all(selector)]

    def control(self, label, place=0):
        return self.driver.find_elements(By.XPATH, f"(//a|//button)[normalize-space()='{label}']")[place]

    def leave_by(self, action):
        """Do something that leads to another page, and wait for that page."""
        self.driver.execute_script("window.before = true")
        action()
        has_loaded = "return !window.before && document.readyState == 'complete'"
        WebDriverWait(self.driver, 90, poll_frequency=0.02).until(lambda driver: driver.execute_script(has_loaded))

    def press(self, label, place=0):
        """Follow a link or press a button by keyboard."""
        self.leave_by(lambda: self.control(label, place).send_keys(Keys.ENTER))

    def click_at(self, x, y):
        """Click whatever is under the pointer by now."""
        click = {"x": x, "y": y, "button": "left", "clickCount": 1}
        send = self.driver.execute_cdp_cmd
        self.leave_by(
            lambda: [send("Input.dispatchMouseEvent", click | {"type": k}) for k in ("mousePressed", "mouseReleased")]
        )

    def centre_of(self, element):
        box = self.driver.execute_script("return arguments[0].getBoundingClientRect()", element)
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def scroll_to(self, element):
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        return self.centre_of(element)

    def field(self, name):
        return self.driver.find_element(By.CSS_SELECTOR, f"[name={name}]:not([type=hidden])")

    def type(self, name, text):
        field = self.field(name)
        field.clear()
        field.send_keys(text)

    def submit(self, name, text):
        self.leave_by(lambda: self.type(name, text + Keys.ENTER))

    @property
    def text(self):
        return self.driver.find_element(By.TAG_NAME, "main").text

    @property
    def width(self):
        return self.driver.execute_script("return document.documentElement.scrollWidth")
