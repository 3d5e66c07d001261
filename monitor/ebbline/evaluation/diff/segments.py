"""Finds the segment in which a difference lies. A sample suggests some, and counts over all rows decide."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ebbline.checks.metrics.profiling.counting import LONGEST_VALUE
from ebbline.common import words
from ebbline.common.personal import is_personal_value
from ebbline.common.readings import Cause, cause_of
from ebbline.evaluation.diff.report import Shown

MOST_VALUES, MOST_SUSPECTS = 3, 24  # of one column, and in all
LEAST_ROWS = 3
LEAST_EXPLAINED = 0.8  # of the differing rows
LEAST_LIFT = 1.25  # by which a segment's share of those exceeds its share of all rows
BY_CHANCE = 0.001


class SegmentValue(NamedTuple):
    place: int  # of its column among the cells
    value: object  # as the engine gives it


class SegmentCount(NamedTuple):
    column: str
    value: Shown
    differing: int
    rows: int


def suspects_in(columns: dict[int, Sequence[object]]) -> list[SegmentValue]:
    """Return the commonest values of each column of a sample of differing rows, where a few make up most of it."""
    ranked = []
    for place, values in columns.items():
        commonest = Counter(values).most_common(MOST_VALUES)
        if (share := sum(count for _, count in commonest) / max(len(values), 1)) >= LEAST_EXPLAINED / 2:
            named = [
                value for value, _ in commonest if len(str(value)) <= LONGEST_VALUE and not is_personal_value(value)
            ]
            ranked.append((share, [SegmentValue(place, value) for value in named]))
    ranked.sort(key=lambda entry: -entry[0])
    return [suspect for _, suspects in ranked for suspect in suspects][:MOST_SUSPECTS]


def causes_among(counts: Sequence[SegmentCount], differing: int, rows: int) -> list[Cause]:
    """Return the fewest values of one column that hold most of the differing rows, and far fewer of all rows."""
    best: list[SegmentCount] = []
    best_gain = 0.0
    for column in dict.fromkeys(count.column for count in counts):
        lifted = (c for c in counts if c.column == column and c.differing * rows >= LEAST_LIFT * c.rows * differing)
        chosen = [count for count in lifted if count.differing >= max(LEAST_ROWS, differing / 20)]
        explained, share = sum(c.differing for c in chosen) / differing, min(sum(c.rows for c in chosen) / rows, 1)
        is_clear = explained >= LEAST_EXPLAINED and share ** (explained * differing) * len(counts) < BY_CHANCE
        if is_clear and explained - share > best_gain:
            best, best_gain = chosen, explained - share
    return [_cause(count, differing, rows) for count in sorted(best, key=lambda count: -count.differing)]


def _cause(count: SegmentCount, differing: int, rows: int) -> Cause:
    cause = cause_of("differing_rows", value=count.differing)
    segment = {count.column: str(count.value) if isinstance(count.value, float) else count.value}
    portion = "All" if count.differing == differing else words.percent(count.differing / differing, 2)
    message = f"{portion} of the difference is in rows {words.describe_segment(segment, None)}"
    message += f", which are {words.percent(min(count.rows / rows, 1), 2)} of the rows."
    return cause | {"segment": segment, "explains": round(count.differing / differing, 2), "message": message}
