"""Slices, charts, datasets, lists and the search, as they are on the screen."""

import csv

import polars as pl
import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select

from tests.app.test_web import PAGES
from tests.support.web import serving
from tests.support.world import cli, day, noon, pushed

CHECK = "/check?dataset=orders&name=rows"


def checking(world, **keys):
    world.configure({"orders": pushed(checks={"rows": {"severity": "critical", **keys}})})


def readouts(browser):
    return [each.get_attribute("textContent") for each in browser.all("#values .strips .readout")]


@pytest.mark.both_stores
def test_a_sliced_check_lists_every_slice_worst_first_each_with_its_chart(world, browser):
    checking(world, type="metric", by="shop", min=50)
    for values in ({3: 40, 7: 5}, {20: 10}):
        world.later("1d")
        for shop in range(30):
            world.push("orders", values.get(shop, 100), shop=f"Café {shop}")
        world.run()
    browser.open(CHECK)
    assert (browser.texts(".slices h3")[0], len(browser.all(".slices .plot"))) == ("shop=Café 20", 12)
    assert all(part in browser.text for part in ("30 slices", "1 fail", "29 pass", "2 of 30 slices failed"))
    browser.press(str(day(1)))
    assert browser.texts(".slices h3")[:3] == ["shop=Café 7", "shop=Café 3", "shop=Café 0"]
    browser.submit("find", "CAFÉ 29 ")
    browser.press("shop=Café 29")
    assert (browser.texts("#values h2"), browser.texts(".slices h3")) == (["shop=Café 29"], ["shop=Café 29"])
    browser.open(f"{CHECK}&slice=%7B%22sho")
    assert browser.texts("#values h2") == ["shop=Café 20"]


def test_a_chart_takes_any_range_with_its_band_and_shows_values_under_the_pointer(world, browser):
    checking(world, type="volume")
    world.push("orders", *[3_000_000_000 + n % 5 for n in range(200)])
    world.run()
    browser.open(CHECK)
    assert (len(readouts(browser)), browser.texts("#values svg text")[:4]) == (70, ["0", "1B", "2B", "3B"])
    browser.type("since", str(day(-150)))
    browser.submit("until", str(day(-31)))
    assert len(readouts(browser)) == 120
    assert all("not judged · normal from" in each for each in readouts(browser))
    ActionChains(browser.driver).move_to_element(browser.all("#values .strips > label")[9]).perform()
    (shown,) = filter(None, browser.texts("#values .strips .readout"))
    assert shown.startswith(f"{day(-141)}: 3,000,000,003")
    browser.submit("since", "last spring")
    assert "is not a period" in browser.texts("#values [role=alert]")[0]


def test_a_long_range_keeps_its_failures(world, client):
    world.configure({"orders": pushed(period="hour")})
    world.push("orders", 0)
    world.run()
    world.later("1000h")
    world.push("orders", *[100] * 1000)
    world.run()
    page = client.get(f"{CHECK}&since=2025-01-01").text
    assert ("Each point is the worst of 3 periods" in page, ": 0 · fail" in page) == (True, True)


def test_a_chart_of_ages_has_round_steps(world, browser):
    world.write("t.parquet", at=[noon(-3)])
    fresh = {"type": "freshness", "column": "at", "max_age": "1d"}
    world.configure({"orders": {"file": "t.parquet", "checks": {"rows": fresh}}})
    world.run()
    browser.open(CHECK)
    assert browser.texts("#values svg text")[:5] == ["0s", "24h", "2d", "3d", "4d"]


def test_a_chart_marks_verdicts_repairs_and_rule_changes(world, browser):
    checking(world, type="metric", min=50)
    world.next_day(orders=10)
    world.verdict(1, "real")
    world.push("orders", 90)
    world.run()
    checking(world, type="metric", min=60)
    world.later("1d")
    world.next_day(orders=100)
    browser.open(CHECK)
    assert "was 10, which failed · verdict: real" in readouts(browser)[0]
    assert all(part in browser.text for part in ("○ failed at first", "R real", "rule changed", "v2"))


def test_an_old_incident_is_drawn_with_the_metric_of_its_time(world, browser):
    world.write("t.parquet", at=[noon(), noon(1)], price=[5, 5], weight=[7000, 7000])
    for column in ("price", "weight"):
        check = {"type": "metric", "sql": f"sum({column})", "min": 10}
        world.configure({"orders": {"file": "t.parquet", "time": "at", "checks": {"rows": check}}})
        world.run()
        world.later("1d")
    browser.open("/incidents/1")
    assert f"{day(0)}: 5 · fail" in browser.driver.page_source
    assert ": 7,000 · " not in browser.driver.page_source


@pytest.mark.both_stores(postgres=pytest.mark.repeat)
def test_the_calendar_marks_each_period_and_leads_to_its_results(world, browser):
    world.configure({"orders": pushed()})
    for value in (100, 0, 100, 100, 0):
        world.next_day(orders=value)
    world.push("orders", 100)
    world.run()
    world.later("1d")
    browser.open("/dataset?name=orders")
    states = [cell.get_attribute("class").split()[1] for cell in browser.all("a.cell")]
    assert states == ["pass", "unrepaired", "pass", "pass", "repaired", "unjudged"]
    browser.leave_by(browser.all("a.cell")[1].click)
    assert "The value is 0" in browser.texts("#checks")[0]
    browser.open("/dataset?name=orders&period=2099-01-01")
    assert browser.texts("#checks h2") == [f"Checks on {day(6)}"]


def gated(world, consumer):
    valid = {"type": "valid", "column": "amount", "min": 0, "severity": "critical"}
    world.write("t.parquet", at=[noon()], amount=[1])
    world.configure(
        {"orders": {"file": "t.parquet", "time": "at", "checks": {"amount": valid}, "consumers": {"finance": consumer}}}
    )

    def offer(snapshot, *amounts):
        return world.gate(
            snapshot, "finance", file=world.write("c.parquet", at=[noon()] * len(amounts), amount=amounts)
        )

    return offer


def test_rows_in_quarantine_show_with_their_snapshot_bias_and_deadline(world, browser):
    gated(world, {"on_failure": "quarantine", "quarantine": {"max_rows": "10%", "value": "amount"}})(
        "s1", *[10] * 98, -40, -40
    )
    browser.open("/dataset?name=orders")
    for part in ("2 rows in quarantine", "of s1", "the mean is 11% high", "to review by 2025-06-"):
        assert part in browser.text
    commands = [text.split()[1:] for text in browser.texts("code") if text.startswith("ebbline quarantine")]
    assert cli(*commands[0]).out.startswith("Wrote 2 rows to rows-1.parquet")
    assert pl.read_parquet(browser.texts("#quarantine code")[1])["amount"].to_list() == [-40, -40]
    browser.open("/dataset?name=orders")
    assert ("in quarantine" in browser.texts("main .row")[0], "No rows are in quarantine" in browser.text) == (
        False,
        True,
    )


def test_a_hold_is_readable_and_outlasts_a_rollback(world, browser):
    offer, long = gated(world, {}), "scheduled__2025-06-10T00:00:00+00:00__attempt_2_of_load_orders"
    for snapshot, amount in (("s1", 1), ("s2", 2), (long, -1)):
        offer(snapshot, amount)
    world.run()
    assert cli("rollback", "orders", "--consumer", "finance", "--reason", "Doubts.").code == 0
    assert cli("published", "orders", "--consumer", "finance", "--json").json["held_snapshot"] == long
    for page in ("/datasets", "/dataset?name=orders"):
        browser.open(page, width=375)
        assert (f"{long} held" in browser.text, "reads s1" in browser.text, browser.width <= 375) == (True,) * 3
    assert (browser.texts("main .tag")[0], "invalid amount" in browser.text) == ("✕ held", True)
    browser.press("See the decision.")
    assert all(part in browser.text for part in (long, "held from finance", "invalid amount"))


def test_the_estate_goes_by_owner_and_schema_and_one_search_finds_anything(world, browser):
    def table(name, owner):
        return {"source": "db", "table": name, "owner": owner, "checks": {"volume": {"type": "volume"}}}

    datasets = {
        "orders": pushed(),
        "a": table("raw.a", "payments"),
        "b": table("raw.b", "payments"),
        "c": table("mart.c", "payments"),
    }
    world.configure(datasets, sources={"db": {"url": "sqlite:///db.db"}}, owners={"payments": None})
    world.push("orders", 7)
    world.run("orders")
    browser.open("/datasets")
    assert browser.texts(".estate h2, .estate p a") == ["team", "pushed", "payments", "db: raw", "db: mart"]
    browser.press("db: raw")
    assert browser.texts("article h3 a") == ["a", "b"]
    for typed, found in (("PAYMENTS", "abc"), ("volume", "abc"), ("orders ", ["orders"])):
        browser.open("/datasets")
        browser.submit("find", typed)
        assert browser.texts("article h3 a") == list(found)
    for typed, headings in (
        ("paym", ["Owners", "Datasets"]),
        ("rows is 7", ["Incidents"]),
        ("c volume", ["Checks"]),
        ("%", ["Nothing was found"]),
    ):
        browser.submit("q", typed)
        assert browser.texts("h2") == headings


def test_the_refresh_waits_while_somebody_types(world, browser):
    world.configure({"orders": pushed()})
    held_timer = {"source": "window.setInterval = (tick) => (window.tick = tick)"}
    script = browser.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", held_timer)
    browser.open("/datasets")
    browser.leave_by(lambda: browser.driver.execute_script("tick()"))
    browser.driver.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", script)
    browser.type("find", "ord")
    browser.driver.execute_script("window.stayed = true; document.activeElement.blur(); tick()")
    assert (browser.field("find").get_attribute("value"), browser.driver.execute_script("return stayed")) == (
        "ord",
        True,
    )


def test_a_page_past_the_end_is_the_last(world, browser):
    world.configure({f"d{n}": pushed() for n in range(52)})
    world.run()
    for page in ("/verdicts?page=3", "/?page=9"):
        browser.open(page)
        assert (len(browser.all("article")), "Page 2 of 2" in browser.text) == (2, True)


@pytest.mark.both_stores(postgres=pytest.mark.repeat)
def test_past_incidents_have_a_closing_time_a_search_and_filters(world, browser):
    world.configure({"slow": pushed(), "quick": pushed()})
    for slow, quick in ((0, 100), (0, 70), (0, 100), (100, 100)):
        world.next_day(slow=slow, quick=quick)
    world.verdict(1, "real")
    browser.open("/incidents")
    assert browser.texts("td a") == ["slow.rows", "quick.rows"]
    assert browser.texts("td[data-label=Closed]") == ["2025-06-15 06:00 UTC", "2025-06-14 06:00 UTC"]
    browser.submit("find", "Quick ")
    assert browser.texts("td a") == ["quick.rows"]
    Select(browser.field("verdict")).select_by_visible_text("Real")
    browser.submit("find", "")
    assert browser.texts("td a") == ["slow.rows"]


def test_nothing_scrolls_sideways_on_a_phone_with_large_text(world, browser):
    long = "analytics_prod_finance_reporting_daily_order_lines_by_region_v2"
    check = {
        "type": "metric",
        "by": "shop",
        "min": 1,
        "severity": "critical",
        "runbook": f"https://wiki.example/{long * 2}",
    }
    promise = {long: {"objective": {"target": "99%", "within": "7h"}}}
    checks = {"rows": check, long: dict(check)}
    world.configure(
        {name: pushed(checks=checks, owner=long, consumers=promise) for name in ("orders", long)}, owners={long: None}
    )
    for value in (0, 1, 0):
        world.later("1d")
        for name in ("orders", long):
            for key in checks:
                world.push(name, value, check=key, shop=long)
        world.run()
    world.gate(long, long)
    cli("ack", 5, "--author", long)
    browser.driver.execute_cdp_cmd("Page.setFontSizes", {"fontSizes": {"standard": 32}})
    try:
        for page in (
            *PAGES,
            "/incidents/5",
            f"/dataset?name={long}",
            "/decisions/gate-1",
            f"/search?q={long}",
            "/signin",
        ):
            browser.open(page, width=360)
            assert browser.width <= 360, page
    finally:
        browser.driver.execute_cdp_cmd("Page.setFontSizes", {"fontSizes": {"standard": 16}})


def test_pages_served_as_of_a_time_count_no_later_incident(world):
    world.configure({"orders": pushed()})
    world.next_day(orders=0)
    then = world.now
    for value in (100, 0):
        world.next_day(orders=value)
    expected, world.now = cli("report", "noise", "--csv", "--as-of", then.isoformat()).out, then
    with serving(world, as_of=then) as client:
        assert "1 incident, 0 with a verdict" in client.get("/reports/noise").text
        assert client.get("/api/v1/reports/budget").json()["pages"] == 1
        assert client.get("/reports/noise?download=csv&table=checks").content == b"\xef\xbb\xbf" + expected.encode()
    assert next(csv.DictReader(expected.splitlines()))["dataset"] == "orders"
