"""Completes a subject's cause for each place in which its change sits: with the place, a sentence and a query."""

import json
from typing import cast

from ebbline.checks.metrics.base import Scope, Subject
from ebbline.checks.metrics.causes.breakdowns import BreakdownReader
from ebbline.checks.metrics.causes.locating import locate
from ebbline.checks.metrics.profiling.naming import ROWS_A_VALUE
from ebbline.checks.rules.shifts import place_as_predicate
from ebbline.common import words
from ebbline.common.personal import REDACTED
from ebbline.common.readings import Cause, ReadingKey
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.table import JsonScalar
from ebbline_baselines.segments.terms import HOURS, Segment, SegmentSearch

BY_CHANCE = 3  # standard deviations of a count
NEARLY_ALL = 0.97  # of a change, which is then told as all of it


def causes_of(reader: BreakdownReader, searching: bool) -> list[Cause]:
    """Return a cause for each place of the change, or else one that says what is known without a place."""
    subject = reader.subject
    searching = searching and subject.cause["column"] not in reader.peers.mixes  # It would only find its youth.
    search = locate(reader) if subject.total and searching else None
    cause = subject.cause.copy()
    if search and cause["expected"] is None:
        per = search.whole.weight if subject.kind not in ("rows", "sum") and search.whole.weight else 1
        cause["value"], cause["expected"] = (float(f"{n / per:.6g}") for n in search.whole[:2])
    if search and search.segments:
        placed = [_placed(cause, segment) for segment in search.segments]
        sentences = [_describe_place(*pair, subject, search) for pair in zip(placed, search.segments, strict=True)]
    elif subject.only_with_place:
        return []
    elif subject.clearest_in and not (search and search.is_even):
        cause["segment"] = dict([subject.clearest_in])
        placed, sentences = [cause], [f"It is clearest in rows {words.describe_segment(cause['segment'], None)}."]
    else:
        placed, sentences = [cause], [_describe_no_place(subject, search)]

    sentences[0] = f"{cause['message']} {sentences[0]}".strip()
    sentences[-1] = f"{sentences[-1]} {subject.hint}".strip()
    for each, sentence in zip(placed, sentences, strict=True):
        each["message"], each["query"] = sentence, _query(reader.scope, (reader.period, reader.slice), subject, each)
    return placed


def _placed(cause: Cause, segment: Segment) -> Cause:
    cause, hours = cause.copy(), cast(tuple[int, int] | None, segment.values.get(HOURS))
    columns = sorted(segment.values.keys() - {HOURS})
    cause["segment"] = {name: cast(JsonScalar, segment.values[name]) for name in columns} or None
    cause["hours"] = list(hours) if hours else None
    cause["explains"] = round(segment.explains, 2)
    return cause


def _describe_no_place(subject: Subject, search: SegmentSearch | None) -> str:
    if not search or subject.least_explained:
        return ""
    if not search.is_even:
        return "No one segment explains it." if abs(search.whole.change) >= ROWS_A_VALUE else ""
    if subject.kind == "rows" and search.whole.change**2 < BY_CHANCE**2 * search.whole.expected:
        return ""  # The table shows no change, as when its past has lost the same rows.
    is_of_new_rows = subject.kind == "share" and not search.whole.expected
    return "They are spread evenly." if is_of_new_rows else "The change is spread evenly."


def _describe_place(cause: Cause, segment: Segment, subject: Subject, search: SegmentSearch) -> str:
    part, whole = segment.part, search.whole
    where = words.describe_segment(cause["segment"], cause["hours"])
    is_all = segment.explains >= NEARLY_ALL
    portion = "All" if is_all else words.percent(segment.explains, 2)
    if subject.kind == "rows":
        rows = words.count(round(part.found), "row") if part.found else "No rows"
        usually = f"{words.about(round(part.expected))} {f'in {subject.against}' if subject.against else 'usually'}"
        change = "excess" if part.change > 0 else "shortfall"
        return f"{rows} {where}, against {usually}: {portion.lower()} of the {change}."
    if subject.kind == "share" and part.change > 0 and (is_all or not whole.expected):
        them = "them" if part.found >= 0.8 * whole.found or not whole.expected else "the extra ones"
        return f"{portion} of {them} {place_as_predicate(cause)}."
    return f"{portion} of the change is in rows {where}."


def _query(scope: Scope, key: ReadingKey, subject: Subject, cause: Cause) -> str:
    """Return the query with which a person can see a cause's rows."""
    table, (period, name) = scope.table, key
    window = scope.window_for_people(period)
    if cause["hours"]:
        window = table.time().between_for_people(period, cause["hours"])
    segment = {column: value for column, value in (cause["segment"] or {}).items() if value != REDACTED}
    counted = subject.query_condition or (subject.total if subject.is_condition else None)
    selected = table.condition(subject.where), table.in_slice(name), table.in_slice(json.dumps(segment))
    return scope.for_people(all_of(window, *selected, counted))
