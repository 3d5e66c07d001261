"""Each step of the detector by itself: expect, draw the band, judge, learn."""

import numpy as np
import pytest

from ebbline_baselines.bands import LogBand
from ebbline_baselines.batch import SeriesBatch
from ebbline_baselines.detector import SeriesDetector
from ebbline_baselines.periods import Grain
from ebbline_baselines.terms import DetectorSpec, FeedbackLabel, Reason

MONDAY = 20_157  # 10 March 2025


def about_to_see(value, past=None, grain=Grain.DAY, lesson=FeedbackLabel.NONE):
    """A detector that has learned `past`, and the sample that comes next."""
    past = steady(56) if past is None else past
    values = np.array([*past, value], float)[:, None]
    lessons = np.zeros(values.shape, np.int8)
    lessons[-1] = lesson
    start = MONDAY * grain.per_day if grain.per_week > 1 else 200
    batch = SeriesBatch([DetectorSpec(grain, may_accumulate=False)], np.array([start]), 0, values, lessons, None, [])
    detector = SeriesDetector(batch.profile, batch.grid())
    for step in range(len(past)):
        detector.step(step)
    return detector, detector.scale.take(len(past))


def steady(count, level=1000, noise=0.03):
    return np.round(level * np.exp(np.random.default_rng(1).normal(0, noise, count)))


def band_for(detector, sample):
    return detector.draw_band(sample, detector.expect(sample))


def test_expect_follows_the_weekday_and_not_the_value_to_come():
    weeks = steady(61) * np.where(np.arange(61) % 7 < 5, 1, 0.25)
    for value in (0, 250, 9000):
        detector, saturday = about_to_see(value, weeks)
        assert detector.scale.value(detector.expect(saturday).forecast) == pytest.approx(250, rel=0.05)


@pytest.mark.parametrize("grain", list(Grain))
def test_draw_band_holds_the_level_and_grows_with_the_noise(grain):
    count = max(3 * min(grain.per_week, 100), 30, 3 * grain.per_day)
    quiet, wild = (band_for(*about_to_see(1000, steady(count, noise=noise), grain)) for noise in (0.02, 0.15))
    assert wild.lower < quiet.lower < 1000 < quiet.upper < wild.upper


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (1000, Reason.WITHIN_BAND),
        (900, Reason.BELOW_EFFECT),
        (800, Reason.BELOW_BAND),
        (1200, Reason.ABOVE_BAND),
        (0, Reason.UNEXPECTED_ZERO),
        (np.nan, Reason.NOT_MEASURED),
    ],
)
def test_judge_asks_for_both_the_band_and_the_effect(value, reason):
    detector, sample = about_to_see(value)
    band = LogBand(*(np.array([each], float) for each in (np.log(1001), 1000, 1000, 950, 1050)))
    judged, outlier = detector.judge(sample, band, detector.expect(sample).due)
    assert (judged.reason, judged.lower, judged.upper) == (reason, 850, 1150)
    assert outlier == (judged.score > 1) == (reason.state == "fail")


@pytest.mark.parametrize(
    ("value", "lesson", "is_learned"),
    [
        (1040, FeedbackLabel.NONE, True),
        (1040, FeedbackLabel.SKIP, False),
        (500, FeedbackLabel.NONE, False),
        (500, FeedbackLabel.KEEP, True),
    ],
)
def test_learn_takes_a_pass_and_leaves_an_alarm_unless_a_verdict_says_otherwise(value, lesson, is_learned):
    detector, sample = about_to_see(value, lesson=lesson)
    outlook, before = detector.expect(sample), detector.forecaster.level.copy()
    band = detector.draw_band(sample, outlook)
    detector.learn(sample, outlook, band, *detector.judge(sample, band, outlook.due), barred=np.array([False]))
    assert (detector.forecaster.level != before).any() == is_learned


@pytest.mark.parametrize(("value", "is_back"), [(1000, True), (500, False), (3000, False)])
def test_has_returned_knows_the_level_before_a_change(value, is_back):
    detector, sample = about_to_see(value, [*steady(56), *steady(9, 500)])
    assert detector.has_returned(sample, band_for(detector, sample)) == is_back


def test_against_leaks_raises_the_band_to_the_level_before_the_loss():
    detector, sample = about_to_see(1000)
    band = band_for(detector, sample)
    assert not detector.against_leaks(sample, band)[1]
    detector.leaks.loss[:] = np.log(1.5)
    raised, leaking = detector.against_leaks(sample, band)
    assert leaking
    assert raised.low_level == pytest.approx(1.5 * band.low_level, rel=0.01)
