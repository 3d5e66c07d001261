"""Decides which columns have so few values that these may be kept, and which of those make segments."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from statistics import median

from ebbline.checks.metrics.profiling.counting import SEGMENT_VALUES
from ebbline.checks.metrics.profiling.traits import VERSION_NAME
from ebbline.common.personal import is_personal_value
from ebbline_baselines.watch.terms import TableProfile, Value, filled_rows

FEW = 100  # distinct values
ROWS_A_VALUE = 3  # at the least, in a period
VALUES_A_COLUMN = 15  # that are kept of a table, on average
MOST_SEGMENTS, MOST_SEGMENT_VALUES = 8, 60
_LOAD_ID = re.compile(r"(?i)(^|[\W_])(invocation|run|batch|load|sync|etl)[\W_]?(id|uuid)$")
_VERSION = re.compile(r"(?i)v\d+(\.\d+)*|\d+(\.\d+){1,2}([-+][\w.]+)?")


def _distinct(profile: TableProfile, name: str) -> int:
    return filled_rows(profile, name) - profile["columns"][name]["traits"].get("repeats", 0)


def few_valued(names: Iterable[str], profiles: Sequence[TableProfile]) -> list[str]:
    """Choose the columns whose values to keep: those with the fewest first, for as long as there is room."""
    sizes = {}
    for name in names:
        seen_in = [profile for profile in profiles if name in profile["columns"]]
        if not seen_in or seen_in[-1]["columns"][name].get("many"):
            continue
        distinct = [_distinct(profile, name) for profile in seen_in]
        filled = sum(filled_rows(profile, name) for profile in seen_in)
        if median(distinct) <= FEW and ROWS_A_VALUE * sum(distinct) <= filled:
            sizes[name] = median(distinct)
    room = VALUES_A_COLUMN * max([30, *(len(profile["columns"]) for profile in profiles)])
    ranked = sorted(sizes, key=sizes.__getitem__)
    return [name for name, used in zip(ranked, accumulate(sizes[name] for name in ranked), strict=True) if used <= room]


def values_in(profiles: Iterable[TableProfile], name: str) -> Counter[Value]:
    counts = Counter[Value]()
    for profile in profiles:
        for value, rows in profile["columns"][name].get("values", ()) if name in profile["columns"] else ():
            counts[value] += int(rows)
    return counts


def is_versions(name: str, values: Iterable[object]) -> bool:
    """Tell whether a column holds versions or the ids of loads, of which a new one is no fault."""
    listed, is_named_so = list(values), VERSION_NAME.search(name) or _LOAD_ID.search(name)
    return bool(is_named_so) or 2 * sum(bool(_VERSION.fullmatch(str(v))) for v in listed) > len(listed)


def drop_personal(name: str, fresh: Sequence[TableProfile]) -> None:
    """Take out each value that looks personal. Where most do, the others are taken to be personal too."""
    values = values_in(fresh, name)
    personal = {value for value in values if is_personal_value(value) and not VERSION_NAME.search(name)}
    for column in (profile["columns"][name] for profile in fresh if personal):
        if 2 * len(personal) > len(values) and 2 * sum(values[value] for value in personal) > values.total():
            column.pop("values", None)
        elif "values" in column:
            column["values"] = [pair for pair in column["values"] if pair[0] not in personal]


def keep_few(name: str, past: Sequence[TableProfile], fresh: Sequence[TableProfile], most: int) -> None:
    """Take out of the fresh profiles what may not be kept: a value of one row, and any once the column has had many."""
    before = [profile for profile in past if name in profile["columns"]]
    seen = set(values_in(before, name))
    many = bool(before and before[-1]["columns"][name].get("many"))
    if not seen:  # nothing of it is stored yet, so all that was read decides
        counts = values_in(fresh, name)
        many |= len(counts) > 2 * most or sum(rows > 1 for rows in counts.values()) > most
    for profile in fresh:
        column = profile["columns"][name]
        values = column.pop("values", None)
        if values is not None and len(values) <= min(most, max(filled_rows(profile, name) / 2, 2 * len(seen))):
            kept = [[value, rows] for value, rows in values if int(rows) > 1 or value in seen]
            seen |= {value for value, _ in kept}
            many |= len(seen) > 2 * most
            if not many:
                column["values"] = kept
        if many:
            column["many"] = True
        if is_versions(name, seen):
            column["versions"] = True


def choose_segments(names: Iterable[str], profiles: Sequence[TableProfile]) -> list[str]:
    """Choose the segment columns: those in use, then texts before codes, and an even split before a lopsided one."""
    in_use = profiles[-1]["segments"] if profiles else {}
    ranked = []
    for name in names:
        counts = values_in(profiles, name)
        shares = [rows / counts.total() for _, rows in counts.most_common(SEGMENT_VALUES)]
        if len(shares) > 1 and sum(shares) > 0.6:
            evenness = -sum(share * math.log(share) for share in shares) / math.sqrt(len(shares))
            ranked.append((name not in in_use, not isinstance(next(iter(counts)), str), -evenness, name, len(shares)))
    room = MOST_SEGMENT_VALUES
    chosen: list[str] = []
    for *_, name, size in sorted(ranked):
        if size <= room and len(chosen) < MOST_SEGMENTS:
            room -= size
            chosen.append(name)
    return chosen
