"""A check broken down: by slice in one period, or for a `watch`, by column over time."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

from ebbline.common import personal, words
from ebbline.config.model import Dataset
from ebbline.store import tables as t
from ebbline.store.observations import load_outlines, load_values
from ebbline.store.record_table import Db
from ebbline.store.records import PeriodResult
from ebbline.store.results import SliceRow, sibling_slices
from ebbline_baselines.watch.terms import ColumnProfile, TableProfile
from ebbline_router.terms import WORST_FIRST, State

PROFILED_PERIODS, SHOWN_VALUES = 56, 4
SIZE_FORMATS: dict[str, Callable[[float], str]] = {
    "text": lambda length: f"{length:.0f} characters",
    "lag": lambda seconds: words.in_unit("seconds", round(seconds)),
}


class SliceResults(NamedTuple):
    rows: Sequence[SliceRow] = ()  # the worst first
    is_sliced: bool = False

    @property
    def counts(self) -> Counter[State]:
        return Counter(row.state for row in self.rows)


def slices_in(db: Db, period: PeriodResult) -> SliceResults:
    worst = t.results.one(db, id=period.result_id)
    rows = sibling_slices(db, worst)
    # A snapshot also keeps the results from while it could not be measured, or from before it could no longer be.
    if period.slices == 1:
        rows = {worst.slice: rows[worst.slice]}
    elif len(rows) > period.slices:
        rows.pop("", None)
    worst_first = sorted(rows.values(), key=lambda row: (WORST_FIRST[row.state], -_deviation(row), row.slice))
    return SliceResults(worst_first, is_sliced=bool(worst.slice))


def _deviation(row: SliceRow) -> float:
    """Return the distance from the expected value, or from the limit that was crossed, as a share of it."""
    if row.value_exact is None:
        return 0
    value = float(row.value_exact)
    mark = row.expected
    if mark is None:
        mark = value if row.lower is None else max(value, row.lower)
        mark = mark if row.upper is None else min(mark, row.upper)
    return abs(value - mark) / (abs(mark) or 1)


class ColumnTrend(NamedTuple):
    points: list[float | None]  # oldest first
    now: str
    usual: str


class ColumnHistory(NamedTuple):
    name: str
    is_gone: bool
    is_segment: bool
    nulls: ColumnTrend
    defaults: ColumnTrend
    typical: ColumnTrend | None  # a number's magnitude, or a text's length
    values: list[str]  # the commonest, with their shares


def column_histories(db: Db, name: str, dataset: Dataset, check: str) -> list[ColumnHistory]:
    """Return each column's recent past from the stored profiles, or nothing if the check keeps none."""
    if check not in dataset.checks or dataset.checks[check].metric.kind != "profile":
        return []
    history = load_outlines(db, name)[dataset.metric_digests[check]]
    last = history.last or 0
    load_values(db, [history], last - PROFILED_PERIODS + 1, last)
    profiles = [history.profiles[place] for place in sorted(history.profiles)]
    columns = dict.fromkeys(column for profile in reversed(profiles) for column in profile["columns"])
    return [_column_history(column, profiles, personal.is_redacted(column, dataset.redacted)) for column in columns]


def _column_history(name: str, profiles: list[TableProfile], is_redacted: bool) -> ColumnHistory:
    def trend(read: Callable[[ColumnProfile, int], float | None], as_text: Callable[[float], str]) -> ColumnTrend:
        points = [read(p["columns"][name], p["rows"]) if name in p["columns"] else None for p in profiles]
        known = [point for point in points if point is not None] or [0]
        return ColumnTrend(points, now=as_text(known[-1]), usual=as_text(median(known)))

    def share(trait: str) -> ColumnTrend:
        return trend(lambda column, rows: column["traits"].get(trait, 0) / rows, lambda n: words.percent(n, 2))

    last = next(profile for profile in reversed(profiles) if name in profile["columns"])
    column = last["columns"][name]
    typical = None
    if "level" in column and not is_redacted:
        as_text = SIZE_FORMATS.get(column["scale"], words.about)
        typical = trend(lambda then, _: 10 ** then["level"] if "level" in then else None, as_text)
    commonest = () if is_redacted else column.get("values", ())[:SHOWN_VALUES]
    return ColumnHistory(
        name=name,
        is_gone=last is not profiles[-1],
        is_segment=name in last["segments"],
        nulls=share("null"),
        defaults=share("default"),
        typical=typical,
        values=[f"{value} {words.percent(int(rows) / last['rows'], 2)}" for value, rows in commonest],
    )
