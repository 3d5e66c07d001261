"""Finds where a change sits: the one value of a column, or run of hours, that explains most of it."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from statistics import median
from typing import Literal, NamedTuple

AggregateKind = Literal[
    "rows", "share", "sum", "mean"
]  # what a cell's total is: its rows, those at fault, or an amount
HOURS = ""  # the dimension whose values are hours of the day
EXPLAINS = {"share": 0.8, "rows": 0.6, "sum": 0.6, "mean": 0.6}  # of the change, at the least
CONTRAST = 3.0  # times the change elsewhere, row for row
CLEAR = 4.0  # standard deviations
LEAST_ROWS = 3
NEARLY_ALL = 0.9


class SegmentTotal(NamedTuple):
    rows: float
    total: float


SegmentTotals = Mapping[str, Mapping[Hashable, SegmentTotal]]  # one period, by dimension and value


class Contribution(NamedTuple):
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
    explains: float
    clarity: float


class SegmentSearch(NamedTuple):
    whole: Contribution
    place: Segment | None
    is_even: bool  # as against uneven, but in no one place; or too small to tell


def find_place(
    kind: AggregateKind, now: SegmentTotals, before: Sequence[SegmentTotals], exact: bool = False
) -> SegmentSearch:
    """`before` are like periods, or none where nothing is expected. With `exact` it is the same period elsewhere."""
    whole, places, clearest = Contribution(0, 0, 0), [], 0.0
    for dimension, cells in now.items():
        parts, noise = _parts(kind, cells, [each[dimension] for each in before if dimension in each])
        whole = _sum(list(parts.values()))
        if not whole.change or not whole.weight or (kind == "share" and whole.found < LEAST_ROWS):
            return SegmentSearch(whole, None, False)
        if exact:
            noise = abs(whole.change) / max(sum(cell.rows for cell in cells.values()), 1)
        for value, part in _runs(parts) if dimension == HOURS else parts.items():
            rest = Contribution(*(total - own for total, own in zip(whole, part, strict=True)))
            if part.weight <= 0 or rest.weight <= 1e-9 * whole.weight:
                continue
            if dimension == HOURS and kind == "sum" and part.found and part.weight > NEARLY_ALL * whole.weight:
                continue  # a change of unit makes the few rows of any quiet hour stand out
            inside, outside = (math.copysign(1, whole.change) * p.change / p.weight for p in (part, rest))
            clarity = (inside - outside) / math.sqrt(max(noise, 1e-12) * (1 / part.weight + 1 / rest.weight))
            clearest, explains = max(clearest, clarity), part.change / whole.change
            gone = kind == "rows" and not part.found  # the rest may be off by as much, and this still be the fault
            if clarity >= CLEAR and explains >= EXPLAINS[kind] / (1 + gone) and inside >= CONTRAST * outside:
                places.append(Segment(dimension, value, part, min(explains, 1), clarity))
    best = max(places, key=lambda place: (round(place.clarity, 6), place.dimension != HOURS), default=None)
    if best and kind == "rows" and best.dimension == HOURS:  # a quiet hour beside a gap is no part of it
        gaps = (p for p in places if p.dimension == HOURS and not p.part.found and p.explains > 0.8 * best.explains)
        best = max(gaps, key=lambda place: place.part.expected, default=best)
    return SegmentSearch(whole, best, not best and clearest < 1.5 * CLEAR)


def _sum(parts: Sequence[Contribution]) -> Contribution:
    return Contribution(*(sum(part[field] for part in parts) for field in range(3)))


def _parts(
    kind: AggregateKind, now: Mapping[Hashable, SegmentTotal], before: Sequence[Mapping[Hashable, SegmentTotal]]
) -> tuple[dict[Hashable, Contribution], float]:
    """Each value's part, and the variance that a unit of weight has by chance."""
    parts, misses, none = {}, list[float](), SegmentTotal(0, 0)
    rates = [
        sum(c.total for c in cells.values()) / rows for cells in before if (rows := sum(c.rows for c in cells.values()))
    ]
    overall = median(rates or [0])
    for value in dict.fromkeys([*now, *(value for cells in before for value in cells)]):
        cell, earlier = now.get(value, none), [cells.get(value, none) for cells in before]
        if kind in ("rows", "sum"):
            usual = median([each.total for each in earlier] or [0])
            parts[value] = Contribution(cell.total, usual, abs(usual) or abs(cell.total) / 10)
            misses += [(each.total - usual) ** 2 / abs(usual) for each in earlier if usual]
        else:
            # A value that had few rows is expected to be much like the rest.
            usual = median([(each.total + 2 * overall) / (each.rows + 2) for each in earlier] or [0])
            parts[value] = Contribution(cell.total, usual * cell.rows, cell.rows)
            misses += [(each.total - usual * each.rows) ** 2 / each.rows for each in earlier if each.rows]
    whole, scatter = _sum(list(parts.values())), sum(misses) / max(len(misses), 1)
    if kind == "share":
        rate = min(max(whole.found, whole.expected) / max(whole.weight, 1), 0.9)
        return parts, rate * (1 - rate)
    return parts, max(2 * median(misses or [0]), 1) if kind == "rows" else scatter


def _runs(parts: Mapping[Hashable, Contribution]) -> Iterator[tuple[Hashable, Contribution]]:
    """The shortest first, so that of two that explain the same the shorter is named."""
    hours = sorted(hour for hour in parts if isinstance(hour, int))
    for length in range(1, len(hours)):
        for run in (hours[start : start + length] for start in range(len(hours) - length + 1)):
            yield (run[0], run[-1]), _sum([parts[hour] for hour in run])
