"""Finds a slow leak: a decline gradual enough for the baseline to follow. It compares with the level weeks ago."""

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import TINY, Flags, Floats
from ebbline_baselines.bands import Band
from ebbline_baselines.components import Component, Mean, Ring
from ebbline_baselines.grid import ScaledRow
from ebbline_baselines.periods import Grain
from ebbline_baselines.scale import Scale


class DriftDetector(Component):
    def __init__(self, settings: p.GrainSettings, count: int) -> None:
        self._settings = settings
        horizons = settings.leak_horizons
        self._window = max(settings.cycle, 2) if horizons else 1
        self.values = Ring(self._window, count, 0)
        self.variances = Ring(self._window, count, 0)
        self.levels = Ring(2 * max(horizons, default=0) // settings.per_day + 1, count)  # the window's mean, each day
        # The mean and the mean square of a healthy change over each horizon.
        self.change = Mean((len(horizons), count), p.DRIFT_YEARS * settings.year, prior=0, prior_weight=TINY)
        self.squared_change = Mean((len(horizons), count), p.DRIFT_YEARS * settings.year, prior=0, prior_weight=TINY)
        self.loss = np.zeros(count)  # on the log scale, while a leak is being reported
        self.margin = np.zeros(count)  # the loss that would have been healthy
        self.reported = np.zeros(count)  # periods that have failed for it
        self.quiet_for = np.zeros(count)  # periods until another may be reported
        self.level_before = np.zeros(count)  # the leak that was last reported

    def band_before(self, band: Band, scale: Scale, where: Flags) -> Band:
        """Return the band around the level before the leak."""
        centre = band.centre + self.loss
        level = scale.value(centre)
        lower = scale.value(centre - self.margin * p.LEAK_HOLDING)
        before = Band(centre, level, level, lower, upper=scale.value(scale.log(band.upper) + self.loss))
        return Band(*(np.where(where, old, new) for old, new in zip(before, band, strict=True)))

    def observe(self, sample: ScaledRow, level: Floats, variance: Floats, least_loss: Floats, unit: Floats) -> None:
        """Take a period's value, free of faults and changes of level, and once a day look for a leak."""
        per_day = self._settings.per_day
        self.values.push(level)
        self.variances.push(variance)
        self.quiet_for -= 1
        if sample.period.slot % per_day:
            return
        self.levels.push(np.where(sample.is_ready, self.values.values.mean(axis=0), np.nan))
        for row, horizon in enumerate(self._settings.leak_horizons):
            self._compare(row, horizon // per_day, least_loss, unit)

    def _compare(self, row: int, days: int, least_loss: Floats, unit: Floats) -> None:
        """Start a report where the level has fallen too far in so many days."""
        now, then, earlier = (self.levels.back(1 + back * days) for back in range(3))
        # What counts as healthy is learned a horizon late, so that the leak cannot teach it.
        is_known = ~np.isnan(then - earlier)
        if not is_known.any():
            return
        healthy = np.where(is_known, then - earlier, 0)
        self.change.add(healthy, is_known, row)
        self.squared_change.add(np.square(healthy), is_known, row)
        margin = self._margin(row, days)

        may_begin = is_known & (self.loss == 0)
        loss = then - now + np.minimum(self.change.value(row), 0)
        is_new = may_begin & (self.quiet_for < 0) & (loss > np.maximum(margin, least_loss))
        # A leak that has been reported is news again once it has halved the series. A period that is always empty,
        # such as a Sunday, loses nothing.
        active_share = np.maximum((self.variances.values > 0).sum(axis=0), 1) / self._window
        whole_loss = (self.level_before - now) / active_share
        has_halved = may_begin & (self.quiet_for >= 0) & (whole_loss > np.maximum(np.log(p.LARGE) * unit, margin))
        self.level_before = np.where(has_halved, now, np.where(is_new, then, self.level_before))
        self.loss = np.where(has_halved, whole_loss, np.where(is_new, loss, self.loss))
        self.margin = np.where(is_new | has_halved, margin, self.margin)

    def _margin(self, row: int, days: int) -> Floats:
        """Return the largest healthy loss: by the noise of two means and a random walk, or by the changes seen."""
        averaged = min(self._window, Grain.DAY.per_week)
        modelled = self.variances.values.mean(axis=0) * (2 / averaged + p.DRIFT_WANDER * days)
        seen = np.maximum(self.squared_change.value(row) - np.square(self.change.value(row)), 0)
        horizons_seen = self.change.weight[row] / days
        return np.asarray(p.LEAK_THRESHOLD * np.sqrt(np.maximum(modelled, seen) * (1 + 1 / (1 + horizons_seen))))

    def settle(self, has_failed: Flags, where: Flags) -> Flags:
        """Count a period of each report, and return those that end, as a change of level."""
        self.reported += has_failed
        ends: Flags = where & (self.reported > 0) & (~has_failed | (self.reported >= p.LEAK_REPORTED_FOR))
        self.loss *= ~(where & ~has_failed)
        self.end(ends)
        return ends

    def end(self, where: Flags) -> None:
        """End a report. For two horizons, only a halving repeats it."""
        self.quiet_for = np.where(where, 2 * max(self._settings.leak_horizons), self.quiet_for)
        self.loss[where] = self.reported[where] = 0
