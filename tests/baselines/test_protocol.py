"""The promises of the `Detector` protocol, kept by all three detectors."""

import pickle
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from ebbline_baselines.batch import SeriesBatch
from ebbline_baselines.distributions import DistributionDetector, DistributionState
from ebbline_baselines.periods import Grain
from ebbline_baselines.protocol import Detector, detect
from ebbline_baselines.state import SeriesState
from ebbline_baselines.terms import Calendar, DetectorSpec, Effect, Shape
from ebbline_baselines.watch.detector import TableDetector, TableObservation, TableState
from ebbline_baselines.watch.signals import signals_of
from tests.baselines.generated import MONDAY, TABLE_FAULTS, noisy, orders, profile_of

DAYS, CUT = 50, 32
# A fault on each side of the cut, and a change that lasts across it.
FACTORS = np.r_[[1] * 20, 0, [1] * 7, [0.6] * 14, 30, [0.6] * 7]


class Case(NamedTuple):
    """A detector that has been told of so many periods, with its first state."""

    detector: Detector
    state: object
    observations: list


def series(days):
    values = np.stack([noisy(1000, DAYS) * FACTORS, noisy(5, DAYS, spread=0.4)], axis=1)[:days]
    specs = [DetectorSpec(calendar=Calendar("GB"))] * 2
    batch = SeriesBatch(specs, np.array([MONDAY] * 2), values, np.zeros(values.shape, np.int8))
    return Case(batch.detector, SeriesState(batch.grid), list(batch.grid))


def table(days):
    """Its last days have a value, a flaw and sizes that the earlier ones lack."""
    draw = np.random.default_rng(1)
    faults = {20: "lost hours", 25: "nulls", 38: "renamed market", 41: "zeros", 44: "cents in a market"}
    rows = [TABLE_FAULTS.get(faults.get(day), dict)(orders(draw, 400)) for day in range(days)]
    signals, counts = signals_of([profile_of(day) for day in rows])
    spec = DetectorSpec(effect=Effect(0.01))
    observations = [TableObservation(MONDAY + day, of_day) for day, of_day in enumerate(counts)]
    return Case(TableDetector(spec), TableState(signals, spec), observations)


def distribution(days):
    """Its last days have a category that the earlier ones lack."""
    shares = noisy(500, DAYS) * np.minimum(FACTORS, 1) / 1000
    parts = [{"a": share, "b" if day < 45 else "c": 1 - share} for day, share in enumerate(shares[:days].tolist())]
    shapes = [Shape(MONDAY + day, of_day, rows=1000) for day, of_day in enumerate(parts)]
    return Case(DistributionDetector(Grain.DAY, is_mix=True, effect=0.1), DistributionState(), shapes)


@pytest.fixture(params=[series, table, distribution])
def case(request):
    return request.param


def test_later_observations_change_no_answer(case):
    np.testing.assert_equal(list(detect(*case(CUT))), list(detect(*case(DAYS)))[:CUT])


def test_the_same_observations_give_the_same_answers(case):
    detector, state, observations = case(DAYS)
    first = list(detect(detector, state, observations))
    np.testing.assert_equal(list(detect(detector, case(DAYS).state, observations)), first)


def test_another_detector_that_resumes_from_a_copy_of_the_state_gives_the_answers_of_a_replay(case):
    detector, state, observations = case(DAYS)
    before = list(detect(detector, state, observations[:CUT]))
    after = list(detect(case(DAYS).detector, pickle.loads(pickle.dumps(state)), observations[CUT:]))
    np.testing.assert_equal(before + after, list(detect(*case(DAYS))))


def test_a_prediction_leaves_the_state_as_it_was(case):
    detector, state, observations = case(CUT)
    for observation in observations:
        before = pickle.dumps(state)
        forecast = detector.predict(state, observation.period)
        assert pickle.dumps(state) == before
        detector.update(state, forecast, observation)


def test_a_state_of_another_version_is_refused(case):
    detector, state, observations = case(CUT)
    state.version -= 1
    with pytest.raises(ValueError, match="version"):
        next(detect(detector, state, observations))


def test_the_protocol_and_the_parameters_import_no_numpy():
    code = "import sys, ebbline_baselines.protocol, ebbline_baselines.watch.terms; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
