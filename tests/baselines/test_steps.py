"""Each step of the series detector by itself, and the rules that only rare inputs call on."""

import numpy as np
import pytest

from ebbline_baselines.batch import SeriesBatch
from ebbline_baselines.periods import Grain
from ebbline_baselines.protocol import detect
from ebbline_baselines.state import SeriesState
from ebbline_baselines.terms import DetectorSpec, Effect, FeedbackLabel, Reason
from tests.baselines.generated import MONDAY, judged, noisy, states


def about_to_see(value, past, label=FeedbackLabel.NONE):
    """Return a detector, its state once it has learned `past`, and the row that comes next."""
    values = np.array([*past, value], float)[:, None]
    labels = np.zeros(values.shape, np.int8)
    labels[-1] = label
    batch = SeriesBatch([DetectorSpec(may_accumulate=False)], np.array([MONDAY]), values, labels)
    state = SeriesState(batch.grid)
    *earlier, row = batch.grid
    list(detect(batch.detector, state, earlier))
    return batch.detector, state, row


def test_the_forecast_follows_the_weekday_and_not_the_value_to_come():
    weeks = noisy(1000, 61) * np.where(np.arange(61) % 7 < 5, 1, 0.25)
    for value in (0, 250, 9000):
        detector, state, saturday = about_to_see(value, weeks)
        assert state.scale.value(detector.predict(state, saturday.period).level) == pytest.approx(250, rel=0.05)


@pytest.mark.parametrize("grain", list(Grain))
def test_the_band_holds_the_level_and_grows_with_the_noise(grain):
    count = max(3 * min(grain.per_week, 100), 30, 3 * grain.per_day)
    values = np.stack([[*noisy(1000, count, spread), 1000] for spread in (0.02, 0.15)], axis=1)
    starts = np.full(2, MONDAY * grain.per_day if grain.per_week > 1 else 200)
    specs = [DetectorSpec(grain, effect=Effect(0), may_accumulate=False)] * 2
    detections, _ = SeriesBatch(specs, starts, values, np.zeros(values.shape, np.int8)).judge({})
    (quiet_lower, wild_lower), (quiet_upper, wild_upper) = detections.lower[-1], detections.upper[-1]
    assert wild_lower < quiet_lower < 1000 < quiet_upper < wild_upper


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (1000, Reason.WITHIN_BAND),
        (850, Reason.BELOW_EFFECT),
        (849, Reason.BELOW_BAND),
        (1150, Reason.BELOW_EFFECT),
        (1151, Reason.ABOVE_BAND),
        (0, Reason.UNEXPECTED_ZERO),
        (np.nan, Reason.NOT_MEASURED),
    ],
)
def test_a_failure_is_beyond_both_the_band_and_the_effect(value, reason):
    detections = judged([1000] * 56 + [value])
    assert detections.reason[-1] == reason
    assert (detections.lower[-1], detections.upper[-1]) == pytest.approx((850, 1150))
    assert (detections.score[-1] > 1) == (reason.state == "fail") or value in (850, 1150)


@pytest.mark.parametrize(
    ("value", "label", "is_learned"),
    [
        (1040, FeedbackLabel.NONE, True),
        (1040, FeedbackLabel.SKIP, False),
        (500, FeedbackLabel.NONE, False),
        (500, FeedbackLabel.KEEP, True),
    ],
)
def test_a_pass_is_learned_and_an_alarm_is_not_unless_a_verdict_says_otherwise(value, label, is_learned):
    detector, state, row = about_to_see(value, noisy(1000, 56), label)
    before = state.forecaster.level.copy()
    detector.update(state, detector.predict(state, row.period), row)
    assert (state.forecaster.level != before).any() == is_learned


@pytest.mark.parametrize(("value", "expected"), [(1000, 1000), (500, 500), (3000, 500)])
def test_only_a_return_to_the_level_before_a_change_restores_it(value, expected):
    assert judged([*noisy(1000, 56), *noisy(500, 9), value]).expected[-1] == pytest.approx(expected, rel=0.05)


def test_a_leak_raises_the_band_to_the_level_before_the_loss():
    detector, state, row = about_to_see(1000, noisy(1000, 56))
    state.drift.loss[:] = np.log(1.5)
    (detections,) = detect(detector, state, [row])
    assert detections.reason == Reason.SLOW_LEAK
    assert detections.expected == pytest.approx(1500, rel=0.03)


def test_a_count_that_is_steadier_than_chance_is_held_to_that():
    assert states(judged([24] * 60 + [12]))[-1] == "fail"


def test_a_mean_of_very_few_rows_is_not_learned():
    detections = judged([50.5] * 40 + [51.5, 50.5], rows=[500] * 40 + [2, 500], counts=False, is_mean=True)
    assert (states(detections)[-2], detections.history[-1]) == ("pass", 40)


def test_a_total_that_grows_erratically_may_lose_a_little():
    total = 10_000 + np.cumsum(np.random.default_rng(1).geometric(0.02, 90))
    assert [states(judged([*total, total[-1] - loss]))[-1] for loss in (5, 3000)] == ["pass", "fail"]


def test_a_totals_old_shortfall_excuses_no_doubled_load():
    rises = noisy(4000, 260)
    rises[40], rises[-1] = 0, 8000
    assert states(judged(np.cumsum(rises)))[-1] == "fail"


def test_a_regular_dip_is_allowed_and_never_required():
    values = noisy(np.where(np.arange(191) % 10 == 0, 200, 1000), 191)
    assert [states(judged([*values[:-1], last]))[-1] for last in (200, 1000)] == ["pass", "pass"]


@pytest.mark.parametrize("interval", [3, 5])
def test_a_load_that_comes_too_often_to_raise_alarms_is_still_required(interval):
    values = noisy(np.where(np.arange(151) % interval == 0, 900, 100), 151)
    assert [states(judged([*values[:-1], last]))[-1] for last in (900, 100)] == ["pass", "fail"]
