"""A fitted state is a cache: it saves steps, and never changes an answer."""

from dataclasses import replace

import numpy as np
import pytest

from ebbline.evaluation.pipeline import judge_learned
from ebbline.evaluation.scheduled import run
from ebbline.service.retention import prune
from ebbline.store import tables as t
from ebbline.store.observations import save_histories
from ebbline_baselines.detector import SeriesDetector
from ebbline_baselines.periods import Grain
from ebbline_baselines.series import Points, judge_series
from ebbline_baselines.terms import Calendar, DetectorSpec
from tests.support.world import cli, noon, pushed

FIRST = 20_000


def any_series(draw, count):
    """With a week's shape, a cadence, faults and gaps. It may be a total, or go negative."""
    step = np.arange(count)
    usual = 10 ** draw.uniform(0, 4) * np.where(step % 7 < 5, 1, 0.3) * np.where(step % 14 == 3, draw.choice([1, 8]), 1)
    values = draw.poisson(usual) * draw.choice([1, 0, 0.5, 20], count, p=[0.94, 0.02, 0.02, 0.02])
    values = (
        np.cumsum(values) if draw.random() < 0.3 else values - draw.choice([0, 50.5]) * (step > draw.integers(count))
    )
    return np.where(draw.random(count) < 0.02, np.nan, values)


@pytest.mark.parametrize(
    ("seed", "grain"), list(enumerate([*[Grain.DAY] * 4, Grain.WEEK, Grain.HOUR, Grain.THIRTY_MINUTES]))
)
def test_stepping_on_from_a_state_gives_the_answers_of_a_replay(seed, grain):
    draw, count = np.random.default_rng(seed), 260
    lessons, rows = draw.choice(4, count, p=[0.94, 0.02, 0.02, 0.02]), draw.integers(1, 500, count).astype(float)
    first = FIRST // 7 if grain is Grain.WEEK else FIRST * grain.per_day
    points = Points(np.zeros(count, int), first + np.arange(count), any_series(draw, count), lessons, rows)
    specs, cut = [DetectorSpec(grain, Calendar("DE", "Europe/Berlin"))], int(draw.integers(200, count))
    whole = judge_series(specs, points).detections
    kept = judge_series(specs, Points(*(own[: cut + 1] for own in points)), keep={0: first + cut}).fitted
    resumed = judge_series(specs, Points(*(own[cut:] for own in points)), resume=kept) if kept else None
    if resumed and not resumed.stale:
        for replayed, stepped in zip(whole, resumed.detections, strict=True):
            np.testing.assert_array_equal(stepped, replayed[cut:])


@pytest.fixture
def steps(monkeypatch):
    taken, predict = [], SeriesDetector.predict
    monkeypatch.setattr(SeriesDetector, "predict", lambda *given: (taken.append(given[-1]), predict(*given))[1])
    return taken


def sales(world, amounts):
    """`amounts` has a row for each shop, which ends on the day after the test's story."""
    cells = [(noon(day - 150), f"s{shop}", amount) for (shop, day), amount in np.ndenumerate(amounts)]
    world.write("t.parquet", **dict(zip(("at", "shop", "amount"), zip(*cells, strict=True), strict=True)))


def configure(world, **check):
    check = {"type": "metric", "sql": "sum(amount)", "by": "shop", "severity": "critical", **check}
    world.configure({"sales": {"file": "t.parquet", "time": "at", "history": "130d", "checks": {"amount": check}}})


def bands(world):
    (measured,) = (evaluation := run.measure(world.context, "sales", world.now)).checks or [None]
    judge_learned([evaluation], world.store)
    return measured and {key: outcome.evidence for key, outcome in measured.outcomes.items()}


@pytest.mark.both_stores(sqlite=pytest.mark.repeat)
@pytest.mark.slow
def test_repairs_verdicts_and_edits_give_the_same_bands_with_the_cache_as_without(world):
    draw = np.random.default_rng(1 + world.store.embedded)
    amounts = draw.poisson(500, (3, 180)) * draw.choice([1, 0, 0.3], (3, 180), p=[0.85, 0.05, 0.1])
    configure(world)
    for today in range(151, 163):
        world.later("1d")
        amounts[draw.integers(3), today - draw.integers(1, 15)] = 500  # seen if it is recent, or was bad
        sales(world, amounts)
        with world.store.write() as db:
            kept = t.fits.find(db)
            t.fits.delete(db)
        replayed = bands(world)
        with world.store.write() as db:
            t.fits.put(db, kept)
        assert bands(world) == replayed
        world.run()
        if (incidents := world.incidents()) and draw.random() < 0.5:
            cli(
                "verdict",
                draw.choice([each.id for each in incidents]),
                draw.choice(["real", "false-alarm", "new-normal", "undo"]),
            )
        if today == 159:
            configure(world, min_effect="30%")
    assert len(kept) == 3


def test_a_new_period_takes_a_few_steps_however_long_the_history(world, steps):
    world.configure({"feed": pushed(checks={"rows": {"type": "volume"}})})
    world.push("feed", *[1000] * 300)
    world.run()
    assert len(steps) >= 300
    for _ in range(10):
        steps.clear()
        prune(world.store, world.context.config, world.now)
        assert world.next_day(feed=1000)[0].details["history"] > 280
        assert len(steps) <= 12


def test_a_state_that_was_fitted_while_a_value_changed_is_not_kept(world):
    sales(world, np.full((1, 160), 500))
    configure(world)
    world.run()
    world.later("8d")
    evaluation = run.measure(world.context, "sales", world.now)
    judge_learned([evaluation], world.store)
    (measured,) = evaluation.checks
    assert any(measured.history.fits.values())
    with world.store.write() as db:
        before = t.fits.find(db)
        save_histories(db, "sales", {measured.digest: replace(measured.history, fits={})})  # as a gate may
        save_histories(db, "sales", {measured.digest: measured.history})
        assert t.fits.find(db) == before


@pytest.mark.both_stores
def test_a_history_that_is_built_in_parts_gives_the_same_results(world, monkeypatch):
    amounts = np.random.default_rng(1).poisson(4, (4, 160))
    amounts[0, 40:], amounts[1, :100] = 0, 0
    cells = [(noon(day - 150), f"s{shop}") for (shop, day), rows in np.ndenumerate(amounts) for _ in range(rows * 9)]
    world.write("t.parquet", at=[at for at, _ in cells], shop=[shop for _, shop in cells])
    checks = {"rows": {"type": "volume", "by": "shop"}, "fresh": {"type": "freshness", "max_age": "2d", "by": "shop"}}
    world.configure({name: {"file": "t.parquet", "time": "at", "checks": checks} for name in ("whole", "parts")})

    def said(name):
        return [(result.check, result.slice, result.message, result.lower) for result in world.run(name)]

    for _ in range(2):
        whole = said("whole")
        with monkeypatch.context() as small:
            small.setattr("ebbline.sources.scanner.MAX_SLICES", 10)
            small.setattr(run, "MOST_CELLS", 100)
            assert said("parts") == whole
        assert len(whole) == 8
        world.later("1d")
