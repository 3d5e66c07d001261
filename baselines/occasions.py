"""What holidays, month ends and earlier years allow, as offsets from the forecast on the log scale."""

from typing import NamedTuple

import numpy as np

from baselines.arrays import Flags, Floats
from baselines.calendars import Kind, Marks
from baselines.forecast import Forecaster
from baselines.profiles import Profile

NOTICEABLE = 3.0  # standard deviations
WEEKLY_HOLIDAY = np.log(5 / 7)  # a week may lose two days


class Allowance(NamedTuple):
    shift: Floats  # moves the expected value
    low: Floats  # any level from `low` to `high` around it is as good as expected
    high: Floats


class Occasions:
    def __init__(self, profile: Profile, marks: Marks, logs: Floats, unit: Floats) -> None:
        """`logs` is NaN where a period must teach nothing about the same time next year."""
        self.profile, self.marks, self.logs, self.unit = profile, marks, logs, unit
        self.columns = np.arange(logs.shape[1])
        self.last_time = np.zeros((int(marks.name.max()) + 1, profile.per_day, len(self.columns)))
        self.month_edges = np.zeros((3, 3, profile.per_day, len(self.columns)))  # the last three errors at each edge

    def allow(self, step: int, forecaster: Forecaster, deviation: Floats) -> Allowance:
        profile, kind, hour = self.profile, self.marks.kind[step], step % self.profile.per_day
        shift, offsets = np.zeros(len(kind)), list[Floats]([np.zeros(len(kind))])
        if kind.any():
            if profile.cycle > 1:
                slots = [step % profile.cycle, 5 * profile.per_day + hour, 6 * profile.per_day + hour]
                today, *weekend = forecaster.blend(forecaster.season[slots])
                offsets += [(day - today) * (kind > 0) for day in weekend]
            else:
                offsets.append(WEEKLY_HOLIDAY * self.unit * (kind > 0))
            offsets.append(self.last_time[self.marks.name[step], hour, self.columns])
        if (edge := self.marks.month_edge[step]).any():
            usual, middle = self._agreed(self.month_edges[:, edge, hour, self.columns])
            shift = np.where((np.abs(usual) > NOTICEABLE * deviation) & (edge > 0), middle, 0)
            offsets.append((middle - shift) * (usual != 0) * (edge > 0))
        if step >= profile.year:
            yearly, repeated = self._yearly(step, deviation)
            yearly = np.where((shift == 0) & (kind < Kind.HOLIDAY), yearly, 0)
            # Only months keep their place in the year exactly. A peak that falls on a weekday may move.
            firm = repeated & (profile.year == 12)
            shift = shift + yearly * firm
            offsets.append(yearly * ~firm)
        length = np.log(self.marks.length[step]) * self.unit
        return Allowance(
            shift, np.min(offsets, axis=0) + np.minimum(length, 0), np.max(offsets, axis=0) + np.maximum(length, 0)
        )

    def learn(self, step: int, error: Floats, teaches: Flags) -> None:
        name, edge, hour = self.marks.name[step], self.marks.month_edge[step], step % self.profile.per_day
        if name.any():
            which = np.flatnonzero(teaches & (name > 0))
            self.last_time[name[which], hour, which] = error[which]
        if edge.any():
            which = np.flatnonzero(teaches & (edge > 0) & (self.marks.kind[step] < Kind.HOLIDAY))
            earlier = self.month_edges[1:, edge[which], hour, which]
            self.month_edges[:, edge[which], hour, which] = np.vstack([earlier, error[which]])

    @staticmethod
    def _agreed(errors: Floats) -> tuple[Floats, Floats]:
        """The effect that at least two of the last three share, and their median."""
        low, middle, high = np.sort(errors, axis=0)
        shared = np.where(middle > 0, middle > high / 2, middle < low / 2)
        return middle * shared, middle

    def _yearly(self, step: int, deviation: Floats) -> tuple[Floats, Flags]:
        """Last year's passing peak or trough. Once two years are known, only what both showed."""
        profile = self.profile
        effect = np.nan_to_num(self._stood_out(step - profile.year))
        earlier = self._stood_out(step - 2 * profile.year)
        known = ~np.isnan(earlier)
        effect = np.where(known, _smaller(effect, earlier), effect)
        if profile.cycle > 1 and known.any():
            by_date = [self._stood_out(step - days * profile.per_day) for days in (365, 730)]
            effect = np.where(effect != 0, effect, _smaller(*by_date))
        effect = np.where(np.abs(effect) > NOTICEABLE * deviation, effect, 0)
        return effect, known

    def _stood_out(self, step: int) -> Floats:
        """A period against the median of its weekday in the six weeks either side, so a step or trend is not one."""
        if step < 0:
            return np.full(len(self.columns), np.nan)
        cycle = self.profile.cycle
        around = np.sort(self.logs[max(step % cycle, step - 6 * cycle) : step + 6 * cycle + 1 : cycle], axis=0)
        count = (~np.isnan(around)).sum(axis=0)
        median = (around[(count - 1) // 2, self.columns] + around[count // 2, self.columns]) / 2
        stood_out: Floats = self.logs[step] - median
        return stood_out


def _smaller(first: Floats, second: Floats) -> Floats:
    return np.where(first * second > 0, np.where(np.abs(first) < np.abs(second), first, second), 0)
