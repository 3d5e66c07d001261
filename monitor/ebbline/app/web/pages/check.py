"""A check's page: its slices, their charts, and its past."""

import json
from contextlib import suppress
from datetime import timedelta

from fastapi import Request
from fastapi.responses import Response

from ebbline.app.datasets.breakdowns import SliceResults, column_histories, slices_in
from ebbline.app.datasets.history import PERIODS, last_judged, with_changes
from ebbline.app.datasets.search import matches, terms_of
from ebbline.app.web.access import Current
from ebbline.app.web.chart import draw
from ebbline.app.web.pages.frame import CARDS, PageNumber, QueryText, page_router, paginate, show
from ebbline.common import words
from ebbline.common.errors import EbblineError
from ebbline.config.model import Dataset
from ebbline.evaluation.results import result_of
from ebbline.store import tables as t
from ebbline.store.results import last_periods

SLICES, RECENT = 12, 10
LONGEST_RANGE = 30_000  # periods
RANGE_DAYS = {"1 day": 1, "1 week": 7, "1 month": 31, "3 months": 92, "1 year": 366, "3 years": 1096, "10 years": 3653}
router = page_router()


@router.get("/check")
def check(
    request: Request,
    context: Current,
    dataset: QueryText,
    name: QueryText,
    slice: QueryText = "",
    period: QueryText = "",
    since: QueryText = "",
    until: QueryText = "",
    find: QueryText = "",
    page: PageNumber = 1,
) -> Response:
    spec, now = context.config.dataset(dataset), context.clock()
    errors: list[str] = []

    def read_period(text: str, default: int) -> int:
        """Return the period that the reader typed. One that is wrong is reported, and passed over."""
        try:
            return max(min(spec.named_period(text.strip()), spec.period_at(now)), 0) if text.strip() else default
        except EbblineError as error:
            errors.append(str(error))
            return default

    with context.store.read() as db:
        versions = t.rule_versions.find(db, dataset=dataset, check=name)
        if not versions:
            context.config.check(dataset, name)  # only here, as a check that has left the config keeps its page
            return show(request, "check.html", dataset=dataset, name=name, versions=[])

        newest = last_judged(db, dataset, spec, name, now)
        chosen = read_period(period, newest)
        last = read_period(until, min(newest, chosen + PERIODS // 2))
        first, last = sorted((read_period(since, last - PERIODS + 1), last))
        first = max(first, last - LONGEST_RANGE)

        summary = t.period_results.last(db, dataset=dataset, check=name, period_start=spec.starts(chosen))
        slices = slices_in(db, summary) if summary else SliceResults()
        listed = slices.rows if slices.is_sliced else []
        if terms := terms_of(find):
            listed = [row for row in listed if matches(terms, words.slice_name(row.slice))]
        paged = paginate(listed, page, SLICES)
        key = slice if _is_slice(slice) else slices.rows[0].slice if summary else ""
        drawn = {key, *(row.slice for row in paged.rows)}
        result_ids = [row.id for row in slices.rows if row.slice in drawn]
        results = {result.slice: result for result in t.results.find(db, id=result_ids)}

        rule = t.rules.last(db, dataset=dataset, check=name)
        values = {
            "versions": with_changes(versions),
            "period": spec.period.label(chosen),
            "newest": spec.period.label(newest),
            "span": (spec.period.label(first), spec.period.label(last)),
            "ranges": _ranges(spec, newest),
            "results": results,
            "causes": result_of(results[key]).causes if key in results else [],
            "charts": draw(db, spec, versions[-1], list(drawn), first, last),
            "recent": last_periods(db, dataset, name, RECENT),
            "past": t.incidents.newest_first(db, CARDS, dataset=dataset, check=name).rows,
            "advice": rule.advice if rule else None,
            "columns": column_histories(db, dataset, spec, name),
        }
    return show(
        request, "check.html", dataset=dataset, name=name, errors=errors, slices=slices, paged=paged, key=key, **values
    )


def _is_slice(key: str) -> bool:
    """Tell whether a key is a whole slice, since an address may have been cut short."""
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(key), dict)
    return False


def _ranges(dataset: Dataset, newest: int) -> dict[str, str]:
    """Return the label of the first period of each ready-made range that suits the dataset."""
    counts = {title: round(timedelta(days=days) / dataset.period.nominal) for title, days in RANGE_DAYS.items()}
    suitable = [title for title, count in counts.items() if 12 <= count <= LONGEST_RANGE][:4]
    return {title: dataset.period.label(max(newest - counts[title] + 1, 0)) for title in suitable}
