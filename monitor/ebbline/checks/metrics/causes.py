"""Looks for the place of a change in a period's rows: a segment, two that cross, or a run of hours."""

import json
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import cast

from ebbline.checks.metrics.base import Scope, Subject
from ebbline.checks.metrics.profiling.counting import LONGEST_VALUE
from ebbline.checks.metrics.profiling.naming import FEW, ROWS_A_VALUE
from ebbline.checks.metrics.profiling.traits import VERSION_NAME, watched
from ebbline.common import words
from ebbline.common.errors import Unmeasurable
from ebbline.common.personal import REDACTED, is_personal_column, is_personal_value
from ebbline.common.readings import Cause, Key
from ebbline.common.words import fold
from ebbline.sources.engines.dialect import all_of, only_if
from ebbline.sources.table import Plain, Table
from ebbline_baselines.periods import Grain
from ebbline_baselines.segments import CLEAR, HOURS, Segment, SegmentSearch, SegmentTotal, SegmentTotals, find_place

MOST_DIMENSIONS, SAMPLE, SAMPLED_PERIODS = 16, 5000, 7


def few_valued_columns(scope: Scope, period: int, personal: bool = False) -> list[str]:
    """Told from some rows of the periods up to this one. The values of those that are not `personal` may be named."""
    if scope.scanner.few_valued is None:
        table, left_out = scope.table, {*scope.redacted, fold(scope.table.dataset.time or "")}
        usable = (c for c in table.columns if not c.ambiguity and watched(table, c, scope.now).may_be_named)
        names = [column.name for column in usable if fold(column.name) not in left_out]
        scope.scanner.few_valued = []
        if names:
            by_period = scope.window(table, period) and not scope.span.with_changes
            window = table.time().between(period - SAMPLED_PERIODS, period) if by_period else None
            cells = ", ".join(f"{table.key(name)} AS v{n}" for n, name in enumerate(names))
            sample = table.engine.limited(f"SELECT {cells} FROM {table.relation} WHERE {all_of(window)}", SAMPLE)
            counts = "".join(f", COUNT(DISTINCT v{n})" for n in range(len(names)))
            ((rows, *distinct),) = table.engine.fetch(f"SELECT COUNT(*){counts} FROM ({sample}) AS sampled")
            most = min(FEW, max(rows / ROWS_A_VALUE, 2))
            scope.scanner.few_valued = [name for n, name in sorted(zip(distinct, names, strict=True)) if 0 < n <= most]
    return [name for name in scope.scanner.few_valued if is_personal_column(name) == personal]


def find_cause(scope: Scope, key: Key, subject: Subject, like: Sequence[int], searching: bool) -> Cause | None:
    """`like` are earlier periods to compare with."""
    inquiry, cause = _Inquiry(scope, key, subject, like), subject.cause.copy()
    search = inquiry.search(None, ()) if subject.total and searching else None
    places = [search.place] if search and search.place and search.place.explains >= subject.least_explained else []
    if places and subject.kind == "share" and places[0].part.found < 0.8 * places[0].part.weight:
        closer = inquiry.search(inquiry.condition(places[0]), [places[0].dimension])
        if closer and closer.place and closer.place.explains > 0.9 and closer.place.clarity > 1.5 * CLEAR:
            places.append(closer.place._replace(explains=closer.place.explains * places[0].explains))
    elif not places and subject.total and searching:
        personal = inquiry.search(None, (), personal=True)
        if personal and personal.place and personal.place.explains >= subject.least_explained:
            search, places = personal, [personal.place._replace(value=REDACTED)]
    if subject.only_with_place and not places:
        return None
    if search and cause["expected"] is None:
        per = search.whole.weight if subject.kind in ("share", "mean") and search.whole.weight else 1
        cause["value"], cause["expected"] = (float(f"{n / per:.6g}") for n in search.whole[:2])
    if places:
        cause["segment"] = {p.dimension: cast(Plain, p.value) for p in places if p.dimension != HOURS} or None
        cause["hours"] = next((list(cast(tuple[int, int], p.value)) for p in places if p.dimension == HOURS), None)
        cause["explains"] = round(places[-1].explains, 2)
    said = _sentence(cause, subject, search, places) if search and (places or not subject.least_explained) else ""
    if subject.clearest_in and not places and not (search and search.is_even):
        cause["segment"] = dict([subject.clearest_in])
        said = f"It is clearest in rows {words.place(cause['segment'], None)}."
    cause["message"] = " ".join(filter(None, [cause["message"], said, subject.hint]))
    cause["query"] = inquiry.query(cause)
    return cause


def _sentence(cause: Cause, subject: Subject, search: SegmentSearch, places: Sequence[Segment]) -> str:
    if not places:
        if search.is_even:
            return (
                "The change is spread evenly."
                if search.whole.expected or subject.kind != "share"
                else "They are spread evenly."
            )
        return "No one segment explains it." if abs(search.whole.change) >= ROWS_A_VALUE else ""
    part, explains, where = places[-1].part, places[-1].explains, words.place(cause["segment"], cause["hours"])
    portion = "All" if explains >= 0.97 else words.percent(explains, 2)
    if subject.kind == "rows":
        found = words.count(round(part.found), "row") if part.found else "No rows"
        usually = f"{words.about(round(part.expected))} {f'in {subject.against}' if subject.against else 'usually'}"
        change = "excess" if part.change > 0 else "shortfall"
        return f"{found} {where}, against {usually}: {portion.lower()} of the {change}."
    if subject.kind == "share" and part.change > 0 and (explains >= 0.97 or not search.whole.expected):
        them = "them" if part.found >= 0.8 * search.whole.found or not search.whole.expected else "the extra ones"
        return f"{portion} of {them} {where.replace('with', 'have', 1) if cause['segment'] else f'are {where}'}."
    return f"{portion} of the change is in rows {where}."


class _Inquiry:
    def __init__(self, scope: Scope, key: Key, subject: Subject, like: Sequence[int]) -> None:
        self.scope, self.table, self.subject, self.like = scope, scope.table, subject, like
        self.period, self.slice = key

    def _rows_of(self, table: Table, where: str | None) -> str:
        return all_of(table.condition(where), table.in_slice(self.slice))

    def _has_hours(self, table: Table) -> bool:
        one_day = table.dataset.period is Grain.DAY and not (
            self.scope.span.with_changes or self.subject.of_whole_table
        )
        return one_day and bool(table.dataset.time) and not table.time().dates_only

    def condition(self, place: Segment) -> str:
        if place.dimension != HOURS:
            return self.table.in_slice(json.dumps({place.dimension: place.value})) or ""
        first, last = cast(tuple[int, int], place.value)
        hour = self.table.time().hour(min([self.period, *self.like]), self.period)
        return f"{hour} BETWEEN {first} AND {last}"

    def search(self, within: str | None, used: Sequence[str], personal: bool = False) -> SegmentSearch | None:
        """`personal` searches only the columns whose values must not be named."""
        scope, subject, table = self.scope, self.subject, self.table
        left_out = {fold(name) for name in (*subject.left_out, *used, *json.loads(self.slice or "{}"))}
        names = list(dict.fromkeys([*subject.asked_for, *few_valued_columns(scope, self.period)]))
        names = [name for name in names if fold(name) not in left_out][:MOST_DIMENSIONS]
        names += [HOURS] if self._has_hours(table) and HOURS not in used else []
        if personal:
            names = [name for name in few_valued_columns(scope, self.period, True) if fold(name) not in left_out]
        other = scope.session.table(subject.against) if subject.against else None
        if other:
            names = [name for name in names if (self._has_hours(other) if name == HOURS else other.find(name))]
        if not names:
            return None
        rows, whole = all_of(self._rows_of(table, subject.where), within), not scope.window(table, self.period)
        if scope.span.with_changes:
            rows, whole = all_of(rows, scope.window(table, self.period)), True
        now = self._cells(table, None if whole else [self.period], rows, names, subject.total).get(self.period)
        before = {}
        if other:
            periods, where = [self.period] if other.dataset.time else None, self._rows_of(other, subject.against_where)
            before = self._cells(other, periods, where, names, subject.against_total or subject.total)
        elif subject.has_usual and self.like:
            with suppress(Unmeasurable):  # a gate's candidate is compared with the dataset's own table, if it has one
                before = self._cells(scope.session.table(table.name), self.like, rows, names, subject.total)
        if not now or (not before and subject.kind != "share"):
            return None
        # A column that has many values after all is never named.
        seen = {name: {value for each in (now, *before.values()) for value in each.get(name, ())} for name in now}
        now = {name: cells for name, cells in now.items() if len(seen[name]) <= FEW}
        if not any(len(seen[name]) > 1 for name in now):
            return None
        if not before and subject.has_usual:
            rate = subject.cause["expected"] or 0
            before = {
                0: {name: {v: SegmentTotal(c.rows, rate * c.rows) for v, c in own.items()} for name, own in now.items()}
            }
        return find_place(subject.kind, now, list(before.values()), exact=bool(other))

    def _cells(
        self, table: Table, periods: Sequence[int] | None, rows: str, names: Sequence[str], total: str
    ) -> dict[int, SegmentTotals]:
        """For each dimension's values: the rows, and the subject's total. No periods stands for the whole table."""
        sql, kind, span = table.sql, self.subject.kind, (min(periods), max(periods)) if periods else (self.period,) * 2
        window = periods and table.time().among(periods)
        keys = [table.time().hour(*span) if name == HOURS else table.key(name) for name in names]
        cells = [f"{table.time().period(*span) if periods else self.period} AS ebbline_period"]
        cells += [f"{key} AS ebbline_{n}" for n, key in enumerate(keys)]
        if self.subject.marks:
            cells, total = [*cells, f"{only_if('1', total)} AS ebbline_mark"], "COUNT(ebbline_mark)"
        chosen = f"SELECT {'' if self.subject.marks else '*, '}{', '.join(cells)} FROM {table.relation}"
        branches = [
            f"SELECT {n} AS d, ebbline_period AS p, {sql('exact', sql('text', f'ebbline_{n}'))} AS v, COUNT(*) AS n, "
            f"{total} AS total, COUNT(*) OVER (PARTITION BY ebbline_period) AS size "
            f"FROM ebbline_rows GROUP BY ebbline_period, ebbline_{n}"
            for n in range(len(names))
        ]
        query = f"WITH ebbline_rows AS ({chosen} WHERE {all_of(window or None, rows)}) "
        query += f"SELECT d, p, v, n, total FROM ({' UNION ALL '.join(branches)}) AS cells WHERE size <= {FEW}"
        found: dict[int, dict[str, dict[Hashable, SegmentTotal]]] = defaultdict(lambda: defaultdict(dict))
        for place, period, text, count, amount in sorted(table.engine.fetch(query), key=str):
            value = int(text or 0) if names[place] == HOURS else table.from_text(names[place], text)
            if period is not None and self._may_search(names[place], value) and math.isfinite(amount or 0):
                size = 0 if kind == "mean" and amount is None else count
                found[int(period)][names[place]][value] = SegmentTotal(
                    size, float(amount or 0) * (size if kind == "mean" else 1)
                )
        return dict(found)

    def _may_search(self, column: str, value: Plain) -> bool:
        """A personal column has a search of its own, which masks what it finds."""
        is_harmless = column in self.subject.asked_for or VERSION_NAME.search(column) or not is_personal_value(value)
        return len(str(value)) <= LONGEST_VALUE and bool(is_harmless or is_personal_column(column))

    def query(self, cause: Cause) -> str:
        table, scope = self.table, self.scope
        window = scope.window_for_people(self.period)
        if cause["hours"]:
            window = table.time().between_for_people(self.period, cause["hours"])
        place = table.in_slice(
            json.dumps({name: value for name, value in (cause["segment"] or {}).items() if value != REDACTED})
        )
        marked = self.subject.shown or (self.subject.total if self.subject.marks else None)
        conditions = table.condition(self.subject.where), table.in_slice(self.slice), place, marked
        return scope.for_people(all_of(window, *conditions))
