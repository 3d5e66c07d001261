"""`watch` finds what no rule names, says where, and keeps quiet otherwise."""

import json
from contextlib import ExitStack
from pathlib import Path

import polars as pl
import pytest

from ebbline.checks.metrics.profiling import metric
from ebbline.store import tables as t
from tests.support.engines import DATABASES, place
from tests.support.events import HOUR, changed, events, on
from tests.support.web import serving
from tests.support.world import cli, day

NL, NEW_APP, SOME = pl.col("country") == "NL", pl.col("app_version") == "4.9", pl.col("id") % 3 == 0
# A fault, and the column, segment and hours of its first cause.
FAULTS = {
    "version": (lambda f: changed(f, "screen", None, on() & NEW_APP), "screen", {"app_version": "4.9"}, None),
    "null evenly": (lambda f: changed(f, "amount", None, on() & SOME), "amount", None, None),
    "null for hours": (lambda f: changed(f, "email", None, on() & HOUR.is_between(9, 12)), "email", None, [9, 12]),
    "cents": (lambda f: changed(f, "amount", pl.col("amount") * 100, on() & NL), "amount", {"country": "NL"}, None),
    "country lost": (lambda f: f.filter(~(on() & NL)), "country", {"country": "NL"}, None),
    "country tripled": (lambda f: pl.concat([f, copied(f, 1), copied(f, 2)]), "country", {"country": "NL"}, None),
    "hours lost": (lambda f: f.filter(~(on() & HOUR.is_between(3, 9))), None, None, [3, 9]),
    "renamed": (lambda f: changed(f, "country", "Holland", on() & NL), "country", None, None),
    "placeholder": (lambda f: changed(f, "email", "N/A", on() & SOME), "email", None, None),
    "padded": (lambda f: changed(f, "email", pl.col("email") + " ", on() & SOME), "email", None, None),
    "stuck": (lambda f: changed(f, "amount", 19.99, on()), "amount", None, None),
    "repeated": (lambda f: pl.concat([f, f.filter(on() & SOME)]), None, None, None),
}  # fmt: skip


def copied(frame, number):
    return frame.filter(on() & NL).with_columns(
        pl.col("id") + number * 10**5,
        pl.col("amount") + number / 1000,
        email=pl.col("email").str.replace("son", "so" + "ab"[number - 1]),
    )


def watch(world, frame, others=None, dataset=None, **keys):
    frame.write_parquet("t.parquet")
    checks = {"all": {"type": "watch", "severity": "critical", **keys}, **(others or {})}
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": checks} | (dataset or {})})


def play(world, frame, days):
    """Learn up to the newest day, then judge so many more, and return those that fail. None may be `unknown`."""
    watch(world, frame)
    assert world.result().state == "pass"
    world.later(f"{days}d")
    printed = cli("run", "--json", "--as-of", world.now.isoformat()).json
    results = printed["earlier"] + printed["results"]
    assert {result["state"] for result in results} <= {"pass", "fail"}
    failed = {result["period"] for result in results if result["state"] == "fail"}
    return [offset for offset in range(days + 1) if str(day(offset)) in failed]


def place_of(result):
    return tuple(result.causes[0][key] for key in ("column", "segment", "hours"))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_and_placed(world, fault):
    damage, *place = FAULTS[fault]
    watch(world, damage(events()))
    result = world.result()
    assert (result.state, *place_of(result)) == ("fail", *place)
    assert result.causes[0]["message"] in result.message == world.incidents()[0].message


@pytest.mark.parametrize("engine", ["csv", *DATABASES])
def test_every_engine_gives_the_same_causes_in_two_statements_a_healthy_day(world, engine):
    frame = changed(events(17, 200, last=2), "screen", None, on(2) & NEW_APP)
    frame = changed(frame, "amount", pl.col("amount") * 100, on(2) & NL).with_columns(
        sent=pl.col("at") + pl.duration(minutes=5)
    )
    with ExitStack() as stack:
        origins, sources = place(engine, {"t": frame}, world.folder, stack)
        world.configure({"t": origins["t"] | {"time": "at", "checks": {"all": {"type": "watch"}}}}, sources=sources)
        assert world.result().state == "pass"
        assert world.next_day()[0].state == "pass"
        with world.store.read() as db:
            scans = t.scans.find(db, at=world.now)
        assert len(scans) == 2
        assert sum(scan.rows_fetched for scan in scans) < 400
        causes = {cause["column"]: cause for cause in world.next_day()[0].causes}
    assert [causes[name]["segment"] for name in ("screen", "amount")] == [{"app_version": "4.9"}, {"country": "NL"}]
    assert causes["screen"]["value"] == pytest.approx(frame.filter(on(2))["screen"].null_count() / 200)


@pytest.mark.parametrize("engine", ["duckdb", "postgres", "mysql"])
def test_a_large_history_is_learned_from_a_sample_and_the_newest_periods_whole(world, engine, monkeypatch):
    monkeypatch.setattr(metric, "COUNTED_WHOLE", 1000)
    monkeypatch.setattr(metric, "ENOUGH_ROWS", 100)
    with ExitStack() as stack:
        origins, sources = place(engine, {"t": events(19, 400, last=1).filter(~(on(1) & NL))}, world.folder, stack)
        world.configure({"t": origins["t"] | {"time": "at", "checks": {"all": {"type": "watch"}}}}, sources=sources)
        assert ((result := world.result()).state, result.denominator) == ("pass", 400)
        assert place_of(world.next_day()[0]) == ("country", {"country": "NL"}, None)
    with world.store.read() as db:
        assert 70 < t.observations.find(db)[0].shape["rows"] < 130


@pytest.mark.parametrize(("days", "state"), [(13, "unknown"), (14, "pass")])
def test_it_judges_from_its_fourteenth_period(world, days, state):
    watch(world, events(days))
    assert world.result().state == state


def test_a_new_version_a_slow_change_of_mix_and_columns_that_come_and_go_are_no_faults(world):
    frame, later = events(50, 2000, last=30), (pl.col("at").dt.date() - pl.lit(day(0))).dt.total_days()
    frame = changed(frame, "app_version", "4.10", pl.col("id") % 100 < 20 * later)
    frame = changed(frame, "country", "NL", pl.col("id") * 7 % 100 < 1.5 * later)
    assert play(world, frame, 28) == []
    frame.drop("screen").with_columns(tier=pl.lit("gold")).write_parquet("t.parquet")
    assert world.next_day()[0].state == "pass"


def test_the_id_of_a_new_load_is_no_fault(world):
    run_id = pl.when(on(0, 1, 2)).then(pl.col("at").dt.strftime("load-%d")).otherwise(pl.lit("load-00"))
    assert play(world, events(24, last=3).with_columns(run_id=run_id), 2) == []


def test_a_figure_of_the_day_may_be_whole_but_not_in_another_unit(world):
    rate = 20.25 + pl.col("at").dt.day() % 5 + pl.col("at").dt.day() / 100
    frame = changed(events(26, last=4).with_columns(rate=rate), "rate", 22.0, on(1))
    assert play(world, changed(frame, "rate", pl.col("rate") * 100, on(4)), 4) == [4]


def test_a_flaw_that_keeps_coming_back_or_stays_is_never_learned(world):
    bad = [*range(1, 115, 3), *range(115, 130)]
    frame = changed(events(150, 100, last=130), "email", "nan", on(*bad) & (pl.col("id") % 7 == 0))
    assert play(world, frame, 127) == bad[:-2]
    assert world.next_day()[0].state == "fail"


def test_a_mix_that_stays_changed_becomes_the_baseline_and_says_so(world):
    frame = changed(events(32, last=12), "country", "DE", on(*range(1, 13)) & NL)
    assert play(world, frame, 12) == list(range(1, 8))
    assert world.incidents()[0].closed_as == "level_changed"


@pytest.mark.parametrize("verdict", ["false-alarm", "new-normal"])
def test_a_verdict_teaches_the_signal_that_fired_and_no_other(world, verdict):
    frame = changed(events(24, last=2), "email", None, on(0, 1, 2) & SOME)
    watch(world, changed(frame, "amount", None, on(2) & SOME))
    world.run()
    world.verdict(1, verdict)
    assert world.next_day()[0].state == "pass"
    assert [cause["column"] for cause in world.next_day()[0].causes] == ["amount"]


def test_another_signal_is_news_and_more_of_the_same_is_not(world):
    frame = changed(events(24, last=2), "email", None, on(0, 1, 2) & SOME)
    watch(world, frame.filter(~(on(2) & NL)))
    world.run()
    world.ack(1)
    world.next_day()
    assert world.told() == ["opened", "acknowledged"]
    world.next_day()
    assert world.told()[2:] == ["raised"]


def test_a_table_with_no_time_column_is_learned_from_day_to_day(world):
    frame = events(1, 1000).drop("at")
    watch(world, frame, dataset={"time": None})
    assert [world.next_day()[0].state for _ in range(14)][-2:] == ["unknown", "pass"]
    changed(frame, "email", None, NL).write_parquet("t.parquet")
    assert place_of(world.next_day()[0]) == ("email", {"country": "NL"}, None)


def test_values_that_are_many_redacted_or_ignored_are_never_stored_or_sent(world):
    frame = changed(events(), "email", "person1@example.com", on() & NL)
    frame = changed(frame, "amount", None, on() & NL & (pl.col("screen") == "cart"))
    others = {"rule": {"type": "not_null", "column": "amount", "redact": ["Country"]}}
    watch(world, frame, others, ignore=["screen"])
    watched, _ = world.run()
    assert {cause["column"] for cause in watched.causes} == {"email", "amount"}
    kept = b"".join(file.read_bytes() for file in Path(".ebbline").iterdir()).decode("latin-1")
    assert [
        word
        for word in ("example.com", '"NL"', "= NL", "'NL'", '"search"')
        if word in kept + json.dumps(world.receiver.bodies())
    ] == []


def test_min_effect_is_the_share_of_rows_that_a_change_must_concern(world):
    frame = changed(events(), "email", None, on() & SOME)
    for keys, state, severity in [
        ({"min_effect": "40%"}, "pass", "critical"),
        ({"min_effect": "40%", "warn": {"min_effect": "20%"}}, "fail", "warn"),
    ]:
        watch(world, frame, **keys)
        assert ((result := world.result()).state, result.severity) == (state, severity)


def test_a_gate_holds_a_candidate_with_its_cause(world):
    frame = events(22, last=1)
    watch(world, frame.filter(~on(1)))
    world.later("1d")
    changed(frame.filter(on(1)), "amount", pl.col("amount") * 100, NL).write_parquet("bad.parquet")
    frame.filter(on(1)).write_parquet("good.parquet")
    held = world.gate("s1", dataset="t", file=Path("bad.parquet"))
    assert (held.decision, place_of(held.results[0])) == ("hold", ("amount", {"country": "NL"}, None))
    assert world.gate("s2", dataset="t", file=Path("good.parquet")).decision == "publish"


def test_the_pages_show_the_causes_and_the_columns_with_users_text_as_text(world):
    watch(world, changed(events(), "country", "<b>Holland", on() & NL))
    world.run()
    with serving(world) as client:
        incident, check = (client.get(path).text for path in ("/incidents/1", "/check?dataset=t&name=all"))
    assert "Where it is" in incident
    assert "&lt;b&gt;Holland" in incident
    assert "<b>Holland" not in incident + check
    assert check.count('class="spark"') > 14
