"""A holiday may look like a weekend. Other unusual days get only the leeway that the data has shown."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from ebbline_baselines.series import Points, judge_series
from ebbline_baselines.terms import Calendar, DetectorSpec, Reason
from tests.support.events import HOUR, changed, events, on
from tests.support.world import day, pushed

BLACK_FRIDAYS = ((date(2024, 11, 29), "Black Friday"), (date(2025, 11, 28), "Black Friday"))


def usual(when, weekend):
    return 1000 * (weekend if when.weekday() >= 5 else 1)


def reason_on(when, value, weekend=0.3, days=70, earlier=None, **calendar):
    dates = [when - timedelta(days=back) for back in range(days, -1, -1)]
    noise = np.random.default_rng(1).normal(1, 0.02, len(dates))
    given = (earlier or {}) | {when: value}
    values = [given.get(each, round(usual(each, weekend) * factor)) for each, factor in zip(dates, noise, strict=True)]
    periods = np.array([(each - date(1970, 1, 1)).days for each in dates])
    points = Points(np.zeros(len(dates), int), periods, np.array(values, float))
    return Reason(judge_series([DetectorSpec(calendar=Calendar(**calendar))], points).detections.reason[-1])


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (1000, Reason.WITHIN_BAND),
        (320, Reason.UNUSUAL_DAY),
        (2000, Reason.UNUSUAL_DAY),
        (50, Reason.BELOW_BAND),
        (0, Reason.UNEXPECTED_ZERO),
        (100_000, Reason.ABOVE_BAND),
    ],
)
def test_the_years_end_is_in_doubt_but_for_what_no_day_explains(value, reason):
    assert reason_on(date(2025, 12, 29), value) is reason


@pytest.mark.parametrize(("last_year", "state"), [(330, "pass"), (1000, "fail")])
def test_last_years_day_is_the_evidence(last_year, state):
    assert reason_on(date(2025, 12, 30), 320, days=400, earlier={date(2024, 12, 30): last_year}).state == state


def test_a_day_in_doubt_is_no_evidence_for_the_next():
    assert reason_on(date(2025, 12, 30), 320, earlier={date(2025, 12, 29): 320}) is Reason.UNUSUAL_DAY


@pytest.mark.parametrize(
    ("when", "state"),
    [(date(2025, 5, 28), "fail"), (date(2025, 5, 29), "pass"), (date(2025, 5, 30), "unknown")]
    + [(date(2025, 12, number), "unknown") for number in (23, 24, 29, 31)]
    + [(date(2025, 12, 25), "pass")],
)
def test_a_weekday_only_table_may_be_empty_on_a_holiday_and_on_no_working_day(when, state):
    assert reason_on(when, 0, weekend=0, country="DE").state == state


@pytest.mark.parametrize(("value", "state"), [(0, "fail"), (100_000, "fail"), (3000, "unknown"), (1000, "pass")])
def test_an_own_date_excuses_no_emptiness_and_no_change_of_unit(value, state):
    assert reason_on(date(2025, 11, 28), value, own_dates=BLACK_FRIDAYS).state == state


def test_an_own_date_may_be_as_it_was_under_the_same_name():
    earlier = {date(2024, 11, 29): 3100}
    assert reason_on(date(2025, 11, 28), 3000, days=400, earlier=earlier, own_dates=BLACK_FRIDAYS).state == "pass"


@pytest.mark.parametrize(("value", "state"), [(0, "pass"), (100, "pass"), (100_000, "fail")])
def test_a_closed_day_may_be_empty_and_no_larger_than_usual(value, state):
    assert reason_on(date(2025, 8, 13), value, closed=frozenset({date(2025, 8, 13)})).state == state


def test_doubt_holds_a_gate_and_is_told_once_below_critical(world):
    world.now, last = datetime(2025, 12, 23, 6, tzinfo=UTC), date(2025, 12, 22)
    world.configure({"orders": pushed(checks={"rows": {"type": "volume", "severity": "critical"}})})
    world.push("orders", *(usual(last - timedelta(days=back), 0.3) for back in range(55, -1, -1)))
    world.run()
    for offset in range(1, 8):
        (result,) = world.next_day(orders=min(usual(last + timedelta(days=offset), 0.3), 320))
    assert (result.period, result.reason_code, result.severity) == ("2025-12-29", "unusual_day", "warn")
    assert ((held := world.gate("s1")).decision, held.quality) == ("hold", "unknown")
    assert (world.told("/chat"), world.told()) == (["opened"], [])


@pytest.mark.parametrize(
    ("fault", "state"),
    [
        (lambda f: f.filter(~(on() & (pl.col("country") == "DE") & (pl.col("id") % 8 > 0))), "unknown"),
        (lambda f: f.filter(~(on() & HOUR.is_between(2, 20))), "fail"),
        (lambda f: changed(f, "amount", pl.col("amount") * 100, on()), "fail"),
        (lambda f: changed(f, "screen", None, on()), "fail"),
        (lambda f: changed(f, "country", "XX", on() & (pl.col("country") == "NL")), "fail"),
    ],
    ids=["mix", "emptiness", "unit", "flaw", "new value"],
)
def test_on_an_own_date_watch_doubts_only_the_mix(world, fault, state):
    fault(events()).write_parquet("t.parquet")
    checks = {"all": {"type": "watch"}}
    world.configure({"t": {"file": "t.parquet", "time": "at", "dates": {str(day(0)): "the sale"}, "checks": checks}})
    assert world.result().state == state
