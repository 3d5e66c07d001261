"""A change in the world is only noted, and a fault in the data never is."""

import numpy as np
import polars as pl
import pytest

from ebbline.service import work
from ebbline.service.reports.noise import noise_report
from ebbline.store import jobs
from tests.support.events import changed, events, on

NL, SOME = pl.col("country") == "NL", pl.col("id") % 3 == 0
STORMS = (-27, -21, -16, -11, -5)


def surge(frame, *days, tenths=5):
    """On these days, so many tenths of the rows become Dutch."""
    return changed(frame, "country", "NL", on(*days) & (pl.col("id") % 10 < tenths))


def watch(world, keys=None, **frames):
    datasets = {}
    for name, frame in frames.items():
        frame.write_parquet(f"{name}.parquet")
        checks = {"all": {"type": "watch", "severity": "critical"}}
        datasets[name] = {"file": f"{name}.parquet", "time": "at", "checks": checks} | (keys or {}).get(name, {})
    world.configure(datasets)


def outcomes(results):
    return [(result.state, result.severity) for result in results]


def stormy(last=0):
    return surge(events(46 + last, last=last), *STORMS)


@pytest.mark.parametrize(
    ("frame", "severity"),
    [(surge(events(46), 0), "critical"), (surge(stormy(), 0), "info"), (surge(stormy(), 0, tenths=9), "critical")],
    ids=["the first", "as before", "far beyond"],
)
def test_a_change_of_mix_that_the_table_has_had_before_still_fails_and_pages_nobody(world, frame, severity):
    watch(world, t=frame)
    result = world.result()
    assert (result.state, result.severity) == ("fail", severity)
    assert ("only noted" in result.message, world.told()) == ((True, []) if severity == "info" else (False, ["opened"]))


FAULTS = {
    "a flaw": lambda frame, *days: changed(frame, "email", None, on(*days) & SOME),
    "a unit": lambda frame, *days: changed(frame, "amount", pl.col("amount") * 100, on(*days)),
    "a vanished segment": lambda frame, *days: frame.filter(~(on(*days) & (pl.col("country") == "FR"))),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_never_excused_by_earlier_ones_by_a_noisy_mix_or_by_another_table(world, fault):
    damage = FAULTS[fault]
    watch(world, a=damage(surge(stormy(), 0), -19, -13, -8, 0), b=damage(surge(events(21, seed=2), 0), 0))
    assert outcomes(world.run()) == [("fail", "critical")] * 2


def test_a_fault_pages_while_a_noted_change_is_open(world):
    watch(world, t=changed(surge(stormy(last=1), 0, 1), "email", None, on(1) & SOME))
    assert (outcomes(world.run()), world.told()) == ([("fail", "info")], [])
    assert outcomes(world.next_day()) == [("fail", "critical")]
    assert "`email`" in world.receiver.bodies("/pager")[0]["data"]["summary"]


def test_a_noted_change_upstream_hides_no_fault_downstream(world):
    broken = changed(events(21, seed=2), "email", None, on() & SOME)
    watch(world, {"mart": {"upstream": ["raw"]}}, raw=surge(stormy(), 0), mart=broken)
    world.run()
    assert world.told() == ["opened"]


@pytest.mark.parametrize(
    ("other", "keys", "severity"),
    [
        (surge(events(21, seed=2), 0), {}, "info"),
        (surge(events(21, seed=2), 0), {"b": {"upstream": ["a"]}}, "critical"),
        (surge(events(21), 0), {}, "critical"),
        (changed(events(21, seed=2), "country", "FR", on() & (pl.col("id") % 10 < 7)), {}, "critical"),
    ],
    ids=["independent", "its child", "its copy", "another change"],
)
def test_a_change_of_mix_is_only_noted_if_an_independent_table_shows_it_too(world, other, keys, severity):
    watch(world, keys, a=surge(events(21), 0), b=other)
    world.run("a")
    result = world.result("b")
    assert (result.state, result.severity) == ("fail", severity)
    assert ("The same shows in a" in result.message) == (severity == "info")


def test_a_table_and_one_that_refers_to_it_do_not_excuse_each_other(world):
    checks = {"all": {"type": "watch", "severity": "critical"}}
    checks["has_order"] = {"type": "references", "column": "id", "against": "a"}
    watch(world, {"b": {"checks": checks}}, a=surge(events(21), 0), b=surge(events(21, seed=2), 0))
    world.run("a")
    assert outcomes(world.run("b")[:1]) == [("fail", "critical")]


def test_independent_tables_that_are_judged_together_excuse_each_other(world, monkeypatch):
    monkeypatch.setattr(work, "SLOW_SECONDS", 600)  # On a busy machine, too, they share a batch.
    monkeypatch.setattr(jobs, "BATCH_SECONDS", 600)
    watch(world, a=surge(events(21, last=1), 1), b=surge(events(21, last=1, seed=2), 1))
    world.run()
    assert (outcomes(world.next_day()), world.told()) == ([("fail", "info")] * 2, [])


def test_the_noise_report_names_the_table_that_has_become_less_sensitive(world):
    noisy, draw = events(60, seed=2), np.random.default_rng(1)
    for offset in range(-44, 0, 4):
        noisy = surge(noisy, offset, tenths=int(draw.integers(3, 8)))
    watch(world, calm=events(60), noisy=noisy)
    world.run()
    with world.store.read() as db:
        tables = {table.key: table for table in noise_report(db, world.context.config, world.now).tables}
    assert [row["dataset"] for row in tables["less_sensitive"].rows] == ["noisy"]


def test_a_wrong_clock_is_named_as_one_and_not_as_an_outage(world):
    midnight = pl.col("at").dt.truncate("1d")
    frame = events(29).with_columns(at=midnight + pl.duration(hours=8) + (pl.col("at") - midnight) / 3)
    watch(world, t=changed(frame, "at", pl.col("at") + pl.duration(hours=5), on()))
    result = world.result()
    assert (result.severity, result.causes[0]["what"], result.causes[0]["value"]) == ("critical", "clock", 5)
    said = str(world.said("opened"))
    assert ("local time" in said, "outage" in said) == (True, False)


def test_a_gate_publishes_a_change_that_an_independent_table_has_shown(world):
    watch(world, a=surge(events(21), 0), b=surge(events(21, seed=2), 0))
    assert world.gate("before", dataset="b").decision == "hold"
    world.run("a")
    assert world.gate("after", dataset="b").decision == "publish"
