"""Cached fits are keyed on `STATE_VERSION`, so it must rise whenever an old fit would give other answers."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from ebbline_baselines.periods import Grain
from ebbline_baselines.series import Points, judge_series
from ebbline_baselines.state import SavedSeries
from ebbline_baselines.terms import STATE_VERSION, Calendar, DetectorSpec, DetectorState
from tests.baselines.generated import MONDAY, noisy, points_of

RECORDED = Path(__file__).with_name("golden") / "state_version.json"
LENGTHS = {Grain.DAY: 420, Grain.HOUR: 260, Grain.THIRTY_MINUTES: 160, Grain.WEEK: 70, Grain.MONTH: 40}


def wobble(count, seed):
    """Return noise from -1 to 1 that, unlike numpy's generators, is the same in every release."""
    return (np.arange(count) ** 2 * (7919 + 100 * seed) % 1009) / 504.5 - 1


def answers_for(grain, count):
    """Judge a count with faults, a cadence, a leak, a sparse count, a total, a signed sum and a rate."""
    step = np.arange(count)
    week = np.where(step // grain.per_day % 7 < 5, 1, 0.3)
    faults = np.select([step % 53 == 29, step % 71 == 33, step % 97 == 35, step > 0.8 * count], [0, 3, np.nan, 0.6], 1)
    rows = np.round(200 + 190 * wobble(count, 0))
    table = [
        np.round(1000 * week * faults * (1 + 0.08 * wobble(count, 1))),
        np.round(100 * np.where(step % 14 == 3, 8, 1) * (1 + 0.1 * wobble(count, 2))),
        np.round(5000 * 0.99 ** np.maximum(step - 0.6 * count, 0) * (1 + 0.03 * wobble(count, 3))),
        np.round(2 * week * (1 + wobble(count, 4))),
        np.cumsum(np.round(400 * np.nan_to_num(faults) * (1 + 0.1 * wobble(count, 5)))),
        20.5 * faults + 60 * wobble(count, 6),
        np.round(rows * (0.1 + 0.02 * wobble(count, 7))) / rows,
    ]
    first = MONDAY * grain.per_day if grain.per_week > 1 else 600
    labels = np.tile(np.where(step % 11 == 0, step // 11 % 5, 0), len(table))
    points = Points(*points_of(table, first)[:3], labels, np.r_[np.full(6 * count, np.nan), rows])
    calendar = Calendar(zone="Europe/Berlin")  # The holidays of a country change with their package.
    specs = [DetectorSpec(grain, calendar, adopts_before=first + count // 2)] * 6
    specs.append(DetectorSpec(grain, calendar, counts=False, is_mean=True))
    return judge_series(specs, points, keep=dict.fromkeys(range(len(specs)), first + count - 1))


def summary(numbers):
    """Return a few sums that move when any number or its place does, but not with rounding."""
    numbers = np.asarray(numbers, float)
    squashed = np.arcsinh(np.nan_to_num(numbers, nan=-7, posinf=9, neginf=-9))
    return [len(numbers), float(squashed.sum()), float(squashed @ wobble(len(numbers), 9))]


def fingerprints():
    prints = {}
    for grain, count in LENGTHS.items():
        detections, fitted, _ = answers_for(grain, count)
        prints |= {f"{grain} {name}": summary(field) for name, field in detections._asdict().items()}
        saved = [SavedSeries.unpack(fitted[series].packed) for series in sorted(fitted)]
        columns = [column for series in saved for column in series.views.values()]
        prints[f"{grain} counts"] = summary(np.concatenate([series.counts for series in saved]))
        prints[f"{grain} state"] = summary(np.concatenate([column.numbers for column in columns]))
        prints[f"{grain} holidays"] = summary(
            [n for c in columns for day, errors in c.holidays for n in (day, *errors)]
        )
        cadences = [cadence for column in columns for _, listed in column.cadences for cadence in listed]
        prints[f"{grain} cadences"] = summary(
            [n for codes, side, is_firm, hits in cadences for n in (*codes, side, is_firm, *np.ravel(hits))]
        )
    return prints


def test_the_answers_and_the_packed_state_change_only_with_the_version():
    now, recorded = fingerprints(), json.loads(RECORDED.read_text())
    if recorded["version"] < STATE_VERSION and os.environ.get("EBBLINE_TEST_GOLDEN") == "write":
        recorded = {"version": STATE_VERSION} | now
        lines = (f"{json.dumps(name)}: {json.dumps(np.round(sums, 6).tolist())}" for name, sums in recorded.items())
        RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert recorded.pop("version") == STATE_VERSION, "record the new version: run this with EBBLINE_TEST_GOLDEN=write"
    changed = [name for name in now | recorded if now.get(name) != pytest.approx(recorded.get(name), rel=0, abs=1e-4)]
    assert not changed, "the series detector has changed: raise STATE_VERSION in ebbline_baselines/terms.py"


def test_a_packed_state_of_another_version_is_stale_and_the_others_resume():
    values = [noisy(1000, 30)] * 2
    specs = [DetectorSpec()] * 2
    fitted = judge_series(specs, points_of(values), keep={0: MONDAY + 29, 1: MONDAY + 29}).fitted
    fitted[0] = DetectorState(MONDAY + 29, b"0" + fitted[0].packed)
    answers = judge_series(specs, points_of([[1000], [1000]], MONDAY + 29), resume=fitted)
    assert answers.stale == {0}
    assert answers.detections.history[1] == 29
