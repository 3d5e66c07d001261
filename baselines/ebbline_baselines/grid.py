"""Series side by side, as the detector takes them, and one period of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ebbline_baselines.arrays import Flags, Floats, Ints
from ebbline_baselines.calendars import Marks
from ebbline_baselines.terms import DetectorSpec


@dataclass(frozen=True)
class Grid:
    """Row 0 is the same time of the week for each series. NaN is a gap."""

    specs: Sequence[DetectorSpec]
    starts: Ints  # the period of row 0
    first_slot: int  # its place in the week
    values: Floats
    lessons: Ints
    rows: Floats | None  # behind each value that is a mean or a rate
    marks: Marks
    linear: Flags
    is_increase: Flags  # of a total


class GridRow(NamedTuple):
    step: int
    slot: int  # the period's place in the week
    value: Floats
    log: Floats
    measured: Flags
    ready: Flags  # enough has been seen to judge it
    counts: Flags  # all values so far were whole numbers
    lesson: Ints
    kind: Ints  # these three as in `Marks`
    name: Ints
    length: Floats
