"""The detectors' arithmetic, against independent implementations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from scipy.spatial.distance import cityblock
from statsmodels.tsa.holtwinters import ExponentialSmoothing

from ebbline_baselines import parameters as p
from ebbline_baselines.components import Mean, Ring
from ebbline_baselines.distributions import DistributionDetector, DistributionState
from ebbline_baselines.forecast import Forecaster
from ebbline_baselines.noise import Spread
from ebbline_baselines.periods import Grain
from ebbline_baselines.protocol import detect
from ebbline_baselines.terms import Shape
from ebbline_baselines.watch.deviations import threshold_for
from ebbline_baselines.watch.signal_model import SignalModel
from ebbline_baselines.watch.signals import KINDS, signals_of
from tests.baselines.generated import judged, orders, profile_of


def test_a_smoother_is_holt_winters_once_its_start_is_over():
    alpha, gamma = 0.2, 0.1
    values = np.tile([0, 0.1, 0, 0.2, 0.1, -1, -1.2], 30) + np.random.default_rng(1).normal(5, 0.05, 210)
    forecaster = Forecaster(replace(p.GRAIN_SETTINGS[Grain.DAY], smoothers=(p.Smoother(alpha, gamma, 0),)), values[:1])
    predictions, never_clipped = [], np.array([100.0])
    for step, value in enumerate(values):
        if step == 105:
            start = {"initial_level": forecaster.level.item(), "initial_seasonal": forecaster.season.ravel().copy()}
        predictions.append(forecaster.predict(step % 7).predictions)
        forecaster.learn(step % 7, value - predictions[-1], never_clipped, np.ones(1), np.ones(1, bool))
    model = ExponentialSmoothing(
        values[105:], seasonal="add", seasonal_periods=7, initialization_method="known", **start
    )
    fit = model.fit(smoothing_level=alpha, smoothing_seasonal=gamma * (1 - alpha), optimized=False)
    np.testing.assert_allclose(np.ravel(predictions[105:]), fit.fittedvalues)


def test_a_mean_is_exponentially_weighted():
    values, mean = np.random.default_rng(1).normal(size=50), Mean(1, memory=10, prior=0, prior_weight=0)
    for value in values:
        mean.add(np.array([value]), np.ones(1))
    assert mean.value() == pytest.approx(np.average(values, weights=0.9 ** np.arange(50)[::-1]))


def test_a_ring_is_restored_in_its_order():
    ring, copy = Ring(3, 1), Ring(3, 1)
    for value in range(5):
        ring.push(np.array([value]))
    copy.restore(np.array([0]), ring.export(np.array([0])))
    assert copy.back(np.array([1, 2, 3]), 0).tolist() == [4, 3, 2]


@pytest.mark.parametrize("power", [p.PROPORTIONAL_POWER, p.COUNT_POWER])
def test_a_z_score_is_the_box_cox_transform_of_the_ratio(power):
    ratios, spread = np.array([0.3, 1, 2.5]), Spread(np.array(0.04), np.array(power))
    np.testing.assert_allclose(spread.z_score(np.log(ratios)), special.boxcox(ratios, power) / 0.2)
    np.testing.assert_allclose(spread.error_at(spread.z_score(np.log(ratios))), np.log(ratios), atol=1e-12)


@pytest.mark.parametrize("mean", [30, 300])
def test_the_band_of_a_count_is_near_poissons_quantiles(mean):
    detections = judged(np.random.default_rng(1).poisson(mean, 250))
    lower, upper = stats.poisson.ppf(stats.norm.cdf([-p.BAND_BELOW, p.BAND_ABOVE]), mean)
    assert 0.9 < (mean - np.median(detections.lower[100:])) / (mean - lower) < 1.35
    assert 0.9 < (np.median(detections.upper[100:]) - mean) / (upper - mean) < 1.35


def test_the_band_of_a_rate_on_few_rows_is_no_narrower_than_a_binomials():
    detections = judged([0.25] * 40, rows=[2000] * 39 + [40], counts=False, is_mean=True)
    lower, upper = stats.binom.interval(0.99, 40, 0.25)
    assert detections.lower[-1] < lower / 40 < upper / 40 < detections.upper[-1]


@pytest.mark.parametrize("rows", [0, 3, 40, 200])
def test_a_shares_deviance_is_the_g_statistic(rows):
    signals, _ = signals_of([profile_of(orders(np.random.default_rng(1), 200))])
    model, ones = SignalModel(signals, slots=1), np.ones(len(signals.names))
    with np.errstate(divide="ignore", invalid="ignore"):
        deviance = model.deviance(model.predict(0)._replace(expected=0.1 * ones), rows / 200 * ones, 200 * ones)
    g_test = stats.power_divergence([rows, 200 - rows], [20, 180], lambda_="log-likelihood")
    assert deviance[~signals.is_level] == pytest.approx(g_test.statistic)


@pytest.mark.parametrize("tests", [1, 30, 1000])
def test_the_threshold_is_near_bonferronis(tests):
    exact = stats.chi2.isf(p.NOMINAL_SIGNIFICANCE / len(KINDS) / tests, df=1)
    assert threshold_for(np.array(tests)) == pytest.approx(exact, rel=0.05)


def distance(usual, today, is_mix):
    shapes = [
        Shape(day, dict(zip("abcdefg", parts, strict=False)), 100) for day, parts in enumerate([usual] * 8 + [today])
    ]
    *_, last = detect(DistributionDetector(Grain.DAY, is_mix, effect=0.1), DistributionState(), shapes)
    return last.distance


def test_the_distance_of_quantiles_is_wassersteins_over_their_size():
    usual, today = [1, 2, 4, 8, 9, 12, 30], [0, 3, 4, 5, 15, 16, 20]
    assert distance(usual, today, False) == pytest.approx(stats.wasserstein_distance(usual, today) / np.mean(usual))


def test_the_distance_of_a_mix_is_the_total_variation_even_with_a_new_category():
    assert distance([0.6, 0.4], [0.5, 0.2, 0.3], True) == pytest.approx(cityblock([0.6, 0.4, 0], [0.5, 0.2, 0.3]) / 2)
