"""Finds the few segments that hold most of a change.

A beam search narrows the best segments by one dimension at a time. The winner's rows are then set aside, and the search
runs again for what is left.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import TINY, Flags, Floats
from ebbline_baselines.periods import HOURS_A_DAY
from ebbline_baselines.segments.scoring import Contributions, SegmentModel
from ebbline_baselines.segments.terms import (
    HOURS,
    UNNAMED,
    AggregateKind,
    Breakdown,
    CellTotal,
    Contribution,
    Segment,
    SegmentSearch,
)

# The shortest come first, so that of two that score the same the shorter is named.
RUNS = [(first, first + extra) for extra in range(HOURS_A_DAY - 1) for first in range(HOURS_A_DAY - extra)]


class ScoredSegment(NamedTuple):
    values: dict[str, Hashable]
    cells: Flags
    part: Contribution
    score: float
    clarity: float  # against all the other rows
    narrowing: float  # the same against the rest of the segment that it narrows


class Dimension:
    """A column or the hour of the day. Each of its `choices` is one value, or a run of hours."""

    def __init__(self, name: str, of_cells: list[Hashable]) -> None:
        self.name = name
        values: list[Hashable] = list(range(HOURS_A_DAY)) if name == HOURS else list(dict.fromkeys(of_cells))
        places = {value: place for place, value in enumerate(values)}
        self._codes = np.array([places[value] for value in of_cells])
        self.choices = values
        self.members = np.eye(len(values))  # the values in each choice
        if name == HOURS:
            self.choices = list(RUNS)
            self.members = np.array(
                [[first <= hour <= last for first, last in RUNS] for hour in places.values()], float
            )

    def by_value(self, of_cells: Floats, cells: Flags) -> Floats:
        codes = self._codes[cells]
        return np.stack([np.bincount(codes, period[cells], len(self.members)) for period in of_cells])

    def cells_of(self, choice: int) -> Flags:
        return np.asarray(self.members[self._codes, choice] > 0)


def find_segments(kind: AggregateKind, breakdown: Breakdown) -> SegmentSearch:
    """Return the segments that hold most of a change, if a few clearly do."""
    return _Search(kind, breakdown).run()


def _is_clear(candidate: ScoredSegment) -> bool:
    further = len(candidate.values) - 1
    least = p.CLEAR + p.CLEARER_BY * (further + bool(further and HOURS in candidate.values))
    return candidate.clarity >= least and candidate.narrowing >= p.CLEAR_WITHIN


class _Search:
    def __init__(self, kind: AggregateKind, breakdown: Breakdown) -> None:
        periods = [breakdown.now, *(breakdown.before or [{}])]
        cells = sorted({cell for period in periods for cell in period}, key=str)
        nothing = CellTotal(0, 0)
        grid = np.array([[period.get(cell, nothing) for cell in cells] for period in periods], float)
        self.weights, self.totals = grid[:, :, 0], grid[:, :, 1]
        self.model = SegmentModel(kind, self.totals, self.weights, breakdown.is_exact)
        self.kind, self.whole = kind, self.model.whole
        self.cell_noise = self.model.noise(self.totals, self.weights)
        self.left: Flags = np.ones(len(cells), bool)  # the cells that no named segment holds
        dimensions = (Dimension(name, [cell[n] for cell in cells]) for n, name in enumerate(breakdown.dimensions))
        self.dimensions = [dimension for dimension in dimensions if not self._have_moved(dimension)]

    def _have_moved(self, dimension: Dimension) -> bool:
        """Whether some values have gained much amid a loss. Rows have then changed their value, as a status does."""
        if self.kind not in ("rows", "sum") or self.whole.change >= 0:
            return False
        parts = self.model.contributions(*(dimension.by_value(each, self.left) for each in (self.totals, self.weights)))
        gained = parts.change[(parts.found > p.MOVED_INTO * parts.expected) & (parts.expected >= 0)].sum()
        return bool(gained > max(p.LEAST_MOVED * self.whole.found, p.CLEAR**2))

    def run(self) -> SegmentSearch:
        whole = self.whole
        if not whole.change or whole.weight <= 0 or (self.kind == "share" and whole.found < p.LEAST_FAULTY_ROWS):
            return SegmentSearch(whole, [], is_even=False)
        widest = [each for dimension in self.dimensions for each in self._narrowed(None, dimension)]
        chosen = [
            each
            for taken in self._take_in_turn()
            for each in self._split(taken)
            if self._explains(each) >= p.LEAST_EXPLAINED
        ]
        chosen = sorted(chosen, key=lambda each: -each.score)[: p.MOST_SEGMENTS]
        while chosen and not self._hold_the_change(chosen):
            chosen.pop()
        segments = [Segment(each.values, each.part, min(self._explains(each), 1)) for each in chosen]
        is_even = not chosen and all(each.clarity < p.UNEVEN * self.model.growth for each in widest)
        return SegmentSearch(whole, segments, is_even, max((each.score for each in (*chosen, *widest)), default=0))

    def _explains(self, candidate: ScoredSegment) -> float:
        return candidate.part.change / self.whole.change

    def _take_in_turn(self) -> list[ScoredSegment]:
        """Set aside the best segment, again and again. One that turns out to be part of a later one gives way to it."""
        taken = list[ScoredSegment]()
        for _ in range(p.MOST_SEGMENTS + 2):
            if not (best := self._best()):
                break
            self.left = self.left & ~best.cells
            if HOURS not in best.values:  # The change lasts all day, and a run of hours would only fit the noise.
                self.dimensions = [dimension for dimension in self.dimensions if dimension.name != HOURS]
            inner = [each for each in taken if best.values.items() < each.values.items()]
            taken = [each for each in taken if not best.values.items() < each.values.items()]
            cells = np.any([each.cells for each in (best, *inner)], axis=0)
            score = max(each.score for each in (best, *inner))
            taken.append(best._replace(cells=cells, part=self._without(cells).at(0), score=score))
        return taken

    def _best(self) -> ScoredSegment | None:
        """Return the best segment among the rows that are left. Each further dimension must earn its place."""
        best = None
        beam: list[ScoredSegment | None] = [None]
        for _ in range(p.MOST_SEGMENT_COLUMNS):
            narrower = (each for wider in beam for by in self.dimensions for each in self._narrowed(wider, by))
            by_narrowing = sorted(narrower, key=lambda each: -each.narrowing)
            # Where a segment was reached in several ways, its weakest column counts.
            distinct = {frozenset(c.values.items()): c for c in by_narrowing if UNNAMED not in c.values.values()}
            # Of two that score the same, a column's value is named before hours.
            ranked = sorted(distinct.values(), key=lambda each: (-np.float32(each.score), HOURS in each.values))
            clear = next(filter(_is_clear, ranked), None)
            if clear and (not best or clear.score > p.NARROWER_BY * best.score):
                best = clear
            beam = [each for each in ranked[: p.BEAM] if each.narrowing > 0]
        return best

    def _split(self, segment: ScoredSegment) -> list[ScoredSegment]:
        """Return the few values of another column that have a segment's change, if the rest of it has next to none."""
        for by in self.dimensions if len(segment.values) < p.MOST_SEGMENT_COLUMNS else ():
            least = p.LEAST_EXPLAINED * self._explains(segment)
            parts = [each for each in self._narrowed(segment, by) if self._explains(each) >= least and by.name != HOURS]
            if len(parts) < 2 or any(
                each.narrowing < p.CLEAR_WITHIN or UNNAMED in each.values.values() for each in parts
            ):
                continue
            rest = self._without(segment.cells & ~np.any([each.cells for each in parts], axis=0)).at(0)
            is_spared = rest.change / segment.part.change < p.SPARED_BELOW * rest.weight / segment.part.weight
            if is_spared and rest.weight >= p.LEAST_SPARED * segment.part.weight:
                return [each._replace(score=segment.score) for each in parts]
        return [segment]

    def _narrowed(self, wider: ScoredSegment | None, by: Dimension) -> Iterator[ScoredSegment]:
        """Yield the best parts of a segment along one more dimension."""
        if wider and by.name in wider.values:
            return
        model, cells = self.model, wider.cells if wider else self.left
        by_value = [by.by_value(each, cells) for each in (self.totals, self.weights)]
        inside = [each @ by.members for each in by_value]
        part = model.contributions(*inside)
        rest = self._without(self.left | cells, inside)
        beside = self._without(cells, inside)
        noise = model.noise(*by_value)
        if HOURS in (by.name, *(wider.values if wider else ())):  # Among so many runs, some were calm by chance.
            noise = max(noise, self.cell_noise)
        clarity, narrowing = model.clarity(part, rest, noise), model.clarity(part, beside, noise)
        is_fit = (clarity > 0) & (part.weight > 0) & (beside.weight > TINY * self.whole.weight)
        is_fit &= part.change / self.whole.change >= p.LEAST_REMAINDER
        if by.name == HOURS:
            is_fit &= self._is_fit_run(part)
        scores = np.where(is_fit, model.score(part, rest), 0)
        for place in np.argsort(-scores.astype(np.float32), kind="stable")[: p.BEAM_IN_DIMENSION].tolist():
            if scores[place] > 0:
                values = (wider.values if wider else {}) | {by.name: by.choices[place]}
                figures = (float(each[place]) for each in (scores, clarity, narrowing))
                yield ScoredSegment(values, cells & by.cells_of(place), part.at(place), *figures)

    def _without(self, cells: Flags, parts: Sequence[Floats | float] = (0, 0)) -> Contributions:
        """Return what is left of these cells without each part, which is given by its totals and weights."""
        sums = (each[:, cells].sum(axis=1, keepdims=True) for each in (self.totals, self.weights))
        return self.model.contributions(*(whole - part for whole, part in zip(sums, parts, strict=True)))

    def _is_fit_run(self, runs: Contributions) -> Flags:
        if self.kind == "sum":  # A change of unit makes the few rows of any quiet hour stand out.
            return np.asarray((runs.found == 0) | (runs.weight <= p.NEARLY_ALL * self.whole.weight))
        explains = runs.change / self.whole.change
        is_gap = (runs.found == 0) & (explains > p.EXPLAINS_OF_SHARE * min(explains.max(), 1))
        # A quiet hour beside a gap is no part of it.
        return np.asarray(is_gap if self.kind == "rows" and is_gap.any() else np.ones(len(explains), bool))

    def _hold_the_change(self, chosen: list[ScoredSegment]) -> bool:
        """Return whether these segments together have most of the change, and each far more of it than the rest."""
        named = np.any([each.cells for each in chosen], axis=0)
        rest = self._without(~named)
        outside = np.sign(self.whole.change) * float(rest.density[0])
        stands_out = all(abs(each.part.change) / each.part.weight >= p.CONTRAST * outside for each in chosen)
        least = p.EXPLAINS_OF_SHARE if self.kind == "share" else p.EXPLAINS
        if self.kind == "rows" and not any(each.part.found for each in chosen):
            least /= 2  # The rest may be off by as much, and this still be the fault.
        return stands_out and least <= sum(map(self._explains, chosen)) <= p.MOST_EXPLAINED
