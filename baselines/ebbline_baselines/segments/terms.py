"""What the search for segments takes and gives. Imports no numpy."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, NamedTuple

# What a total is. The last three are taken over their weight: rows at fault, any numerator, and a mean's sum.
AggregateKind = Literal["rows", "sum", "share", "ratio", "mean"]
HOURS = ""  # the dimension whose values are hours of the day
UNNAMED = ("unnamed",)  # stands for the values that may not be named


class CellTotal(NamedTuple):
    weight: float  # the rows, or a ratio's denominator
    total: float


CellTotals = Mapping[tuple[Hashable, ...], CellTotal]  # one period, by a value of each dimension


class Breakdown(NamedTuple):
    """A period's totals for each combination of some dimensions, and those that it is compared with."""

    dimensions: Sequence[str]
    now: CellTotals
    before: Sequence[CellTotals]  # like periods, or none where nothing is expected
    is_exact: bool = False  # `before` is the same period in another dataset, so nothing differs by chance


class Contribution(NamedTuple):
    """The total of some rows, what it should have been, and the weight by which its noise grows."""

    found: float
    expected: float
    weight: float

    @property
    def change(self) -> float:
        return self.found - self.expected


class Segment(NamedTuple):
    values: dict[str, Hashable]  # by dimension. For hours, the first and the last
    part: Contribution
    explains: float  # its share of the whole change


class SegmentSearch(NamedTuple):
    whole: Contribution
    segments: list[Segment]  # that together hold most of the change, the clearest first
    is_even: bool  # as against uneven, but in no few places; or too small to tell
    score: float = 0.0  # of the clearest segment, named or not
