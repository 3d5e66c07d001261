"""A check's page: its slices, their charts, and its past."""

import json
from contextlib import suppress
from datetime import timedelta

from fastapi import Request
from fastapi.responses import Response

from ebbline.app.datasets.columns import column_histories
from ebbline.app.datasets.history import PERIODS, as_judged, last_judged, with_changes
from ebbline.app.datasets.judged import check_now, choose_result, latest_periods
from ebbline.app.datasets.search import matches, terms_of
from ebbline.app.datasets.slices import SliceResults
from ebbline.app.incidents.groups import by_cause
from ebbline.app.web.access import Current
from ebbline.app.web.chart import draw_result, draw_slices
from ebbline.app.web.pages.frame import CARDS, Id, PageNumber, QueryText, page_router, paginate, show
from ebbline.common import words
from ebbline.common.errors import EbblineError
from ebbline.config.model import Dataset
from ebbline.evaluation.results import result_of
from ebbline.store import tables as t
from ebbline.store.results import first_failures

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
    result: Id = None,
    since: QueryText = "",
    until: QueryText = "",
    find: QueryText = "",
    page: PageNumber = 1,
) -> Response:
    """Show one period of a check: that of `result` as it was judged then, or the last judgement of `period`."""
    config, now = context.config, context.clock()
    spec = config.dataset(dataset)
    errors: list[str] = []

    def read_period(text: str) -> int | None:
        """Return the period that the reader typed. One that is wrong is reported, and passed over."""
        try:
            return max(min(spec.named_period(text.strip()), spec.period_at(now)), 0) if text.strip() else None
        except EbblineError as error:
            errors.append(str(error))
            return None

    with context.store.read() as db:
        versions = t.rule_versions.find(db, dataset=dataset, check=name)
        if not versions:
            config.check(dataset, name)  # only here, as a check that has left the config keeps its page
            return show(request, "check.html", dataset=dataset, name=name, versions=[])

        asked = read_period(period)
        chosen = choose_result(db, dataset, name, result, None if asked is None else spec.starts(asked))
        version = (
            next(each for each in versions if each.id == chosen.result.rule_version_id) if chosen else versions[-1]
        )
        spec = as_judged(spec, version) if chosen else spec
        newest = last_judged(db, dataset, spec, name, now)
        number = spec.period_at(chosen.result.period_start) if chosen else asked or newest
        last = read_period(until) or min(max(newest, number), number + PERIODS // 2)
        first, last = sorted((read_period(since) or last - PERIODS + 1, last))
        periods = range(max(first, last - LONGEST_RANGE), last + 1)

        slices = chosen.slices if chosen else SliceResults()
        listed = slices.rows if slices.is_sliced else []
        if terms := terms_of(find):
            listed = [row for row in listed if matches(terms, words.slice_name(row.slice))]
        paged = paginate(listed, page, SLICES)
        key = slices.rows[0].slice if chosen else ""
        key = slice if _is_slice(slice) else chosen.result.slice if chosen and result else key
        drawn = {key, *(row.slice for row in paged.rows)}
        result_ids = [row.id for row in slices.rows if row.slice in drawn]
        results = {row.slice: row for row in t.results.find(db, id=result_ids)}
        small = draw_slices(db, spec, version, list(drawn) if slices.is_sliced or not results else [], periods, number)
        shown = results.get(key)

        recent = latest_periods(db, spec, versions, RECENT)
        rule = t.rules.last(db, dataset=dataset, check=name)
        values = {
            "versions": with_changes(versions),
            "chosen": chosen,
            "shown": shown,
            "is_newest": not (result or period),
            "check_now": check_now(db, config, dataset, name, now),
            "period": spec.period.label(number),
            "newest": spec.period.label(newest),
            "span": (spec.period.label(periods[0]), spec.period.label(last)),
            "ranges": _ranges(spec, newest),
            "results": results,
            "causes": result_of(shown).causes if shown else [],
            "charts": draw_result(db, spec, shown, periods, now) if shown else list(filter(None, [small.get(key)])),
            "small": small,
            "recent": recent,
            "failures": first_failures(db, dataset, name, [summary.period_start for summary, _ in recent]),
            "past": by_cause(t.incidents.newest_first(db, CARDS, dataset=dataset, check=name).rows),
            "advice": rule.advice if rule else None,
            "columns": column_histories(db, config, version, shown) if shown and chosen and not chosen.later else [],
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
