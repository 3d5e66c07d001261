"""Chooses the columns to group by, and runs the search for segments on their totals."""

import math
from collections.abc import Sequence

from ebbline.checks.metrics.causes.breakdowns import BreakdownReader
from ebbline.checks.metrics.causes.cells import MOST_CELLS, Dimensions
from ebbline.checks.metrics.queries import few_valued_columns
from ebbline.common.personal import REDACTED
from ebbline_baselines.periods import HOURS_A_DAY
from ebbline_baselines.segments.terms import HOURS, Breakdown, SegmentSearch

MOST_DIMENSIONS = 16
MOST_CROSSED = 5  # of those, where they are too many to group by all together


def locate(reader: BreakdownReader) -> SegmentSearch | None:
    """Return the search that counts. Personal columns are tried only if the others give no place, and are masked."""
    columns = few_valued_columns(reader.scope, reader.period)
    names = reader.usable([*reader.subject.segments, *columns])[:MOST_DIMENSIONS] + reader.usable([HOURS])
    sizes = {name: HOURS_A_DAY if name == HOURS else columns.get(name, MOST_CELLS) + 1 for name in names}
    search = _search(reader, sizes)
    if search and search.segments:
        return search
    personal = reader.usable(list(few_valued_columns(reader.scope, reader.period, personal=True)))
    hidden = _best(_searches(reader, [(name,) for name in personal]))
    if not (hidden and hidden.segments):
        return search
    masked = [segment._replace(values=dict.fromkeys(segment.values, REDACTED)) for segment in hidden.segments]
    return hidden._replace(segments=masked)


def _search(reader: BreakdownReader, sizes: dict[str, int]) -> SegmentSearch | None:
    """Search one grouping by all dimensions, if that is small. Otherwise each alone shows which are worth crossing."""
    crossable = [name for name in sizes if reader.subject.adds_up and name not in reader.peers.mixes]
    alone = [(name,) for name in sizes if name not in crossable]
    if crossable and math.prod(sizes[name] for name in crossable) <= MOST_CELLS:
        searches = _searches(reader, [tuple(crossable), *alone])
        if any(set(breakdown.dimensions) <= set(crossable) for breakdown, _ in searches):
            return _best(searches)  # Otherwise a column has many more values than its sample had.

    searches = _searches(reader, [(name,) for name in sizes])
    crossed = list[str]()
    cells = 1
    for breakdown, _ in sorted(searches, key=lambda entry: -entry[1].score):
        (name,), values = breakdown.dimensions, len(set(breakdown.now).union(*breakdown.before))
        if name in crossable and cells * values <= MOST_CELLS and len(crossed) < MOST_CROSSED:
            crossed.append(name)
            cells *= values
    if len(crossed) < 2 or all(search.is_even for _, search in searches):
        return _best(searches)
    together = _searches(reader, [tuple(name for name in sizes if name in crossed)])
    return _best([*together, *(entry for entry in searches if not together or entry[0].dimensions[0] not in crossed)])


def _searches(reader: BreakdownReader, groupings: Sequence[Dimensions]) -> list[tuple[Breakdown, SegmentSearch]]:
    from ebbline_baselines.segments.search import find_segments  # It imports numpy.

    searches = []
    for breakdown in reader.read(groupings) if groupings else ():
        search = find_segments(reader.subject.kind, breakdown)
        if sum(segment.explains for segment in search.segments) < reader.subject.least_explained:
            search = search._replace(segments=[])
        searches.append((breakdown, search))
    return searches


def _best(searches: Sequence[tuple[Breakdown, SegmentSearch]]) -> SegmentSearch | None:
    """Return the clearest search that names a place. With none, the change is even only if it is so in all."""
    found = [search for _, search in searches]
    if placed := [search for search in found if search.segments]:
        return max(placed, key=lambda search: search.score)
    return found[0]._replace(is_even=all(search.is_even for search in found)) if found else None
