"""Finds the relations within one table: a sample suggests them, and the whole history must confirm them."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ebbline.checks.metrics.load_times import read_load_times
from ebbline.common import words
from ebbline.common.settings.values import write_duration
from ebbline.common.words import name_key
from ebbline.config.discovered import Keys
from ebbline.config.discovery.relations.history import LEAST_PERIODS, ProvenHistory, Trial
from ebbline.config.discovery.relations.proposals import ProposedRelation
from ebbline.config.discovery.relations.row_rules import propose_row_rules
from ebbline.config.discovery.relations.sampling import RowSample, read_labels
from ebbline_baselines.relations.dependencies import Dependency, find_dependencies, find_grains
from ebbline_baselines.relations.sample import SampledColumn

FEW_KEYS = 50  # as in a list of countries. Among more, such as customers, one may change on any day
OVER_WORST, DEVIATIONS, SPARE_ROWS = 1.5, 6, 2  # what a dependency's allowance must cover
MOST_ALLOWED = 0.15
REPEATED_HOUR = "4.2%"  # of a day. A time with no zone comes twice when the clocks go back
LEAST_EVEN_PERIODS = 28  # with the same number of rows

Shortlist = Callable[[Iterator[ProposedRelation]], list[ProposedRelation]]  # leaves out what is known, or too many


def relations_within(
    history: ProvenHistory, sample: RowSample, has_key: bool, shortlist: Shortlist
) -> Iterator[ProposedRelation]:
    search = _WithinSearch(history, sample)
    candidates = shortlist(search.candidates(has_key))
    trials = history.try_checks({candidate.name: candidate.keys for candidate in candidates})
    for candidate in candidates:
        trial = trials.get(candidate.name, {})
        if not (relation := search.confirmed(candidate, {p: trial[p] for p in search.periods & trial.keys()})):
            continue
        newest = trial.get(history.span.last)
        was_loosened = relation.keys.get("allow") != candidate.keys.get("allow")
        if was_loosened or not (newest and newest.state == "fail"):
            yield relation
        elif not search.may_be_young(candidate):
            yield relation._replace(is_broken=True)


class _WithinSearch:
    def __init__(self, history: ProvenHistory, sample: RowSample) -> None:
        self.history, self.sample, self.table = history, sample, history.table
        self.periods = set(history.evidence)
        self.time = self.table.time().column.name if self.table.dataset.time else None
        self.changing: set[str] = set()  # the dependencies in which a key may take another value

    def candidates(self, has_key: bool) -> Iterator[ProposedRelation]:
        yield from propose_row_rules(self.table, self.sample, partial(read_labels, self.history))
        for dependency in find_dependencies(*self.sample):
            if self.time or dependency.keys <= FEW_KEYS:
                yield self._dependency(dependency)
        if not has_key:
            yield from self._grain()

    def _dependency(self, dependency: Dependency) -> ProposedRelation:
        deciding, decided = [column.name for column in dependency.deciding], dependency.decided.name
        name = f"{'_'.join(map(name_key, deciding))}_decides_{name_key(decided)}"
        keys: Keys = {"type": "unique", "columns": deciding, "of": decided}
        if self.time:
            keys["look_back"] = write_duration(LEAST_PERIODS * self.table.dataset.period.nominal)
        if dependency.keys > FEW_KEYS and dependency.spans_periods:
            self.changing.add(name)
        return ProposedRelation(name, "dependency", decided, keys)

    def _grain(self) -> Iterator[ProposedRelation]:
        """Propose the columns that tell a period's rows apart, and the number of rows if that never varies."""
        noun, periods = self.table.dataset.period.noun, self.sample.periods
        sizes = {self.history.rows[period] for period in self.periods}
        columns = [self._from_period_start(c) if c.name == self.time else c for c in self.sample.columns]
        columns = [column for column in columns if column.kind != "time" or column.name == self.time]
        is_dated = any(column.name == self.time and column.distinct == 1 for column in columns)
        if is_dated and sizes == {1}:
            names = [str(self.time)]
        elif grain := next(find_grains(columns, periods), None):
            names = [*([str(self.time)] if is_dated else []), *(column.name for column in grain)]
        else:
            return
        name = f"one_row_per_{'_'.join(map(name_key, names))}"
        keys: Keys = {"type": "unique", "columns": names}
        if self.time in names and not is_dated and not self.table.time().column.zoned:
            keys["allow"] = REPEATED_HOUR
        yield ProposedRelation(name, "grain", "key", keys)
        has_no_gap = len(self.periods | self.history.failed) > max(self.periods) - min(self.periods)
        is_even = len(sizes) == 1 and has_no_gap and len(self.periods) >= LEAST_EVEN_PERIODS
        if is_dated and is_even and 1 < (rows := min(sizes)) <= FEW_KEYS:
            yield ProposedRelation(f"rows_each_{noun}", "grain", "rows", {"type": "volume", "expected": rows})

    def _from_period_start(self, column: SampledColumn) -> SampledColumn:
        """Count each time from the earliest of its period, which makes a date the same in all."""
        periods, places = np.unique(self.sample.periods, return_inverse=True)
        starts = np.full(len(periods), np.inf)
        np.minimum.at(starts, places, column.values)
        return SampledColumn(column.name, "time", column.values - starts[places])

    def confirmed(self, candidate: ProposedRelation, trial: Trial) -> ProposedRelation | None:
        """Return the relation with its evidence, if it held in the sampled periods and in the later ones."""
        judged = {period: result.reading for period, result in trial.items() if result.state != "unknown"}
        if len(judged) < len(self.periods) / 2 or max(judged) < np.median(list(self.periods)):
            return None
        rows = sum(reading.denominator or self.history.rows[period] for period, reading in judged.items())
        where = f"{words.count(rows, 'row')}" + (f" of {self.history.describe(judged)}" if self.time else "")
        failed = any(result.state == "fail" for result in trial.values())
        if candidate.name in self.changing or (failed and candidate.kind == "dependency" and self.time):
            return self._nearly_holding(candidate, trial, where)
        return None if failed else candidate.proven(f"It held in the {where}.")

    def may_be_young(self, candidate: ProposedRelation) -> bool:
        """Say whether late rows or updates would explain that the newest period breaks a relation."""
        if candidate.keys["type"] == "volume":
            return self.history.rows.get(self.history.span.last, 0) < max(self.history.rows.values())
        load = read_load_times(self.table, self.history.now) if candidate.kind != "grain" else None
        return bool(load and load.column.is_late and load.column.is_complete)

    def _nearly_holding(self, candidate: ProposedRelation, trial: Trial, where: str) -> ProposedRelation | None:
        """Allow well over the worst period's exceptions, and all the rows of a key that changes."""
        readings = [result.reading for result in trial.values() if result.reading.denominator]
        rows = np.array([reading.denominator for reading in readings])
        bad = np.array([reading.numerator for reading in readings])
        shares = bad / rows
        allowance = max(OVER_WORST * shares.max(), shares.mean() + DEVIATIONS * shares.std(), SPARE_ROWS / rows.min())
        if candidate.name in self.changing:  # Its exceptions come a key at a time, and so vary more.
            largest = np.array([reading.count("most_of_one_key") for reading in readings])
            allowance = max(allowance, 2 * OVER_WORST * shares.max(), OVER_WORST * (largest / rows).max())
        if allowance > MOST_ALLOWED:
            return None
        share = f"{words.percent(1 - bad.sum() / rows.sum())} of " if bad.any() else ""
        return candidate.with_keys(allow=f"{math.ceil(100 * allowance)}%").proven(f"It held in {share}the {where}.")
