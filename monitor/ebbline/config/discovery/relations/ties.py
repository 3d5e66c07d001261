"""Finds the counts and totals that a table shares with another. Stored totals suggest them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from ebbline.checks.comparison_check import has_same_rows
from ebbline.checks.types.reconciliation import EACH_ROW
from ebbline.common import words
from ebbline.common.projections import grouped
from ebbline.common.words import name_key
from ebbline.config.discovered import Keys
from ebbline.config.discovery.relations.history import ProvenHistory, Trial
from ebbline.config.discovery.relations.proposals import ProposedRelation, revisited_for, written_number, written_share
from ebbline.config.discovery.relations.references import Link
from ebbline.config.discovery.relations.summaries import KEPT_PERIODS
from ebbline.config.discovery.relations.tables import SummarizedTables
from ebbline_baselines.relations.sample import Values, rounded_up
from ebbline_baselines.relations.ties import LEAST_PERIODS, TieFit, TotalsIndex, fit_tie, follows_from

FLOAT_DUST = 1e-8  # of the largest total
ROUNDING, OVER_ROUNDING = 0.005, 5  # a tolerance that is taken for rounding; the margin over its worst so far
TRIED_KEYS = 2


class TotalSeries(NamedTuple):
    table: str
    amount: str | None  # None counts the rows
    where: str | None
    totals: Values  # by period; NaN where it is not known
    settled: Values  # the same, without the young periods

    @property
    def about(self) -> str:
        return f"{self.amount or 'rows'} {self.where or ''}".strip()


class Tie(NamedTuple):
    here: TotalSeries
    there: TotalSeries
    fit: TieFit


def find_ties(
    tables: SummarizedTables, new: Collection[str], links: Mapping[str, Sequence[Link]]
) -> dict[str, list[ProposedRelation]]:
    """Return the ties that concern a new summary, by the table downstream. Each total is tied to just one other."""
    datasets, proposed = tables.config.datasets, {}
    timed = (name for name, summary in tables.summaries.items() if summary.totals)
    for names in grouped(timed, lambda name: (datasets[name].period, datasets[name].timezone)).values():
        if len(names) > 1 and any(name in new for name in names):
            search = _TieSearch(tables, names, links)
            for name, ties in grouped(search.ties(new), lambda tie: tie.here.table).items():
                proposed[name] = [_proposal(tables, tie) for tie in search.minimal(ties)]
    return proposed


class _TieSearch:
    """The search among tables that have the same periods."""

    def __init__(self, tables: SummarizedTables, names: list[str], links: Mapping[str, Sequence[Link]]) -> None:
        self.tables = tables
        self.week = tables.config.datasets[names[0]].period.per_week
        self.last = max(tables.summaries[name].periods[-1] for name in names)
        self.first = max(min(tables.summaries[name].periods[0] for name in names), self.last - 2 * KEPT_PERIODS)
        self.series = [series for name in names for series in self._series_of(name)]
        self.related = {name: {*tables.ancestors[name], *(link.parent for link in links[name])} for name in names}

    def _series_of(self, name: str) -> Iterator[TotalSeries]:
        summary, seen = self.tables.summaries[name], set()
        places = np.array(summary.periods) - self.first
        is_young = np.arange(self.first, self.last + 1) > summary.settled
        for where, figures in summary.segment_totals():
            for amount, values in zip((None, *summary.amounts), figures.T, strict=True):
                if np.count_nonzero(values) >= LEAST_PERIODS and (text := values.round(6).tobytes()) not in seen:
                    seen.add(text)
                    totals = np.full(len(is_young), np.nan)
                    totals[places[places >= 0]] = values[places >= 0]
                    yield TotalSeries(name, amount, where, totals, np.where(is_young, np.nan, totals))

    def _pairs(self, new: Collection[str]) -> Iterator[tuple[TotalSeries, TotalSeries]]:
        """Yield each total of a whole table with those that are nearly its multiples, and related tables' counts."""
        wholes = [series for series in self.series if not series.where]
        for is_new, asking in grouped(wholes, lambda series: series.table in new).items():
            others = self.series if is_new else [series for series in self.series if series.table in new]
            if not others:
                continue
            closest = TotalsIndex([series.settled for series in others]).closest([each.settled for each in asking])
            for series, places in zip(asking, closest, strict=True):
                yield from ((series, others[place]) for place in places if others[place].table != series.table)
        counts = {series.table: series for series in wholes if not series.amount}
        for name, series in counts.items():
            yield from ((series, counts[other]) for other in sorted(self.related[name] & counts.keys()))

    def ties(self, new: Collection[str]) -> Iterator[Tie]:
        datasets, rank, fitted = self.tables.config.datasets, self.tables.rank, set()
        for here, there in self._pairs(new):
            # With nothing else to go by, a table that equals a part of another was filtered from it.
            is_reversed = not there.where and rank[here.table] < rank[there.table]
            if is_reversed or self.tables.is_upstream(here.table, there.table):
                here, there = there, here
            is_one_table = has_same_rows(datasets[here.table], datasets[there.table])
            if (pair := (id(here), id(there))) not in fitted and not is_one_table:
                fitted.add(pair)
                are_related = there.table in self.related[here.table] or here.table in self.related[there.table]
                are_counts = not (here.amount or there.amount)
                if fit := fit_tie(here.settled, there.settled, self.week, are_related, are_counts):
                    yield Tie(here, there, fit)

    def minimal(self, ties: list[Tie]) -> list[Tie]:
        """Keep the best tie of each of a table's totals, unless the totals that are tied already add up to it."""
        kept: list[Tie] = []
        for tie in sorted(ties, key=self._preference):
            if not follows_from(tie.here.settled, [each.here.settled for each in kept]):
                is_a_part = tie.here.where and any(k.here.amount == tie.here.amount and not k.here.where for k in kept)
                kept += [] if is_a_part else [tie]
        return kept

    def _preference(self, tie: Tie) -> tuple[object, ...]:
        """Rank the plain before the qualified, then by nearness, and then by the order of the columns."""
        here, there, fit = tie
        is_ancestor = there.table in self.tables.ancestors[here.table]
        is_late = bool(np.any(np.abs(here.totals - float(fit.ratio) * there.totals) > 1e-6 * np.abs(here.totals)))
        distance = self.tables.distance(here.table, there.table)
        columns = [None, *self.tables.summaries[here.table].amounts]
        plainness = bool(here.where), bool(fit.tolerance), not is_ancestor, abs(fit.ratio) != 1, is_late
        return *plainness, bool(there.where), distance, columns.index(here.amount), there.amount != here.amount


def _proposal(tables: SummarizedTables, tie: Tie) -> ProposedRelation:
    here, there, fit = tie
    dataset = tables.config.datasets[here.table]
    keys: Keys = {"type": "reconciliation", "against": there.table}
    keys |= {key: side.where for key, side in (("where", here), ("against_where", there)) if side.where}
    if here.amount or there.amount:
        keys["sum"] = here.amount or EACH_ROW
        keys |= {"against_sum": there.amount or EACH_ROW} if there.amount != here.amount else {}
        keys["count"] = False
    if (key := tables.summaries[here.table].key) and key == tables.summaries[there.table].key and not fit.tolerance:
        keys["key"] = [key]  # so that a failure lists the keys
    if fit.ratio != 1:
        keys["ratio"] = written_number(fit.ratio)
    if "sum" in keys and 0 < fit.tolerance <= ROUNDING:  # Rounding is as large in a small total.
        errors = np.abs(here.settled - float(fit.ratio) * there.settled)
        keys["tolerance"] = written_number(rounded_up(OVER_ROUNDING * np.nanmax(errors)))
    elif fit.tolerance:
        keys["tolerance"] = written_share(fit.tolerance)
        keys |= {} if "sum" in keys else {"usual_rows": max(round(np.nanmedian(there.settled)), 1)}
    elif any(side.amount in tables.summaries[side.table].floating for side in (here, there)):
        keys["tolerance"] = written_number(rounded_up(FLOAT_DUST * np.nanmax(np.abs(here.settled))))
    if dataset.revisit:
        keys["lateness"] = revisited_for(dataset)
    name = f"{name_key(here.amount)}_matches_{there.table}" if here.amount else f"rows_match_{there.table}"
    return ProposedRelation(name, "tie", here.about, keys)


def confirmed_ties(
    tables: SummarizedTables, history: ProvenHistory, candidates: Sequence[ProposedRelation], has_ties: bool
) -> list[ProposedRelation]:
    """Return the ties that hold in the source, on all the settled periods that both tables have."""
    trials: dict[str, Trial] = {}
    firsts = defaultdict[int, dict[str, Keys]](dict)
    for candidate in candidates:
        other = tables.summaries[str(candidate.keys["against"])]
        firsts[max(other.first, history.span.first + 1)][candidate.name] = candidate.keys
    for first, checks in firsts.items():
        trials |= history.try_checks(checks, first)
    ties = []
    for candidate in (candidate for candidate in candidates if candidate.name in trials):
        failed_there = set(tables.summaries[str(candidate.keys["against"])].failed)
        trial = {period: result for period, result in trials[candidate.name].items() if period not in failed_there}
        failed = [period for period, result in trial.items() if result.state == "fail"]
        passed = [period for period, result in trial.items() if result.state == "pass"]
        if len(passed) >= LEAST_PERIODS and history.are_young(failed):
            tie = _filling_late(tables, history, candidate, failed) if failed else candidate
            ties.append(tie.proven(_evidence(history, tie.keys, passed)))
    # A tie that must always wait keeps its table's newest period unknown, so it is the last resort.
    prompt = [tie for tie in ties if "key" in tie.keys or "fills_late" not in tie.keys]
    return prompt if prompt or has_ties else ties


def _filling_late(
    tables: SummarizedTables, history: ProvenHistory, tie: ProposedRelation, young: list[int]
) -> ProposedRelation:
    """Let young periods differ. If the keys that both sides have agree even then, compare those."""
    tie = tie._replace(keys={name: value for name, value in tie.keys.items() if name != "key"} | {"fills_late": True})
    ours, theirs = (tables.summaries[name] for name in (history.table.name, str(tie.keys["against"])))
    shared = [name for name in ours.labels if name in theirs.labels]
    keys = [name for name in shared if name in (ours.key, theirs.key)]
    for key in keys[:TRIED_KEYS] if "usual_rows" not in tie.keys else ():
        trial: Trial = history.try_checks({key: tie.keys | {"key": [key]}}, young[0]).get(key, {})
        if all(period in trial and trial[period].state == "pass" for period in young):
            return tie.with_keys(key=[key])
    return tie


def _evidence(history: ProvenHistory, keys: Keys, periods: list[int]) -> str:
    ratio, tolerance = Decimal(str(keys.get("ratio", 1))), str(keys.get("tolerance", ""))
    within = f", to within {tolerance}," if tolerance.endswith("%") else ""
    if ratio == 1:
        return f"It was equal to that of {keys['against']}{within} on {history.describe(periods)}."
    part = f"{words.percent(ratio)} of" if 0 < ratio < 1 else f"{ratio} times"
    return f"It was {part} that of {keys['against']}{within} on {history.describe(periods)}."
