"""Finds a decline slow enough for the baseline to follow, by comparing with the level weeks ago."""

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.components import Component, Mean, Ring
from ebbline_baselines.parameters import GrainSettings
from ebbline_baselines.grid import GridRow
from ebbline_baselines.terms import LARGE

THRESHOLD = 6.0  # standard deviations of a healthy change over the same distance
REPORT_FOR = 3  # periods
WANDER = 0.01  # the variance a healthy level gains in a day, in units of one day's noise


class DriftDetector(Component):
    def __init__(self, profile: GrainSettings, count: int) -> None:
        self.profile = profile
        self.window = max(profile.cycle, 2) if profile.leak_horizons else 1
        self.values, self.variances = Ring(self.window, count, 0), Ring(self.window, count, 0)
        self.levels = Ring(2 * max(profile.leak_horizons, default=0) // profile.per_day + 1, count)  # one a day
        self.slope = Mean((len(profile.leak_horizons), count), 2 * profile.year, 0, 1e-9)
        self.swing = Mean((len(profile.leak_horizons), count), 2 * profile.year, 0, 1e-9)
        self.loss = np.zeros(count)  # on the log scale, while a leak is being reported
        self.margin = np.zeros(count)
        self.reported = np.zeros(count)
        self.quiet_for = np.zeros(count)
        self.before = np.zeros(count)  # the level before the leak that was last reported

    def observe(self, sample: GridRow, level: Floats, variance: Floats, least: Floats, unit: Floats) -> None:
        """Take a period's value, free of faults and level changes, and start a report where it is due."""
        self.values.push(level)
        self.variances.push(variance)
        self.quiet_for -= 1
        if sample.slot % self.profile.per_day:
            return
        self.levels.push(np.where(sample.ready, self.values.values.mean(axis=0), np.nan))
        # A period that is always empty, such as a Sunday, loses nothing.
        active_share = np.maximum((self.variances.values > 0).sum(axis=0), 1) / self.window
        for row, horizon in enumerate(self.profile.leak_horizons):
            days = horizon // self.profile.per_day
            now, then, earlier = (self.levels.back(1 + back * days) for back in range(3))
            # What counts as healthy is learned a horizon late, so that the leak cannot teach it.
            before = then - earlier
            if not (known := ~np.isnan(before)).any():
                continue
            before = np.where(known, before, 0)
            self.slope.add(before, known, row)
            self.swing.add(np.square(before), known, row)
            slope = self.slope.value(row)
            noise = self.variances.values.mean(axis=0) * (2 / min(self.window, 7) + WANDER * days)
            evidence = self.slope.weight[row] / days
            swing = np.maximum(self.swing.value(row) - np.square(slope), 0)
            margin = THRESHOLD * np.sqrt(np.maximum(noise, swing) * (1 + 1 / (1 + evidence)))
            loss = then - now + np.minimum(slope, 0)
            begins = known & (loss > np.maximum(margin, least)) & (self.loss == 0) & (self.quiet_for < 0)
            # A leak that has been reported is news again once it has halved the series.
            in_all = (self.before - now) / active_share
            halved = known & (self.loss == 0) & (self.quiet_for >= 0)
            halved &= in_all > np.maximum(np.log(LARGE) * unit, margin)
            loss, begins = np.where(halved, in_all, loss), begins | halved
            self.before = np.where(halved, now, np.where(begins, then, self.before))
            self.loss = np.where(begins, loss, self.loss)
            self.margin = np.where(begins, margin, self.margin)

    def settle(self, failed: Flags, judged: Flags) -> Flags:
        """A report ends as a change of level."""
        self.reported += failed
        ends: Flags = judged & (self.reported > 0) & (~failed | (self.reported >= REPORT_FOR))
        self.loss *= ~(judged & ~failed)
        self.end(ends)
        return ends

    def end(self, where: Flags) -> None:
        """Only a halving repeats the report within two horizons."""
        self.quiet_for = np.where(where, 2 * max(self.profile.leak_horizons), self.quiet_for)
        self.loss[where] = self.reported[where] = 0
