"""What the series detector takes in: many series side by side, and one period of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebbline_baselines.arrays import Flags, Floats, Ints
from ebbline_baselines.calendars import DayKind
from ebbline_baselines.terms import DetectorSpec, FeedbackLabel

_LABEL_CODES = np.array(list(FeedbackLabel), np.int8)[:, None]


class GridRow(NamedTuple):
    """One observation of each series."""

    period: int  # counted from the grid's first row
    value: Floats
    label: Ints
    rows: Floats | None


@dataclass(frozen=True)
class Grid:
    """Series of one grain, whose first rows fall at the same time of the week."""

    specs: Sequence[DetectorSpec]
    values: Floats  # NaN is a gap
    labels: Ints  # each a `FeedbackLabel`
    rows: Floats | None  # behind each value that is a mean or a rate
    is_linear: Flags  # the series goes negative, so it is not judged by its logarithm
    is_increase: Flags  # its values are the increases of a total

    def __iter__(self) -> Iterator[GridRow]:
        for step, values in enumerate(self.values):
            yield GridRow(step, values, self.labels[step], None if self.rows is None else self.rows[step])


class PeriodFacts(NamedTuple):
    """What is known of a period before its values are."""

    specs: Sequence[DetectorSpec]
    number: Ints  # as `Grain.number` counts
    slot: int  # its place in the week, which starts after the weekend
    kind: Ints  # these three as in `Marks`
    occasion: Ints
    length: Floats
    is_watched: Flags  # a person could be asked for a verdict on it
    is_ordinary: Flags  # The calendar does not mark it.

    def is_at_least(self, kind: DayKind) -> Flags:
        return self.kind >= int(kind)  # numpy takes five times as long over an enum


class LabelFlags(NamedTuple):
    """Where each `FeedbackLabel` stands, in their order."""

    none: Flags
    skip: Flags
    keep: Flags
    new_normal: Flags
    guarded: Flags

    @classmethod
    def of(cls, codes: Ints) -> "LabelFlags":
        return cls(*(codes == _LABEL_CODES))

    def skipping(self, where: Flags) -> "LabelFlags":
        return LabelFlags(*(flags & ~where for flags in self))._replace(skip=self.skip | where)


class ScaledRow(NamedTuple):
    """An observation, placed on each series' scale."""

    period: PeriodFacts
    value: Floats
    log: Floats
    label: LabelFlags
    rows: Floats | None
    is_measured: Flags
    is_ready: Flags  # enough has been seen to judge it
    is_count: Flags  # all values so far, this one too, were whole numbers
