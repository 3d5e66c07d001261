"""Finds the segments in which a difference lies. A sample suggests values, and counts over all rows decide."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import cast

from ebbline.checks.metrics.causes.cells import MOST_CELLS
from ebbline.checks.metrics.profiling.counting import LONGEST_VALUE
from ebbline.common import words
from ebbline.common.personal import is_personal_value
from ebbline.common.readings import Cause, cause_of
from ebbline.evaluation.diff.report import Shown
from ebbline_baselines.parameters import EXPLAINS_OF_SHARE, LEAST_EXPLAINED, MOST_SEGMENTS
from ebbline_baselines.segments.terms import UNNAMED, Breakdown, CellTotal, Segment

Suspects = dict[int, list[object]]  # values as the engine gives them, by the place of their column among the cells
CellCounts = Mapping[tuple[int, ...], int]  # rows, by the number of each column's suspect; -1 for any other value


def suspects_in(columns: Mapping[int, Sequence[object]]) -> Suspects:
    """Return the commonest values of each column of a sample of differing rows, where a few make up much of it."""
    ranked = []
    for place, values in columns.items():
        shares = {value: count / len(values) for value, count in Counter(values).most_common(MOST_SEGMENTS)}
        common = [value for value, share in shares.items() if share >= LEAST_EXPLAINED / 2]
        named = [value for value in common if len(str(value)) <= LONGEST_VALUE and not is_personal_value(value)]
        if sum(shares[value] for value in named) >= EXPLAINS_OF_SHARE / 2:
            ranked.append((-sum(shares[value] ** 2 for value in named), place, named))
    suspects, cells = Suspects(), 1
    for _, place, named in sorted(ranked, key=lambda entry: entry[:2]):
        if cells * (len(named) + 1) <= MOST_CELLS:
            suspects[place] = named
            cells *= len(named) + 1
    return suspects


def causes_among(
    values: Mapping[str, Sequence[Shown]], differing: CellCounts, rows: CellCounts, all_rows: int
) -> list[Cause]:
    """Return the segments that hold most of the differing rows. `values` has each column's suspects, as shown."""
    from ebbline_baselines.segments.search import find_segments  # It imports numpy.

    totals: dict[tuple[Hashable, ...], CellTotal] = {}
    for cell in rows.keys() | differing.keys():
        named = tuple(UNNAMED if n < 0 else listed[n] for n, listed in zip(cell, values.values(), strict=True))
        count = differing.get(cell, 0)
        totals[named] = CellTotal(max(rows.get(cell, 0), count), count)
    search = find_segments("share", Breakdown(list(values), totals, before=[]))
    return [_cause(segment, all_rows) for segment in search.segments]


def _cause(found: Segment, all_rows: int) -> Cause:
    values = cast(dict[str, Shown], found.values)
    segment = {name: str(value) if isinstance(value, float) else value for name, value in values.items()}
    portion = "All" if found.explains == 1 else words.percent(found.explains, 2)
    message = f"{portion} of the difference is in rows {words.describe_segment(segment, None)}"
    message += f", which are {words.percent(min(found.part.weight / all_rows, 1), 2)} of the rows."
    cause = cause_of("differing_rows", value=round(found.part.found))
    return cause | {"segment": segment, "explains": round(found.explains, 2), "message": message}
