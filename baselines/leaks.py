"""Finds a decline slow enough for the baseline to follow, by comparing with the level weeks ago."""

import numpy as np

from baselines.arrays import Flags, Floats
from baselines.noise import Mean
from baselines.profiles import Profile

THRESHOLD = 5.0  # standard deviations of a healthy change over the same distance
REPORT_FOR = 3  # periods
WANDER = 0.01  # the variance a healthy level gains in a day, in units of one day's noise


class Leaks:
    def __init__(self, profile: Profile, steps: int, count: int) -> None:
        self.profile = profile
        self.window = max(profile.cycle, 2)
        self.values = np.zeros((self.window, count))
        self.variances = np.zeros((self.window, count))
        self.levels = np.full((steps, count), np.nan)
        self.slope = Mean((len(profile.leak_horizons), count), 2 * profile.year, 0, 1e-9)
        self.swing = Mean((len(profile.leak_horizons), count), 2 * profile.year, 0, 1e-9)
        self.loss = np.zeros(count)  # on the log scale, while a leak is being reported
        self.margin = np.zeros(count)
        self.reported = np.zeros(count)
        self.quiet_until = np.zeros(count)

    def observe(self, step: int, level: Floats, variance: Floats, ready: Flags, least: Floats) -> None:
        """Take a period's value, free of faults and level changes, and start a report where it is due."""
        self.values[step % self.window], self.variances[step % self.window] = level, variance
        if step % self.profile.per_day:
            return
        self.levels[step] = np.where(ready, self.values.mean(axis=0), np.nan)
        for row, horizon in enumerate(self.profile.leak_horizons):
            if step < 2 * horizon:
                continue
            # What counts as healthy is learned a horizon late, so that the leak cannot teach it.
            before = self.levels[step - horizon] - self.levels[step - 2 * horizon]
            known = ~np.isnan(before)
            before = np.where(known, before, 0)
            self.slope.add(before, known, row)
            self.swing.add(np.square(before), known, row)
            slope = self.slope.value(row)
            days = horizon / self.profile.per_day
            noise = self.variances.mean(axis=0) * (2 / min(self.window, 7) + WANDER * days)
            evidence = self.slope.weight[row] / days
            swing = np.maximum(self.swing.value(row) - np.square(slope), 0)
            margin = THRESHOLD * np.sqrt(np.maximum(noise, swing) * (1 + 1 / (1 + evidence)))
            loss = self.levels[step - horizon] - self.levels[step] + np.minimum(slope, 0)
            begins = known & (loss > np.maximum(margin, least)) & (self.loss == 0) & (step >= self.quiet_until)
            self.loss = np.where(begins, loss, self.loss)
            self.margin = np.where(begins, margin, self.margin)

    def settle(self, step: int, failed: Flags, judged: Flags) -> Flags:
        """A leak is reported once: the report ends as a change of level, and is not repeated for two horizons."""
        self.reported += failed
        ends: Flags = judged & (self.reported > 0) & (~failed | (self.reported >= REPORT_FOR))
        self.quiet_until = np.where(ends, step + 2 * max(self.profile.leak_horizons), self.quiet_until)
        self.loss *= ~(ends | (judged & ~failed))
        self.reported *= ~ends
        return ends
