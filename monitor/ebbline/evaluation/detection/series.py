"""Gathers what the detector needs of each series: a fitted state and the values since, or else all its values."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path

import ebbline_baselines
from ebbline.checks.rules.base import LearnedBand
from ebbline.common.settings.dataset_spec import WORTH_FITTING
from ebbline.common.words import digest
from ebbline.config.model import Dataset
from ebbline.evaluation.model import Evaluation, Measured
from ebbline.store import tables as t
from ebbline.store.history import History, load_values
from ebbline.store.records import StoredFit
from ebbline.store.table import Db
from ebbline_baselines.terms import DetectorSpec, DetectorState, FeedbackLabel
from ebbline_router.incidents import NEW

KEEP_EVERY = 8  # periods. Writing a state costs more than a few steps from an older one


@cache
def _detector_version() -> str:
    """Any change to the code, or to the holidays that it knows, retires every fitted state."""
    source = b"".join(path.read_bytes() for path in sorted(Path(ebbline_baselines.__file__).parent.rglob("*.py")))
    return digest([hashlib.sha256(source).hexdigest(), version("holidays"), version("numpy")])


def spec_of(dataset: Dataset, measured: Measured, slices: int, adopts_before: int) -> DetectorSpec:
    baseline = measured.check.baseline
    assert isinstance(baseline, LearnedBand)
    is_per_period = baseline.is_mean or (dataset.time and measured.check.metric.counts_rows)
    rounded = 4 ** round(math.log(max(slices, 1), 4))  # so that a new slice seldom changes it
    return DetectorSpec(
        dataset.period,
        dataset.calendar,
        baseline.effect,
        baseline.direction,
        baseline.counts,
        not is_per_period,
        rounded,
        baseline.is_rare_share,
        baseline.is_mean,
        adopts_before,
    )


@dataclass
class SeriesGroup:
    """The series of one learned check."""

    evaluation: Evaluation
    measured: Measured
    is_mean: bool

    def __post_init__(self) -> None:
        evaluation, history, dataset = self.evaluation, self.measured.history, self.evaluation.dataset
        self.names = [
            n for n in dict.fromkeys(name for _, name in self.measured.keys_to_judge()) if history.values.get(n)
        ]
        # A table with no time column may be judged by the period before; see `bands`.
        self.periods = self.measured.periods | (set() if dataset.timed else {evaluation.newest - 1})
        first_judged = min(self.measured.periods, default=evaluation.newest)
        self.since = self.measured.learns_from(dataset, first_judged - (evaluation.newest - evaluation.first_revisited))
        if history.first is not None:  # so a series younger than its `history` is never replayed for a jump
            self.since = max(self.since, history.first)
        slices = len(history.series_ids.keys() | self.names)
        self.spec = spec_of(dataset, self.measured, slices, evaluation.adopts_before(self.measured, self.since))
        self.keep_until = (evaluation.first_revisited - 1) // KEEP_EVERY * KEEP_EVERY
        self.length = evaluation.newest - self.since + 1
        self.is_cached = bool(evaluation.store) and self.length >= WORTH_FITTING
        self.lessons: dict[str, dict[int, FeedbackLabel]] = defaultdict(dict)
        for (name, period), lesson in evaluation.lessons(self.measured, self.names).items():
            self.lessons[name][period] = lesson

    @cached_property
    def _setting(self) -> str:
        calendar = self.spec.calendar
        ordered = replace(self.spec, calendar=replace(calendar, closed=frozenset(), weekend=frozenset()))
        return digest(
            [_detector_version(), repr((ordered, sorted(calendar.closed), sorted(calendar.weekend))), self.since]
        )

    @cached_property
    def _taught(self) -> dict[str, list[tuple[int, float | None, FeedbackLabel]]]:
        found = defaultdict(list)
        for (name, period), said in sorted(self.measured.history.verdicts.items()):
            found[name].append((period, said.value, said.label))
        return found

    @cached_property
    def _first_changes(self) -> dict[str, int]:
        return dict(sorted(self.measured.history.changed, reverse=True))

    def basis(self, name: str, until: int) -> str:
        taught = [each for each in self._taught.get(name, ()) if self.since <= each[0] < until]
        return digest([self._setting, taught]) if taught else self._setting

    def can_resume(self, name: str, fit: StoredFit) -> bool:
        is_early_enough = fit.until <= min([*self.periods, self._first_changes.get(name, fit.until)])
        return is_early_enough and fit.basis == self.basis(name, fit.until)

    def keep(self, name: str, state: DetectorState) -> None:
        fit = StoredFit(NEW, self.measured.name, self.since, state.until, self.basis(name, state.until), state.packed)
        self.measured.history.fits[name].append(fit)


@dataclass
class SeriesInput:
    """One series, from the period at which the detector takes it up."""

    sheaf: SeriesGroup
    name: str
    fitted: DetectorState | None = None
    values: dict[int, float] = field(default_factory=dict)
    rows: dict[int, int] = field(default_factory=dict)
    lessons: dict[int, FeedbackLabel] = field(default_factory=dict)

    @property
    def start(self) -> int:
        return self.fitted.until if self.fitted else self.sheaf.since

    @property
    def series_id(self) -> int | None:
        return self.sheaf.measured.history.series_ids.get(self.name)

    @property
    def keep_until(self) -> int | None:
        """Where a newer state is wanted."""
        until = self.sheaf.keep_until
        return until if self.sheaf.is_cached and min(self.values) < until <= max(self.values) else None


def recall_states(db: Db, lines: Iterable[SeriesInput]) -> None:
    wanted = {(line.series_id, line.sheaf.measured.name): line for line in lines if line.sheaf.is_cached}
    numbers = {number for number, _ in wanted if number is not None}
    for fit in t.fits.find(db, series_id=numbers) if numbers else ():
        if (line := wanted.get((fit.series_id, fit.check))) and line.sheaf.can_resume(line.name, fit):
            line.fitted = DetectorState(fit.until, fit.packed)


def load_earlier(db: Db, lines: Sequence[SeriesInput]) -> None:
    """The values that are needed from before those in memory."""
    alike: dict[tuple[int, int], list[SeriesInput]] = defaultdict(list)
    for line in lines:
        alike[id(line.sheaf), line.start].append(line)
    for own in alike.values():
        sheaf, start, history = own[0].sheaf, own[0].start, own[0].sheaf.measured.history
        if history.loaded_from is not None and start < history.loaded_from:
            _load_between(db, sheaf, own, start, history.loaded_from - 1)


def _load_between(db: Db, sheaf: SeriesGroup, lines: Collection[SeriesInput], first: int, last: int) -> None:
    by_name = {line.name: line for line in lines}
    earlier = History(series_ids={line.name: line.series_id for line in lines if line.series_id is not None})
    load_values(db, [earlier], first, last, sheaf.is_mean)
    earlier.verdicts = sheaf.measured.history.verdicts
    for line in lines:
        line.values, line.rows = earlier.values[line.name], earlier.rows[line.name]
    for (name, period), lesson in earlier.lessons().items():
        if name in by_name:
            by_name[name].lessons[period] = lesson


def add_latest(line: SeriesInput) -> None:
    """The values that are in memory."""
    history, start = line.sheaf.measured.history, line.start
    line.values |= {period: value for period, value in history.values[line.name].items() if period >= start}
    line.rows |= history.rows[line.name] if line.sheaf.is_mean else {}
    line.lessons |= line.sheaf.lessons.get(line.name, {})
