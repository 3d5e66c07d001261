"""All that the series detector has learned, and its packed form for one series."""

import json
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebbline_baselines.arrays import Floats
from ebbline_baselines.cadences.search import Cadence
from ebbline_baselines.cadences.tracking import Cadences
from ebbline_baselines.calendar_effects import CalendarEffects
from ebbline_baselines.components import Component, Ring
from ebbline_baselines.denominators import Denominators
from ebbline_baselines.drift import DriftDetector
from ebbline_baselines.faults import LastingFaults
from ebbline_baselines.forecast import Forecaster
from ebbline_baselines.grid import Grid
from ebbline_baselines.noise import Noise
from ebbline_baselines.parameters import GRAIN_SETTINGS
from ebbline_baselines.scale import Scale
from ebbline_baselines.scores import Extremes
from ebbline_baselines.shifts import LevelShifts
from ebbline_baselines.terms import STATE_VERSION
from ebbline_baselines.totals import Totals
from ebbline_baselines.zeros import Zeros


class SavedColumn(NamedTuple):
    """The state of one column, which is one view of one series."""

    numbers: Floats
    holidays: list[tuple[int, list[float]]]
    cadences: list[tuple[int, list[Cadence]]]


class SeriesState(Component):
    """The state of every column of a grid, as it is before the first row."""

    def __init__(self, grid: Grid) -> None:
        count = len(grid.specs)
        slices = np.array([spec.slices for spec in grid.specs], float)
        self.version = STATE_VERSION
        self.settings = settings = GRAIN_SETTINGS[grid.specs[0].grain]
        self.scale = Scale(settings, grid)
        self.past = Ring(settings.periods_remembered, count)  # on the log scale; NaN where it must teach nothing
        self.forecaster = Forecaster(settings, self.scale.first_log)
        self.noise = Noise(settings, self.scale.unit, slices)
        self.denominators = Denominators(count)
        self.calendar = CalendarEffects(settings, self.scale, self.forecaster, self.past)
        self.cadences = Cadences(settings, self.scale, self.past)
        self.shifts = LevelShifts(settings, count)
        self.faults = LastingFaults(settings, count)
        self.drift = DriftDetector(settings, count)
        self.zeros = Zeros(settings, slices)
        self.totals = Totals(grid.is_increase)
        self.extremes = Extremes(settings, count)
        self.last_error = np.zeros(count)  # of the last period that passed, part of which may go on
        self.level_changed = np.zeros(count, bool)  # and no result has said so yet

    def save(self, columns: Sequence[int]) -> list[SavedColumn]:
        saved = []
        for column, numbers in zip(columns, self.export(np.array(columns)), strict=True):
            errors = {occasion: errors[:, column] for occasion, errors in self.calendar.errors.items()}
            holidays = [(occasion, error.tolist()) for occasion, error in errors.items() if np.isfinite(error).any()]
            saved.append(SavedColumn(numbers, holidays, list(self.cadences.known.get(column, {}).items())))
        return saved

    def load(self, saved: Sequence[SavedColumn]) -> None:
        """Take up a saved state for every column."""
        self.restore(np.arange(len(saved)), np.stack([column.numbers for column in saved]))
        for column, (_, holidays, cadences) in enumerate(saved):
            for occasion, errors in holidays:
                self.calendar.errors_on(occasion)[:, column] = errors
            for time, listed in cadences:
                self.cadences.known.setdefault(column, {})[time] = [Cadence(*fields) for fields in listed]


class SavedSeries(NamedTuple):
    """The state of one series: the counts that choose its view, and a column for each view that it has needed."""

    counts: list[float]
    views: dict[int, SavedColumn]

    def pack(self) -> bytes:
        views = [(view, column.holidays, column.cadences) for view, column in self.views.items()]
        numbers = b"".join(column.numbers.astype("<f8").tobytes() for column in self.views.values())
        return _header() + zlib.compress(json.dumps([self.counts, views]).encode() + b"\n" + numbers, 1)

    @classmethod
    def unpack(cls, packed: bytes) -> "SavedSeries":
        notes, _, raw = zlib.decompress(packed.removeprefix(_header())).partition(b"\n")
        counts, views = json.loads(notes)
        rows = np.frombuffer(raw, "<f8").reshape(len(views), -1)
        return cls(counts, {view: SavedColumn(row, *rest) for (view, *rest), row in zip(views, rows, strict=True)})


def is_current(packed: bytes) -> bool:
    """Return whether this version of the detector packed the state."""
    return packed.startswith(_header())


def _header() -> bytes:
    return b"%d\n" % STATE_VERSION
