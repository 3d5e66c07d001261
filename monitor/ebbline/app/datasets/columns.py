"""A watched table's columns over time, from its stored censuses."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import cast

from ebbline.common import words
from ebbline.config.model import Dataset
from ebbline.store.history import load_outlines, load_values
from ebbline.store.table import Db
from ebbline_baselines.watch.terms import ColumnProfile, TableProfile

PERIODS, SHOWN_VALUES = 56, 4


@dataclass(frozen=True)
class Trend:
    points: list[float | None]  # oldest first
    now: str
    usual: str


@dataclass(frozen=True)
class ColumnHistory:
    name: str
    is_gone: bool
    is_segment: bool
    nulls: Trend
    defaults: Trend
    typical: Trend | None  # a number's magnitude, or a text's length
    values: list[str]  # the commonest, with their shares


def column_histories(db: Db, name: str, dataset: Dataset, check: str) -> list[ColumnHistory]:
    if check not in dataset.checks or not dataset.checks[check].metric.profiles_table:
        return []
    history = load_outlines(db, name)[dataset.metric_digests[check]]
    load_values(db, [history], (history.last or 0) - PERIODS + 1, history.last or 0)
    censuses = [cast(TableProfile, history.shapes[place]) for place in sorted(history.shapes)]
    names = dict.fromkeys(column for census in reversed(censuses) for column in census["columns"])
    return [_history(column, censuses, words.fold(column) in dataset.redacted) for column in names]


def _history(name: str, censuses: list[TableProfile], is_redacted: bool) -> ColumnHistory:
    def trend(read: Callable[[ColumnProfile, int], float | None], say: Callable[[float], str]) -> Trend:
        points = [read(c["columns"][name], c["rows"]) if name in c["columns"] else None for c in censuses]
        known = [point for point in points if point is not None] or [0]
        return Trend(points, say(known[-1]), say(median(known)))

    def share(trait: str) -> Trend:
        return trend(lambda column, rows: column["traits"].get(trait, 0) / rows, lambda n: words.percent(n, 2))

    last = next(census for census in reversed(censuses) if name in census["columns"])
    column, typical = last["columns"][name], None
    if "level" in column and not is_redacted:
        say = {"text": lambda n: f"{n:.0f} characters", "lag": lambda n: words.in_unit("seconds", round(n))}
        typical = trend(
            lambda own, _: 10 ** own["level"] if "level" in own else None, say.get(column["scale"], words.about)
        )
    listed = () if is_redacted else column.get("values", ())[:SHOWN_VALUES]
    values = [f"{value} {words.percent(int(rows) / last['rows'], 2)}" for value, rows in listed]
    is_gone, is_segment = last is not censuses[-1], name in last["segments"]
    return ColumnHistory(name, is_gone, is_segment, share("null"), share("default"), typical, values)
