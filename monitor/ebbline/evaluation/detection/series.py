"""Steps the series of many checks through the series detector together. It reads no store."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from importlib.metadata import version
from itertools import chain
from typing import TYPE_CHECKING

from ebbline.checks.rules.band import NO_HISTORY
from ebbline.checks.rules.base import BandDetection, LearnedBand
from ebbline.common.settings.dataset_spec import WORTH_FITTING
from ebbline.common.words import digest
from ebbline.evaluation.detection.maturity import at_its_age, final_value, young_periods, youth_explains
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline.store.records import StoredFit
from ebbline_baselines.periods import Grain
from ebbline_baselines.terms import STATE_VERSION, DetectorSpec, DetectorState, FeedbackLabel, Reason
from ebbline_router.incidents import NEW

if TYPE_CHECKING:
    from ebbline_baselines.series import Answers

KEEP_EVERY = 8  # periods. Writing a state costs more than a few steps from an older one
WHEN = {Grain.DAY: "on a %A", Grain.WEEK: "in a week", Grain.MONTH: "in %B", Grain.QUARTER: "in a quarter"}


class SeriesGroup:
    """The series of one learned check, one for each slice, and what they share."""

    def __init__(self, evaluation: Evaluation, measured: MeasuredCheck, has_cache: bool) -> None:
        self.evaluation, self.measured = evaluation, measured
        history, dataset = measured.history, evaluation.dataset
        judged_slices = dict.fromkeys(name for _, name in measured.keys_to_judge())
        self.names = [name for name in judged_slices if history.values.get(name)]
        # `wait_for_the_rise` looks at the period before.
        self.periods = measured.periods | (set() if dataset.timed else {evaluation.newest - 1})

        first_judged = min(measured.periods, default=evaluation.newest)
        self.since = measured.learns_from(dataset, first_judged - (evaluation.newest - evaluation.first_revisited))
        if history.first is not None:  # so a series younger than its `history` is never replayed for a jump
            self.since = max(self.since, history.first)
        self.length = evaluation.newest - self.since + 1
        self.is_cached = has_cache and self.length >= WORTH_FITTING
        self.young = {name: young for name in self.names if (young := young_periods(evaluation, measured, name))}
        # A state that has seen a period which is still filling would have to be thrown away.
        first_read = measured.followed_from or evaluation.first_revisited
        self.keep_until = (min([first_read, *map(min, self.young.values())]) - 1) // KEEP_EVERY * KEEP_EVERY

        self.spec = self._spec(slices=len(history.series_ids.keys() | self.names))
        self.labels: dict[str, dict[int, FeedbackLabel]] = defaultdict(dict)
        for (name, period), label in evaluation.feedback(measured, self.names).items():
            self.labels[name][period] = label

    def _spec(self, slices: int) -> DetectorSpec:
        check, dataset = self.measured.check, self.evaluation.dataset
        baseline = check.baseline
        assert isinstance(baseline, LearnedBand)
        is_per_period = baseline.is_mean or (dataset.time and check.metric.kind == "row_count")
        return DetectorSpec(
            dataset.period,
            dataset.calendar,
            baseline.effect,
            baseline.direction,
            counts=baseline.counts,
            may_accumulate=not is_per_period,
            slices=4 ** round(math.log(max(slices, 1), 4)),  # rounded, so that a new slice seldom changes it
            is_rare_share=baseline.is_rare_share,
            is_mean=baseline.is_mean,
            adopts_before=self.evaluation.adopts_before(self.measured, self.since),
        )

    def can_resume(self, name: str, fit: StoredFit) -> bool:
        """Whether a cached state ends before all that is judged or has changed, and rests on today's settings."""
        first_change = self._first_changes.get(name, fit.until)
        is_early_enough = fit.until <= min([*self.periods, *self.young.get(name, ()), first_change])
        return is_early_enough and fit.basis == self._basis(name, fit.until)

    def with_age(self, band: BandDetection, name: str, period: int) -> BandDetection:
        """Allow for what is still to come in a young period, or may be."""
        evaluation, measured = self.evaluation, self.measured
        if maturity := self.young.get(name, {}).get(period):
            return at_its_age(band, measured.history.values[name][period], maturity)
        if band.reason.state == "fail" and (youth := evaluation.youth(measured, period)):
            return band._replace(too_young=youth_explains(evaluation, measured, (name, period), band.expected, youth))
        return band

    def keep(self, name: str, state: DetectorState) -> None:
        """Have a state cached when the history is saved."""
        fit = StoredFit(NEW, self.measured.name, self.since, state.until, self._basis(name, state.until), state.packed)
        self.measured.history.fits[name].append(fit)

    def _basis(self, name: str, until: int) -> str:
        """Return a digest of all that a state rests on, but for the values."""
        verdicts = [verdict for verdict in self._verdicts.get(name, ()) if self.since <= verdict[0] < until]
        return digest([self._settings, verdicts]) if verdicts else self._settings

    @cached_property
    def _settings(self) -> str:
        return _settings_digest(self.spec, self.since)

    @cached_property
    def _verdicts(self) -> dict[str, list[tuple[int, float | None, FeedbackLabel]]]:
        by_slice = defaultdict(list)
        for (name, period), judged in sorted(self.measured.history.verdicts.items()):
            by_slice[name].append((period, judged.value, judged.label))
        return by_slice

    @cached_property
    def _first_changes(self) -> dict[str, int]:
        return dict(sorted(self.measured.history.changed, reverse=True))


@lru_cache(maxsize=1024)  # Most checks have the same.
def _settings_digest(spec: DetectorSpec, since: int) -> str:
    calendar = spec.calendar  # whose sets have no order of their own
    rest = replace(spec, calendar=replace(calendar, closed=frozenset(), weekend=frozenset()))
    return digest([_versions(), repr((rest, sorted(calendar.closed), sorted(calendar.weekend))), since])


@cache
def _versions() -> tuple[int, str, str]:
    """Return the versions of which a change retires every cached state."""
    return STATE_VERSION, version("holidays"), version("numpy")


@dataclass
class SeriesInput:
    """What the detector is given of one series: a cached state and the values since, or else all its values."""

    group: SeriesGroup
    name: str  # of its slice
    state: DetectorState | None = None
    values: dict[int, float] = field(default_factory=dict)
    rows: dict[int, int] = field(default_factory=dict)
    labels: dict[int, FeedbackLabel] = field(default_factory=dict)

    @property
    def start(self) -> int:
        return self.state.until if self.state else self.group.since

    @property
    def series_id(self) -> int | None:
        return self.group.measured.history.series_ids.get(self.name)

    @property
    def keep_until(self) -> int | None:
        """The period before which a newer state is wanted, if one is."""
        until = self.group.keep_until
        return until if self.group.is_cached and min(self.values) < until <= max(self.values) else None

    def add_loaded_values(self) -> None:
        history, start = self.group.measured.history, self.start
        self.values |= {period: value for period, value in history.values[self.name].items() if period >= start}
        self.rows |= history.rows[self.name] if self.group.spec.is_mean else {}
        self.labels |= self.group.labels.get(self.name, {})
        for period, maturity in self.group.young.get(self.name, {}).items():
            if period in self.values and (maturity.is_telling or period in self.group.periods):
                self.values[period] = final_value(self.values[period], maturity)
            else:
                self.values.pop(period, None)


def step_series(batch: Sequence[SeriesInput]) -> list[SeriesInput]:
    """Set the evidence of the periods that are judged. Return the series whose state could not serve."""
    if not (batch := [series for series in batch if series.values]):
        return []
    answers = _run_detector(batch)
    wanted, first_row = [], 0
    for index, series in enumerate(batch):
        if index not in answers.stale:
            rows = enumerate(series.values, first_row)
            wanted += [(row, series, period) for row, period in rows if period in series.group.periods]
        if state := answers.fitted.get(index):
            series.group.keep(series.name, state)
        first_row += len(series.values)
        series.values, series.rows = {}, {}  # to free the memory

    picked = [row for row, _, _ in wanted]
    columns = [column[picked].tolist() for column in answers.detections]
    for (_, series, period), *detection in zip(wanted, *columns, strict=True):
        expected, lower, upper, reference, _, base, history, cadence, lasted, reason = detection
        band = NO_HISTORY._replace(history=history)
        if reason not in (Reason.LEARNING, Reason.NOT_MEASURED):
            lower, upper, base = (edge if math.isfinite(edge) else None for edge in (lower, upper, base))
            when, holiday, schedule = _describe_period(series.group.spec, period, cadence)
            band = BandDetection(
                Reason(reason), expected, lower, upper, reference, history, when, holiday, base, schedule, lasted
            )
            band = series.group.with_age(band, series.name, period)
        series.group.measured.evidence[period, series.name] = band
    return [SeriesInput(batch[index].group, batch[index].name) for index in sorted(answers.stale)]


def _run_detector(batch: Sequence[SeriesInput]) -> "Answers":
    import numpy as np

    from ebbline_baselines.series import Points, judge_series

    lengths = [len(series.values) for series in batch]
    periods = np.fromiter(chain.from_iterable(series.values for series in batch), np.int64)
    values = np.fromiter(chain.from_iterable(series.values.values() for series in batch), np.float64)
    labels = np.zeros(len(values), np.int8)
    rows = np.full(len(values), np.nan) if any(series.rows for series in batch) else None
    for series, end in zip(batch, np.cumsum(lengths).tolist(), strict=True):
        part = slice(end - len(series.values), end)
        if series.labels:
            labels[part] = [series.labels.get(period, FeedbackLabel.NONE) for period in series.values]
        if rows is not None and series.rows:
            rows[part] = [series.rows.get(period, np.nan) for period in series.values]
    return judge_series(
        [series.group.spec for series in batch],
        Points(np.repeat(np.arange(len(batch)), lengths), periods, values, labels, rows),
        resume={index: series.state for index, series in enumerate(batch) if series.state},
        keep={index: until for index, series in enumerate(batch) if (until := series.keep_until) is not None},
    )


@lru_cache(maxsize=1024)
def _describe_period(spec: DetectorSpec, period: int, cadence: int) -> tuple[str, str, str]:
    """Return when the expected value applies, the holiday that the period is, and the schedule that is due."""
    from ebbline_baselines.cadences.schedules import Schedule
    from ebbline_baselines.calendars import occasion

    grain = spec.grain
    layout = WHEN.get(grain, "at %H:%M on a %A")
    if schedule := Schedule.of(cadence).describe(grain) if cadence else "":
        layout = f"at %H:%M {schedule}" if grain.per_day > 1 else schedule
    return grain.start(period).strftime(layout), occasion(spec.calendar, grain, period).name, schedule


def wait_for_the_rise(group: SeriesGroup) -> None:
    """Give a total that is read all through a period until its end to rise, unless it fell short in the one before."""
    newest, measured = group.evaluation.newest, group.measured
    for name in group.names:
        band, before = measured.evidence.get((newest, name)), measured.evidence.get((newest - 1, name))
        if not (isinstance(band, BandDetection) and band.base is not None and _falls_short(band)):
            continue
        if measured.history.values[name][newest] >= band.base and not _falls_short(before):
            when = f"by the end of the {group.spec.grain.noun}"
            measured.evidence[newest, name] = band._replace(reason=Reason.WITHIN_BAND, lower=band.base, when=when)


def _falls_short(band: object) -> bool:
    return isinstance(band, BandDetection) and band.reason in (Reason.BELOW_BAND, Reason.SLOW_LEAK)
