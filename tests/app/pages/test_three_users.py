"""Each of the three users does their job in headless Chromium."""

import pytest

from tests.app.test_web import PAGES
from tests.support.world import pushed


@pytest.fixture(autouse=True)
def story(world):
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


def test_on_call_signs_in_on_a_phone_finds_the_cause_and_responds(world, browser, monkeypatch):
    monkeypatch.setenv("EBBLINE_API_TOKEN", "shared-token")
    browser.open("/", width=375)
    browser.type("token", "shared-token")
    browser.type("name", "on-call")
    browser.press("Sign in")
    assert len(browser.all("article")) == 1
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
        assert browser.width <= 375, page


def test_an_owner_gives_a_verdict_in_one_click_and_undoes_it(world, browser):
    browser.open("/verdicts")
    browser.press("team (3)")
    browser.press("Real")
    assert [incident.verdict for incident in world.incidents()] == [None, None, "real", "real"]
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
