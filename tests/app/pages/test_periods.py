"""All on a check's page is about the period chosen, as it was judged, and its chart shows the thing judged."""

import polars as pl
import pytest
from selenium.webdriver.common.keys import Keys

from tests.support.events import HOUR, changed, events, on
from tests.support.world import cli, day, noon, pushed

CHECK = "/check?dataset=orders&name=rows"


def on_file(world, check, **settings):
    world.configure({"orders": {"file": "t.parquet", "time": "at", "checks": {"rows": check}, **settings}})


def watched(world, frame, days, **keys):
    """Run on each of so many mornings, and return the results."""
    frame.write_parquet("t.parquet")
    on_file(world, {"type": "watch", **keys}, revisit=0)
    return [world.result(), *(world.next_day()[0] for _ in range(days - 1))]


def row_of(page, column):
    return next(row for row in page.texts("#columns tr") if row.startswith(column))


def test_an_older_period_of_watch_has_its_own_columns_and_the_shares_of_its_message(world, page):
    frame = events(26, last=2).with_columns(credit=-100, flag=(pl.col("id") % 10 > 0).cast(pl.Int64))
    frame = changed(
        changed(frame, "country", None, pl.col("id") % 5 == 0), "country", "", on(1) & (pl.col("id") % 5 == 1)
    )
    _, failure, _ = watched(world, frame, 3)
    assert failure.message.startswith("`country` is blank or a placeholder in 25% of rows, usually none")

    older, newest = page(f"{CHECK}&period={day(1)}"), page(CHECK)
    assert all(part in row_of(older, "country") for part in ("changed", "25% usually 0%", "blank in 25%"))
    assert ("changed" in newest.text("#columns table"), "25%" in row_of(newest, "country")) == (False, False)
    assert row_of(newest, "credit").endswith("-100 in 100%")
    assert row_of(newest, "flag").endswith("1 in 90% 0 in 10%")
    assert older.text("figcaption") == "The share of rows in which country is blank or a placeholder"
    assert older.readouts()[-2].startswith(f"{day(1)}: 25% · fail · usually 0%")


def test_usually_is_what_the_model_expects_and_not_a_long_median(world, page):
    frame = changed(events(40, last=3), "amount", pl.col("amount") * 10, on(0, 1, 2, 3))
    watched(world, frame, 1)
    world.verdict(1, "new-normal")
    assert [world.next_day()[0].state for _ in range(3)] == ["pass"] * 3
    now, *usual = row_of(page(CHECK), "amount").removeprefix("amount 0% 0% ").split(" usually ")
    assert [float(size) for size in (now, *usual)] == pytest.approx([200] * (1 + len(usual)), rel=0.1)


def test_missing_hours_are_drawn_as_their_share_over_time(world, page):
    watched(world, events().filter(~(on() & (HOUR < 19))), 1)
    alert = page("/incidents/1")
    assert alert.text("figcaption") == "The share of rows from 00:00 to 18:59"
    *before, last = (float(each.split(": ")[1].partition("%")[0]) for each in alert.readouts())
    assert (last, 70 < min(before) < max(before) < 90) == (0, True)


def test_a_rate_near_one_fills_its_axis_and_is_read_by_keyboard(world, browser):
    world.configure({"orders": pushed(checks={"rows": {"type": "metric", "min": 0.99}})})
    for rate in (0.995, 0.996, 0.994, 0.9951):
        world.next_day(orders=rate)
    browser.open(f"{CHECK}&period={day(3)}")
    assert (browser.texts("line.grid + text")[0], len(browser.all("line.chosen"))) == ("0.99", 1)
    assert browser.texts("text.date") == [str(day(offset)) for offset in (1, 3, 4)]
    browser.all(".strips :checked")[0].send_keys(Keys.ARROW_LEFT)
    assert [text for text in browser.texts(".strips .readout") if text] == [
        f"{day(2)}: 0.996 · pass · normal from 0.99"
    ]


def test_a_schema_and_a_distribution_have_a_chart_of_what_they_judge(world, page):
    changed(events(36, last=1), "country", "NL", on(1)).write_parquet("t.parquet")
    checks = {"columns": {"type": "schema"}, "mix": {"type": "distribution", "column": "country"}}
    world.configure({"orders": {"file": "t.parquet", "time": "at", "checks": checks}})
    world.run()
    pl.read_parquet("t.parquet").drop("paid").write_parquet("t.parquet")
    world.next_day()
    columns, mix = (page(f"/check?dataset=orders&name={name}") for name in checks)
    assert (columns.text("figcaption"), columns.readouts()) == (
        "The number of columns",
        [f"{day(0)}: 8 · pass", f"{day(1)}: 7 · fail · changed: columns of orders, 2025-06-12 06:00 UTC"],
    )
    assert mix.text("figcaption") == "How far country moved from its usual distribution"
    assert "% · fail · normal up to " in mix.readouts()[-1]


def test_an_edit_of_the_sql_leaves_the_history_as_it_was_judged(world, page):
    world.write("t.parquet", at=[noon(n) for n in range(3)], price=[5] * 3, weight=[7000] * 3)
    for column in ("price", "price", "weight"):
        on_file(world, {"type": "metric", "sql": f"sum({column})", "min": 10}, revisit=0)
        world.run()
        world.later("1d")
    old = page(f"{CHECK}&period={day(0)}")
    assert (old.text("figcaption"), "7,000" in str(old.readouts()), "by version 1" in old.text()) == (
        "sum(price)",
        False,
        True,
    )
    first, *_, last = page(CHECK).readouts()
    assert first.startswith(f"{day(0)}: 5 · fail")
    assert (last.startswith(f"{day(2)}: 7,000 · pass"), "rule version 2" in str(page(CHECK).readouts())) == (True, True)


@pytest.mark.parametrize("edit", [{"period": "hour"}, {"by": "shop"}])
def test_a_result_from_before_an_edit_of_the_periods_or_slices_keeps_its_own(world, page, edit):
    world.write("t.parquet", at=[noon()], shop=["north"])
    on_file(world, {"type": "volume", "min": 2})
    world.run()
    world.later("1h")
    on_file(world, {"type": "volume", "min": 0, "by": edit.get("by", [])}, period=edit.get("period", "day"))
    world.run()
    old = page("/incidents/1").follow("History")
    assert old.text("#values .lead").startswith(f"✕ fail {day(0)} 1 row")
    assert (old.readouts()[0].startswith(f"{day(0)}: 1 · fail"), old.texts("#slices")) == (True, [])
    assert "by version 2" in page(CHECK).text("#values")


def test_a_vanished_slice_that_was_accepted_stays_in_the_history(world, page):
    frame = events(36, last=1).filter(~(on(0, 1) & (pl.col("country") == "NL")))
    frame.write_parquet("t.parquet")
    on_file(world, {"type": "volume", "by": "country", "min_effect": "60%"})
    assert [result.slice for result in world.run() if result.state == "fail"] == [{"country": "NL"}]
    world.verdict(1, "new-normal")
    world.run()
    world.next_day()
    failure = page(CHECK).follow("It failed at first")
    assert (failure.text("#values h2"), failure.text("#values .lead").startswith("✕ fail")) == ("country=NL", True)


def test_a_check_that_is_removed_edited_or_out_of_date_is_never_green(world, page):
    def configure(**checks):
        world.configure(
            {"orders": pushed(checks={name: {"type": "metric", "min": least} for name, least in checks.items()})}
        )

    def shown():
        return page(CHECK).text(".banner.unknown"), page(CHECK).texts("#values .tag.good")

    configure(rows=1)
    world.next_day(orders=5)
    assert shown() == ("", ["✓ pass"])
    configure(rows=9)
    assert shown() == ("? It has been edited, and has not run since.", [])
    assert [each["state"] for each in cli("status", "--as-of", world.now.isoformat(), "--json").json["results"]] == [
        "unknown"
    ]
    assert page("/datasets").texts("[aria-label=State] a") == ["? 1 unknown"]
    configure(rows=1)
    world.later("3d")
    assert shown() == (f"? It passed for {day(1)}, and no later period has been judged.", [])
    configure(other=1)
    assert ("no longer in the config" in shown()[0], page(CHECK).texts(".tag.good")) == (True, [])
    assert page(f"/dataset?name=orders&period={day(1)}").texts("#checks .tag") == ["pass, since removed"]


def test_a_column_that_is_redacted_after_its_failure_has_no_value_on_a_chart_or_in_the_table(world, page):
    watched(world, changed(events(), "country", "Atlantis", on() & (HOUR < 12)), 1)
    assert "country = Atlantis" in page("/incidents/1").text("figcaption")
    on_file(world, {"type": "watch"}, revisit=0, redact=["country"])
    world.run()
    for shown in (page("/incidents/1"), page("/incidents/1").follow("History"), page(CHECK)):
        assert "Atlantis" not in str(shown.soup)


def test_the_latest_periods_begin_with_the_current_one_after_the_period_is_made_longer(world, page):
    world.write_counts("t.parquet", [5] * 4, last=1)
    check = {"type": "volume", "min": 0}
    on_file(world, check, period="hour")
    world.run()
    world.later("14h")
    world.run()
    on_file(world, check, period="day")
    world.run()
    current, *older = page(CHECK).texts("#periods li > a")
    assert (current, older[0], len(older)) == (str(day(0)), f"{day(1)}T19:00", 9)
