"""Looks for the place of a change in a period's rows: a segment, two that cross, or a run of hours."""

import json
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, cast

from ebbline.checks.metrics.base import Scope, Subject
from ebbline.checks.metrics.profiling.counting import LONGEST_VALUE
from ebbline.checks.metrics.profiling.naming import FEW, ROWS_A_VALUE
from ebbline.checks.metrics.profiling.traits import VERSION_NAME
from ebbline.checks.metrics.queries import few_valued_columns
from ebbline.checks.rules.shifts import place_as_predicate
from ebbline.common import words
from ebbline.common.errors import Unmeasurable
from ebbline.common.personal import REDACTED, is_personal_column, is_personal_value
from ebbline.common.readings import Cause, ReadingKey
from ebbline.common.words import name_key
from ebbline.sources.engines.dialect import all_of, only_if
from ebbline.sources.table import JsonScalar, Table
from ebbline_baselines.parameters import CLEAR
from ebbline_baselines.periods import Grain
from ebbline_baselines.segments import HOURS, Segment, SegmentSearch, SegmentTotal, SegmentTotals, find_segment

MOST_DIMENSIONS = 16
NEARLY_ALL = 0.97  # of a change, which is then told as all of it


class Peers(NamedTuple):
    """The earlier periods that a period is compared with, and how they looked when they were as young."""

    periods: Sequence[int]
    maturity: float = 1.0  # the share of their totals that they had
    mixes: Mapping[str, Mapping[Hashable, float]] = {}  # of the columns that depend on age; empty where not known


def find_cause(scope: Scope, key: ReadingKey, subject: Subject, peers: Peers, searching: bool) -> Cause | None:
    """Complete a subject's cause with its place, a sentence and a query."""
    searcher = _Searcher(scope, key, subject, peers)
    searching = searching and subject.cause["column"] not in peers.mixes  # It would only find the period's youth.
    search, places = searcher.locate() if subject.total and searching else (None, [])
    if subject.only_with_place and not places:
        return None
    cause = subject.cause.copy()
    if search and cause["expected"] is None:
        per = search.whole.weight if subject.kind in ("share", "mean") and search.whole.weight else 1
        cause["value"], cause["expected"] = (float(f"{n / per:.6g}") for n in search.whole[:2])
    sentence = ""
    if search and places:
        cause["segment"] = {p.dimension: cast(JsonScalar, p.value) for p in places if p.dimension != HOURS} or None
        cause["hours"] = next((list(cast(tuple[int, int], p.value)) for p in places if p.dimension == HOURS), None)
        cause["explains"] = round(places[-1].explains, 2)
        sentence = _describe_place(cause, subject, search, places[-1])
    elif subject.clearest_in and not (search and search.is_even):
        cause["segment"] = dict([subject.clearest_in])
        sentence = f"It is clearest in rows {words.describe_segment(cause['segment'], None)}."
    elif search and not subject.least_explained:
        sentence = _describe_no_place(subject, search)
    cause["message"] = " ".join(filter(None, [cause["message"], sentence, subject.hint]))
    cause["query"] = searcher.query_for(cause)
    return cause


def _describe_no_place(subject: Subject, search: SegmentSearch) -> str:
    if not search.is_even:
        return "No one segment explains it." if abs(search.whole.change) >= ROWS_A_VALUE else ""
    return (
        "The change is spread evenly."
        if search.whole.expected or subject.kind != "share"
        else "They are spread evenly."
    )


def _describe_place(cause: Cause, subject: Subject, search: SegmentSearch, place: Segment) -> str:
    part, whole = place.part, search.whole
    where = words.describe_segment(cause["segment"], cause["hours"])
    portion = "All" if place.explains >= NEARLY_ALL else words.percent(place.explains, 2)
    if subject.kind == "rows":
        rows = words.count(round(part.found), "row") if part.found else "No rows"
        usually = f"{words.about(round(part.expected))} {f'in {subject.against}' if subject.against else 'usually'}"
        change = "excess" if part.change > 0 else "shortfall"
        return f"{rows} {where}, against {usually}: {portion.lower()} of the {change}."
    if subject.kind == "share" and part.change > 0 and (place.explains >= NEARLY_ALL or not whole.expected):
        them = "them" if part.found >= 0.8 * whole.found or not whole.expected else "the extra ones"
        return f"{portion} of {them} {place_as_predicate(cause)}."
    return f"{portion} of the change is in rows {where}."


class _Searcher:
    """The queries of one search. A dimension is a column with few values, or the hour of the day."""

    def __init__(self, scope: Scope, key: ReadingKey, subject: Subject, peers: Peers) -> None:
        self.scope, self.table, self.subject, self.peers, self.like = scope, scope.table, subject, peers, peers.periods
        self.period, self.slice = key

    def locate(self) -> tuple[SegmentSearch | None, list[Segment]]:
        """Return the search that counts, and the segments that cross where the change is, the widest first."""
        search = self._search(self._dimensions())
        if not (place := self._place_in(search)):
            personal = self._search(self._usable(few_valued_columns(self.scope, self.period, personal=True)))
            hidden = self._place_in(personal)
            return (personal, [hidden._replace(value=REDACTED)]) if hidden else (search, [])
        if self.subject.kind == "share" and place.part.found < 0.8 * place.part.weight:
            closer = self._search(self._dimensions(but=place.dimension), within=self._condition(place))
            if closer and closer.segment and closer.segment.explains > 0.9 and closer.segment.clarity > 1.5 * CLEAR:
                return search, [place, closer.segment._replace(explains=closer.segment.explains * place.explains)]
        return search, [place]

    def _place_in(self, search: SegmentSearch | None) -> Segment | None:
        place = search.segment if search else None
        return place if place and place.explains >= self.subject.least_explained else None

    def _usable(self, names: list[str], *also_left_out: str) -> list[str]:
        left_out = {
            name_key(name) for name in (*self.subject.left_out, *also_left_out, *json.loads(self.slice or "{}"))
        }
        return [name for name in dict.fromkeys(names) if name_key(name) not in left_out]

    def _dimensions(self, but: str | None = None) -> list[str]:
        columns = [*self.subject.segments, *few_valued_columns(self.scope, self.period)]
        names = self._usable(columns, *([] if but is None else [but]))[:MOST_DIMENSIONS]
        return [*names, HOURS] if self._has_hours(self.table) and but != HOURS else names

    def _has_hours(self, table: Table) -> bool:
        if self.scope.span.with_changes or self.subject.of_whole_table:
            return False
        return table.dataset.period is Grain.DAY and bool(table.dataset.time) and not table.time().dates_only

    def _selected(self, table: Table, where: str | None) -> str:
        return all_of(table.condition(where), table.in_slice(self.slice))

    def _condition(self, place: Segment) -> str | None:
        if place.dimension != HOURS:
            return self.table.in_slice(json.dumps({place.dimension: place.value}))
        first, last = cast(tuple[int, int], place.value)
        hour = self.table.time().hour(min([self.period, *self.like]), self.period)
        return f"{hour} BETWEEN {first} AND {last}"

    def _search(self, names: list[str], within: str | None = None) -> SegmentSearch | None:
        """Compare the period's totals along these dimensions with the earlier periods', or the other dataset's."""
        scope, subject = self.scope, self.subject
        other = scope.session.table(subject.against) if subject.against else None
        if other:
            names = [name for name in names if (self._has_hours(other) if name == HOURS else other.find(name))]
        if not names:
            return None
        where = all_of(self._selected(self.table, subject.where), within)
        window = scope.window(self.table, self.period)
        if scope.span.with_changes:
            where = all_of(where, window)
        periods = [self.period] if window and not scope.span.with_changes else None
        now = self._totals(self.table, periods, where, names, subject.total).get(self.period)
        usual = self._usual_totals(other, where, names)
        if not now or (not usual and subject.kind != "share"):
            return None
        if usual and not other:
            now, usual = self._at_one_age(now, usual)
        # A column that has many values after all is never named.
        values = {name: len({value for totals in (now, *usual) for value in totals.get(name, ())}) for name in now}
        now = {name: totals for name, totals in now.items() if values[name] <= FEW}
        if not any(values[name] > 1 for name in now):
            return None
        if not usual and subject.has_history:
            usual = [_at_rate(now, subject.cause["expected"] or 0)]
        return find_segment(subject.kind, now, usual, exact=bool(other))

    def _at_one_age(self, now: SegmentTotals, usual: list[SegmentTotals]) -> tuple[SegmentTotals, list[SegmentTotals]]:
        """Make the earlier periods look as they did at this one's age. Leave out a column where that is not known."""
        subject, peers = self.subject, self.peers
        counts_all_rows = subject.kind == "rows" and not (subject.where or self.slice)
        names = [name for name in now if name not in peers.mixes or (counts_all_rows and peers.mixes[name])]
        share = peers.maturity if subject.kind in ("rows", "sum") else 1

        def when_young(name: str, totals: Mapping[Hashable, SegmentTotal]) -> dict[Hashable, SegmentTotal]:
            if name not in peers.mixes:
                return {value: each._replace(total=each.total * share) for value, each in totals.items()}
            rows = share * sum(each.rows for each in totals.values())
            return {value: SegmentTotal(rows * part, rows * part) for value, part in peers.mixes[name].items()}

        young: list[SegmentTotals] = [{n: when_young(n, totals[n]) for n in names if n in totals} for totals in usual]
        return {name: now[name] for name in names}, young

    def _usual_totals(self, other: Table | None, where: str, names: list[str]) -> list[SegmentTotals]:
        subject = self.subject
        if other:
            periods = [self.period] if other.dataset.time else None
            where = self._selected(other, subject.against_where)
            return list(self._totals(other, periods, where, names, subject.against_total or subject.total).values())
        if subject.has_history and self.like:
            with suppress(Unmeasurable):  # a gate's candidate is compared with the dataset's own table, if it has one
                table = self.scope.session.table(self.table.name)
                return list(self._totals(table, self.like, where, names, subject.total).values())
        return []

    def _totals(
        self, table: Table, periods: Sequence[int] | None, where: str, names: Sequence[str], total: str
    ) -> dict[int, SegmentTotals]:
        """Return, by period, the rows and the total for each value of each dimension. No periods means all rows."""
        totals: dict[int, dict[str, dict[Hashable, SegmentTotal]]] = defaultdict(lambda: defaultdict(dict))
        groups = table.engine.fetch(self._totals_query(table, periods, where, names, total))
        for dimension, period, text, rows, amount in sorted(groups, key=str):
            name = names[dimension]
            value = int(text or 0) if name == HOURS else table.from_text(name, text)
            if period is None or not self._may_search(name, value) or not math.isfinite(amount or 0):
                continue
            is_mean = self.subject.kind == "mean"
            weight = 0 if is_mean and amount is None else rows
            totals[int(period)][name][value] = SegmentTotal(weight, float(amount or 0) * (weight if is_mean else 1))
        return dict(totals)

    def _totals_query(
        self, table: Table, periods: Sequence[int] | None, where: str, names: Sequence[str], total: str
    ) -> str:
        span = (min(periods), max(periods)) if periods else (self.period, self.period)
        window = table.time().among(periods) if periods else None
        keys = [table.time().hour(*span) if name == HOURS else table.key(name) for name in names]
        cells = [f"{table.time().period(*span) if periods else self.period} AS ebbline_period"]
        cells += [f"{key} AS ebbline_{n}" for n, key in enumerate(keys)]
        if self.subject.is_condition:
            cells.append(f"{only_if('1', total)} AS ebbline_mark")
            total = "COUNT(ebbline_mark)"
        else:
            cells.insert(0, "*")
        rows = f"SELECT {', '.join(cells)} FROM {table.relation} WHERE {all_of(window, where)}"
        branches = " UNION ALL ".join(
            f"SELECT {n} AS d, ebbline_period AS p, {table.sql('exact', table.sql('text', f'ebbline_{n}'))} AS v, "
            f"COUNT(*) AS n, {total} AS total, COUNT(*) OVER (PARTITION BY ebbline_period) AS size "
            f"FROM ebbline_rows GROUP BY ebbline_period, ebbline_{n}"
            for n in range(len(names))
        )
        return f"WITH ebbline_rows AS ({rows}) SELECT d, p, v, n, total FROM ({branches}) AS cells WHERE size <= {FEW}"

    def _may_search(self, column: str, value: JsonScalar) -> bool:
        """Leave out long and personal values. A personal column has a search of its own, which masks what it finds."""
        is_harmless = column in self.subject.segments or VERSION_NAME.search(column) or not is_personal_value(value)
        return len(str(value)) <= LONGEST_VALUE and bool(is_harmless or is_personal_column(column))

    def query_for(self, cause: Cause) -> str:
        """Return the query with which a person can see a cause's rows."""
        table, subject = self.table, self.subject
        window = self.scope.window_for_people(self.period)
        if cause["hours"]:
            window = table.time().between_for_people(self.period, cause["hours"])
        segment = {name: value for name, value in (cause["segment"] or {}).items() if value != REDACTED}
        counted = subject.query_condition or (subject.total if subject.is_condition else None)
        selected = table.condition(subject.where), table.in_slice(self.slice), table.in_slice(json.dumps(segment))
        return self.scope.for_people(all_of(window, *selected, counted))


def _at_rate(totals: SegmentTotals, rate: float) -> SegmentTotals:
    """Return the totals that the same rows would have if each segment had this share."""
    return {
        name: {value: SegmentTotal(total.rows, rate * total.rows) for value, total in by_value.items()}
        for name, by_value in totals.items()
    }
