"""Each of the three users does their job in headless Chromium."""

import os

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from tests.product.test_web import PAGES
from tests.support.servers import eventually, require_program
from tests.support.web import serving
from tests.support.world import pushed


@pytest.fixture(scope="module")
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = require_program("chromium")
    for flag in (
        "--headless=new",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-dev-shm-usage",
    ):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(require_program("chromedriver"))) as driver:
        driver.implicitly_wait(10)
        yield driver


class Browser:
    def __init__(self, driver, base):
        self.driver, self.base = driver, base

    def open(self, path, width=1200):
        self.driver.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride",
            {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False},
        )
        self.driver.get(self.base + path)

    def press(self, label):
        """By keyboard, and wait for the next page."""
        self.driver.execute_script("window.before = true")
        self.driver.find_element(By.XPATH, f"(//a|//button)[normalize-space()='{label}']").send_keys(Keys.ENTER)
        eventually(lambda: self.driver.execute_script("return !window.before && document.readyState == 'complete'"))

    def type(self, field, text):
        self.driver.find_element(By.NAME, field).send_keys(text)

    @property
    def text(self):
        return self.driver.find_element(By.TAG_NAME, "main").text


@pytest.fixture
def browser(world, chromium):
    def configure(effect):
        check = {"type": "volume", "severity": "critical", "min_effect": effect}
        world.configure(
            {
                "orders": pushed(checks={"rows": check}, holidays="US"),
                "mart": pushed(upstream="orders", consumers=["finance"]),
            }
        )

    configure("5%")
    world.push("orders", *[10_000] * 28)
    world.push("mart", 100)
    world.run()
    configure("10%")
    for orders in (8300, 10_000, 8100, 10_000):
        world.next_day(orders=orders, mart=100)
    world.next_day(orders=2000, mart=0)
    with serving(world) as client:
        yield Browser(chromium, str(client.base_url))


def test_on_call_signs_in_on_a_phone_finds_the_cause_and_responds(world, browser, monkeypatch):
    monkeypatch.setenv("EBBLINE_API_TOKEN", "shared-token")
    browser.open("/", width=375)
    browser.type("token", "shared-token")
    browser.type("name", "on-call")
    browser.press("Sign in")
    assert len(browser.driver.find_elements(By.TAG_NAME, "article")) == 1
    browser.press("mart.rows for finance")
    browser.press("See the cause.")
    for part in ("2,000 rows; expected about", "Delivered to pager", "mart (read by finance)", "v2", "◆"):
        assert part in browser.text
    browser.press("Acknowledge")
    browser.type("reason", "Reloading.")
    browser.press("Silence")
    assert all(part in browser.text for part in ("acknowledged by on-call", "Silenced by on-call"))
    for page in (*PAGES, "/incidents/3"):
        browser.open(page, width=375)
        assert browser.driver.execute_script("return document.documentElement.scrollWidth") <= 375, page


def test_an_owner_gives_a_verdict_in_one_click_and_undoes_it(world, browser):
    browser.open("/verdicts")
    browser.press("team (4)")
    browser.press("Real")
    assert world.incidents()[-1].verdict == "real"
    browser.press("Undo")
    assert {incident.verdict for incident in world.incidents()} == {None}


def test_the_platform_team_goes_from_the_noise_report_to_the_change_to_make(world, browser):
    for number, verdict in ((1, "false-alarm"), (2, "false-alarm"), (3, "real")):
        world.verdict(number, verdict)
    browser.open("/")
    browser.press("Reports")
    assert "dropped 2 of 2 false alarms and kept the 1 real one" in browser.text
    browser.press("orders.rows")
    assert all(part in browser.text for part in ("To apply it, set min_effect:", "min_effect: 5% → 10%"))
