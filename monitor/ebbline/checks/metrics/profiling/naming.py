"""Decides which columns have so few values that these may be kept, and which of those make segments."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median

from ebbline.checks.metrics.profiling.counting import SEGMENT_VALUES
from ebbline.checks.metrics.profiling.traits import VERSION_NAME
from ebbline.common.personal import is_personal_value
from ebbline_baselines.watch.terms import ColumnProfile, TableProfile, Value

FEW = 100  # distinct values
ROWS_A_VALUE = 3  # at the least, in a period
VALUES_A_COLUMN = 15  # that are kept of a table, on average
MOST_SEGMENTS, MOST_SEGMENT_VALUES = 8, 60
_VERSION = re.compile(r"(?i)v\d+(\.\d+)*|\d+(\.\d+){1,2}([-+][\w.]+)?")


def _filled(census: TableProfile, name: str) -> int:
    traits = census["columns"][name]["traits"]
    return census["rows"] - traits.get("null", 0) - traits.get("unreadable", 0)


def _distinct(census: TableProfile, name: str) -> int:
    return _filled(census, name) - census["columns"][name]["traits"].get("repeats", 0)


def few_valued(names: Iterable[str], censuses: Sequence[TableProfile]) -> list[str]:
    """Those with the fewest first, for as long as there is room."""
    sizes = {}
    for name in names:
        own = [census for census in censuses if name in census["columns"]]
        if own and not own[-1]["columns"][name].get("many"):
            distinct = [_distinct(census, name) for census in own]
            if median(distinct) <= FEW and ROWS_A_VALUE * sum(distinct) <= sum(_filled(each, name) for each in own):
                sizes[name] = median(distinct)
    room, chosen = VALUES_A_COLUMN * max([30, *(len(census["columns"]) for census in censuses)]) * 1.0, []
    for name in sorted(sizes, key=sizes.__getitem__):
        if (room := room - sizes[name]) >= 0:
            chosen.append(name)
    return chosen


def values_in(censuses: Iterable[TableProfile], name: str) -> Counter[Value]:
    found = Counter[Value]()
    for census in censuses:
        for value, rows in census["columns"][name].get("values", ()) if name in census["columns"] else ():
            found[value] += int(rows)
    return found


def is_versions(name: str, values: Iterable[object]) -> bool:
    listed = list(values)
    return bool(VERSION_NAME.search(name)) or 2 * sum(bool(_VERSION.fullmatch(str(v))) for v in listed) > len(listed)


def drop_personal(name: str, fresh: Sequence[TableProfile]) -> None:
    """Take out each value that looks personal. Where most do, the others are taken to be personal too."""
    values = values_in(fresh, name)
    personal = {value for value in values if is_personal_value(value) and not VERSION_NAME.search(name)}
    for column in (census["columns"][name] for census in fresh if personal):
        if 2 * len(personal) > len(values) and 2 * sum(values[value] for value in personal) > values.total():
            column.pop("values", None)
        elif "values" in column:
            column["values"] = [pair for pair in column["values"] if pair[0] not in personal]


def keep_few(name: str, past: Sequence[TableProfile], fresh: Sequence[TableProfile], most: int) -> None:
    """Take out of the fresh censuses what may not be kept: a value of one row, and any once the column has had many."""
    before = [census for census in past if name in census["columns"]]
    seen = set(values_in(before, name))
    many = bool(before and before[-1]["columns"][name].get("many"))
    if not seen:  # nothing of it is stored yet, so all that was read decides
        many |= len(values_in(fresh, name)) > 2 * most or sum(n > 1 for n in values_in(fresh, name).values()) > most
    for census in fresh:
        column: ColumnProfile = census["columns"][name]
        values = column.pop("values", None)
        if values is not None and len(values) <= min(most, max(_filled(census, name) / 2, 2 * len(seen))):
            kept = [[value, rows] for value, rows in values if int(rows) > 1 or value in seen]
            seen |= {value for value, _ in kept}
            many |= len(seen) > 2 * most
            if not many:
                column["values"] = kept
        if many:
            column["many"] = True
        if is_versions(name, seen):
            column["versions"] = True


def choose_segments(names: Iterable[str], censuses: Sequence[TableProfile]) -> list[str]:
    """Those in use stay. Then texts before codes, and an even division before a lopsided one."""
    in_use, ranked = censuses[-1]["segments"] if censuses else {}, []
    for name in names:
        counts = values_in(censuses, name)
        shares = [rows / counts.total() for _, rows in counts.most_common(SEGMENT_VALUES)]
        if len(shares) > 1 and sum(shares) > 0.6:
            evenness = -sum(share * math.log(share) for share in shares) / math.sqrt(len(shares))
            ranked.append((name not in in_use, not isinstance(next(iter(counts)), str), -evenness, name, len(shares)))
    room, chosen = MOST_SEGMENT_VALUES, list[str]()
    for *_, name, size in sorted(ranked):
        if size <= room and len(chosen) < MOST_SEGMENTS:
            room, chosen = room - size, [*chosen, name]
    return chosen
