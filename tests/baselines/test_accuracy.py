"""A floor on accuracy, on generated data. Only `fail` counts as caught, and anything but `pass` as a false alarm."""

import numpy as np
import pytest

from ebbline_baselines.parameters import LEARNS_FOR
from ebbline_baselines.periods import Grain
from ebbline_baselines.series import judge_series
from ebbline_baselines.terms import DetectorSpec, Effect
from ebbline_baselines.watch.detector import ProfiledPeriod, survey
from tests.baselines.generated import MONDAY, TABLE_FAULTS, orders, points_of, profile_of, states


@pytest.mark.parametrize(
    ("grain", "days", "least_recall", "most_false_alarms"),
    [(Grain.DAY, 180, 0.69, 0.001), (Grain.HOUR, 35, 0.53, 0.001)],
)
def test_the_series_detector(grain, days, least_recall, most_false_alarms):
    draw = np.random.default_rng(1)
    step = np.arange(days * grain.per_day)
    shape = (20_000 // len(step), len(step))
    size = 10 ** draw.uniform(1.5, 5, (shape[0], 1))
    week = np.where(step // grain.per_day % 7 < 5, 1, draw.choice([1, 0.6, 0.2], (shape[0], 1)))
    day = 1 + 0.6 * np.sin(2 * np.pi * (step % grain.per_day) / grain.per_day)
    noise = draw.choice([0.02, 0.05, 0.12], (shape[0], 1)) * (
        draw.normal(0, 1, shape) + draw.normal(0, 0.1, shape).cumsum(1)
    )
    is_scored = np.broadcast_to(step >= 21 * grain.per_day, shape)
    is_faulty = is_scored & (draw.random(shape) < 0.02)
    factors = np.where(is_faulty, draw.choice([0, 0.5, 0.7, 1.5, 2, 100], shape), 1)
    values = np.round(draw.poisson(size * week * day * np.exp(noise)) * factors)

    answers = judge_series([DetectorSpec(grain)] * shape[0], points_of(values, MONDAY * grain.per_day))
    state = states(answers.detections).reshape(shape)
    assert (state[is_faulty] == "fail").mean() >= least_recall
    assert (state[is_scored & ~is_faulty] != "pass").mean() <= most_false_alarms


def test_the_table_detector():
    draw = np.random.default_rng(1)
    caught, false_alarms = [], []
    for rows in (120, 200, 400, 1500):
        faults = {day: draw.choice(list(TABLE_FAULTS)) for day in range(21, 140, 6)}
        days = [TABLE_FAULTS.get(faults.get(day), dict)(orders(draw, draw.poisson(rows))) for day in range(140)]
        periods = [ProfiledPeriod(MONDAY + number, profile_of(day)) for number, day in enumerate(days)]
        for day, detection in list(enumerate(survey(periods, DetectorSpec(effect=Effect(0.01)))))[LEARNS_FOR:]:
            if day in faults:
                caught.append(detection.fired and not detection.in_doubt)
            else:
                false_alarms.append(detection.fired)
    assert np.mean(caught) >= 0.95
    assert np.mean(false_alarms) <= 0.01
