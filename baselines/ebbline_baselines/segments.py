"""Finds where a change sits: the one value of a column, or run of hours, that explains most of it."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import Literal, NamedTuple

from ebbline_baselines import parameters as p

# What a segment's total is: its rows, those at fault, or an amount.
AggregateKind = Literal["rows", "share", "sum", "mean"]
HOURS = ""  # the dimension whose values are hours of the day
ROUNDING = 1e-9  # of the whole weight
NO_NOISE = 1e-12  # a variance that stands for none


class SegmentTotal(NamedTuple):
    rows: float
    total: float


SegmentTotals = Mapping[str, Mapping[Hashable, SegmentTotal]]  # one period, by dimension and value


class Contribution(NamedTuple):
    """The total of some rows, what it should have been, and the weight by which its noise grows."""

    found: float
    expected: float
    weight: float

    @property
    def change(self) -> float:
        return self.found - self.expected


class Segment(NamedTuple):
    dimension: str
    value: Hashable  # for hours, the first and the last
    part: Contribution
    explains: float  # its share of the whole change
    clarity: float  # standard deviations between it and the rest


class SegmentSearch(NamedTuple):
    whole: Contribution
    segment: Segment | None
    is_even: bool  # as against uneven, but in no one place; or too small to tell


def find_segment(
    kind: AggregateKind, now: SegmentTotals, before: Sequence[SegmentTotals], exact: bool = False
) -> SegmentSearch:
    """Return the segment that holds most of a change, if one clearly does.

    `before` are like periods, or none where nothing is expected. With `exact` it is the same period elsewhere.
    """
    whole = Contribution(0, 0, 0)
    candidates = list[Segment]()
    clearest = 0.0
    for dimension, totals in now.items():
        parts, noise = _parts(kind, totals, [period[dimension] for period in before if dimension in period])
        whole = _sum(list(parts.values()))
        if not whole.change or not whole.weight or (kind == "share" and whole.found < p.LEAST_FAULTY_ROWS):
            return SegmentSearch(whole, None, False)
        if kind in ("rows", "sum") and _have_moved(parts.values(), whole):
            continue
        if exact:
            noise = abs(whole.change) / max(sum(segment.rows for segment in totals.values()), 1)
        for value, part in _runs(parts) if dimension == HOURS else parts.items():
            rest = Contribution(whole.found - part.found, whole.expected - part.expected, whole.weight - part.weight)
            if part.weight <= 0 or rest.weight <= ROUNDING * whole.weight:
                continue
            if dimension == HOURS and kind == "sum" and part.found and part.weight > p.NEARLY_ALL * whole.weight:
                continue  # A change of unit makes the few rows of any quiet hour stand out.
            inside, outside = (math.copysign(1, whole.change) * side.change / side.weight for side in (part, rest))
            clarity = (inside - outside) / math.sqrt(max(noise, NO_NOISE) * (1 / part.weight + 1 / rest.weight))
            clearest = max(clearest, clarity)
            explains = part.change / whole.change
            if clarity >= p.CLEAR and explains >= _least_explained(kind, part) and inside >= p.CONTRAST * outside:
                candidates.append(Segment(dimension, value, part, min(explains, 1), clarity))
    if not candidates:
        return SegmentSearch(whole, None, is_even=clearest < p.UNEVEN)
    return SegmentSearch(whole, _best(kind, candidates), is_even=False)


def _have_moved(parts: Iterable[Contribution], whole: Contribution) -> bool:
    """Whether some values have gained much amid a loss. Rows have then changed their value, as a young status does."""
    gained = sum(part.change for part in parts if part.found > p.MOVED_INTO * part.expected >= 0)
    return whole.change < 0 and gained > max(p.LEAST_MOVED * whole.found, p.CLEAR**2)


def _least_explained(kind: AggregateKind, part: Contribution) -> float:
    if kind == "rows" and not part.found:  # The rest may be off by as much, and this still be the fault.
        return p.EXPLAINS / 2
    return p.EXPLAINS_OF_SHARE if kind == "share" else p.EXPLAINS


def _best(kind: AggregateKind, candidates: list[Segment]) -> Segment:
    """Return the clearest segment. Of two that are as clear, a column's value is named before hours."""
    best = max(candidates, key=lambda segment: (round(segment.clarity, 6), segment.dimension != HOURS))
    if kind != "rows" or best.dimension != HOURS:
        return best
    # A quiet hour beside a gap is no part of it.
    least = p.EXPLAINS_OF_SHARE * best.explains
    gaps = (gap for gap in candidates if gap.dimension == HOURS and not gap.part.found and gap.explains > least)
    return max(gaps, key=lambda gap: gap.part.expected, default=best)


def _sum(parts: Sequence[Contribution]) -> Contribution:
    return Contribution(*(sum(part[field] for part in parts) for field in range(3)))


def _parts(
    kind: AggregateKind, now: Mapping[Hashable, SegmentTotal], before: Sequence[Mapping[Hashable, SegmentTotal]]
) -> tuple[dict[Hashable, Contribution], float]:
    """Return each value's contribution, and the variance that a unit of weight has by chance."""
    tables = [(sum(s.total for s in period.values()), sum(s.rows for s in period.values())) for period in before]
    overall = median([total / rows for total, rows in tables if rows] or [0])
    nothing = SegmentTotal(0, 0)
    parts = {}
    errors = list[float]()
    for value in dict.fromkeys([*now, *(value for period in before for value in period)]):
        rows, total = now.get(value, nothing)
        earlier = [period.get(value, nothing) for period in before]
        if kind in ("rows", "sum"):
            usual = median([then.total for then in earlier] or [0])
            parts[value] = Contribution(total, usual, abs(usual) or abs(total) * p.NEW_SEGMENT_WEIGHT)
            errors += [(then.total - usual) ** 2 / abs(usual) for then in earlier if usual]
        else:
            # A value that had few rows is expected to be much like the rest.
            rates = [(then.total + p.SEGMENT_PRIOR * overall) / (then.rows + p.SEGMENT_PRIOR) for then in earlier]
            usual = median(rates or [0])
            parts[value] = Contribution(total, usual * rows, rows)
            errors += [(then.total - usual * then.rows) ** 2 / then.rows for then in earlier if then.rows]
    if kind == "share":
        whole = _sum(list(parts.values()))
        rate = min(max(whole.found, whole.expected) / max(whole.weight, 1), p.NEARLY_ALL)
        return parts, rate * (1 - rate)
    if kind == "rows":
        return parts, max(p.MEAN_OVER_MEDIAN * median(errors or [0]), 1)
    return parts, sum(errors) / max(len(errors), 1)


def _runs(parts: Mapping[Hashable, Contribution]) -> Iterator[tuple[Hashable, Contribution]]:
    """Yield every run of hours, the shortest first, so that of two that explain the same the shorter is named."""
    hours = sorted(hour for hour in parts if isinstance(hour, int))
    for length in range(1, len(hours)):
        for run in (hours[start : start + length] for start in range(len(hours) - length + 1)):
            yield (run[0], run[-1]), _sum([parts[hour] for hour in run])
