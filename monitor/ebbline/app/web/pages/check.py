"""A check's page: its slices, their charts, and its past."""

from datetime import datetime, timedelta

from fastapi import Request
from fastapi.responses import Response

from ebbline.app.datasets.columns import column_histories
from ebbline.app.datasets.history import PERIODS, last_judged, versions_of
from ebbline.app.datasets.search import terms_of
from ebbline.app.datasets.slices import is_slice, slices_in
from ebbline.app.web.access import Current
from ebbline.app.web.pages.drawing import draw
from ebbline.app.web.pages.frame import CARDS, PageNumber, QueryText, leaf_of, pages, show
from ebbline.common.errors import EbblineError
from ebbline.config.model import Dataset
from ebbline.evaluation.results import result_of
from ebbline.store import tables as t
from ebbline.store.periods import last_periods

SLICES, RECENT = 12, 10
LONGEST_RANGE = 30_000  # periods
router = pages()


class _Periods:
    """Reads the periods that a reader typed. One that is wrong is said, and passed over."""

    def __init__(self, dataset: Dataset, now: datetime) -> None:
        self.dataset, self.errors = dataset, list[str]()
        self.newest = dataset.period_at(now)

    def read(self, text: str, default: int) -> int:
        try:
            return max(min(self.dataset.named_period(text.strip()), self.newest), 0) if text.strip() else default
        except EbblineError as error:
            self.errors.append(str(error))
            return default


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
    with context.store.read() as db:
        if not (versions := versions_of(db, dataset, name)):  # a check that has left the config keeps its page
            context.config.check(dataset, name)
            return show(request, "check.html", dataset=dataset, name=name, versions=[])
        periods, newest = _Periods(spec, now), last_judged(db, dataset, spec, name, now)
        chosen = periods.read(period, newest)
        last = periods.read(until, min(newest, chosen + PERIODS // 2))
        first, last = sorted((periods.read(since, last - PERIODS + 1), last))
        first = max(first, last - LONGEST_RANGE)
        summary = t.period_results.last(db, dataset=dataset, check=name, period_start=spec.starts(chosen))
        slices = summary and slices_in(db, summary)
        leaf = leaf_of(slices.named(terms_of(find)) if slices and slices.worst.slice else [], page, SLICES)
        key = slice if slice and is_slice(slice) else slices.results[0].slice if slices else ""
        shown = next((each.id for each in slices.results if each.slice == key), None) if slices else None
        results = {each.slice: each for each in t.results.find(db, id=[shown or 0, *(each.id for each in leaf.rows)])}
        charts = draw(db, spec, versions, list({key, *(each.slice for each in leaf.rows)}), first, last)
        past = t.incidents.newest_first(db, CARDS, dataset=dataset, check=name).rows
        advice = rule.advice if (rule := t.rules.last(db, dataset=dataset, check=name)) else None
        columns = column_histories(db, dataset, spec, name)
        recent = last_periods(db, dataset, name, RECENT)
    label = spec.period.label
    return show(
        request,
        "check.html",
        dataset=dataset,
        name=name,
        versions=versions,
        period=label(chosen),
        newest=label(newest),
        span=(label(first), label(last)),
        ranges={title: label(max(newest - count + 1, 0)) for title, count in _ranges(spec).items()},
        errors=periods.errors,
        slices=slices,
        leaf=leaf,
        key=key,
        results=results,
        causes=result_of(results[key]).causes if key in results else [],
        charts=charts,
        recent=recent,
        past=past,
        advice=advice,
        columns=columns,
    )


def _ranges(dataset: Dataset) -> dict[str, int]:
    """Ready-made ranges, in periods."""
    days = {"1 day": 1, "1 week": 7, "1 month": 31, "3 months": 92, "1 year": 366, "3 years": 1096, "10 years": 3653}
    counts = {title: round(timedelta(days=length) / dataset.period.nominal) for title, length in days.items()}
    return dict([(title, count) for title, count in counts.items() if 12 <= count <= LONGEST_RANGE][:4])
