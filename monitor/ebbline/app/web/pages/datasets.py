"""The estate, one dataset, and one decision of its gates."""

from collections import Counter
from typing import Literal

from fastapi import Request
from fastapi.responses import Response

from ebbline.alerting.incidents.groups import by_cause
from ebbline.app.datasets import readers
from ebbline.app.datasets.calendar import strip
from ebbline.app.datasets.cards import dataset_cards
from ebbline.app.datasets.estate import DatasetHealth, by_owner_and_schema, estate
from ebbline.app.datasets.search import checks_named, is_named, terms_of
from ebbline.app.web.access import Current
from ebbline.app.web.pages.frame import CARDS, ROWS, PageNumber, QueryText, leaf_of, pages, show
from ebbline.evaluation.gates.explanation import find_decision
from ebbline.evaluation.gates.quarantine import describe
from ebbline.store import tables as t

DECISIONS = 6
router = pages()


@router.get("/datasets")
def datasets(
    request: Request,
    context: Current,
    find: QueryText = "",
    owner: QueryText = "",
    schema: QueryText = "",
    state: DatasetHealth | Literal[""] = "",
    page: PageNumber = 1,
) -> Response:
    config, terms = context.config, terms_of(find)
    with context.store.read() as db:
        every = estate(db, config, now := context.clock())
        chosen = [
            entry
            for entry in every
            if owner in ("", entry.owner)
            and schema in ("", entry.schema)
            and state in ("", entry.standing)
            and (is_named(config, entry.name, terms) or checks_named(config, entry.name, terms))
        ]
        leaf = leaf_of(chosen, page, CARDS)
        cards = dataset_cards(db, config, [entry.name for entry in leaf.rows], now)
    counts = Counter(entry.standing for entry in every)
    return show(request, "datasets.html", leaf=leaf, cards=cards, counts=counts, owners=by_owner_and_schema(chosen))


@router.get("/dataset")
def dataset(
    request: Request, context: Current, name: QueryText, period: QueryText = "", until: QueryText = ""
) -> Response:
    """`period` is the one whose results are listed, and `until` the last on the calendar."""
    config, spec, now = context.config, context.config.dataset(name), context.clock()
    with context.store.read() as db:
        (card,), (entry,) = dataset_cards(db, config, [name], now), estate(db, config, now, [name])
        offered = t.period_results.last(db, "period_start", dataset=name)  # a gate may judge a period that is open
        newest = max(
            spec.newest_period(now), min(spec.period_at(offered.period_start), spec.period_at(now)) if offered else 0
        )
        last = min(max(spec.named_period(until), 0), newest) if until else newest
        calendar = strip(db, name, spec, last, {label for each in card["unrepaired_checks"] for label in each.periods})
        results = card["checks"]
        if period:
            chosen = min(max(spec.named_period(period), 0), newest)
            period = spec.period.label(chosen)
            summaries = t.period_results.find(db, dataset=name, period_start=spec.starts(chosen))
            results = {each.check: each for each in t.results.find(db, id=[each.result_id for each in summaries])}
        values = {
            "open": by_cause(t.incidents.find(db, dataset=name, resolved_at=None)),
            "holds": readers.holds(db, name, spec),
            "quarantined": readers.quarantined(db, name),
            "decisions": t.decisions.newest_first(db, DECISIONS, dataset=name).rows,
            "misses": t.misses.newest_first(db, CARDS, dataset=name).rows,
        }
    return show(
        request, "dataset.html", card=card, entry=entry, calendar=calendar, results=results, period=period, **values
    )


@router.get("/decisions/gate-{number}")
def decision(request: Request, context: Current, number: int, page: PageNumber = 1) -> Response:
    with context.store.read() as db:
        row = find_decision(db, number)
        leaf = leaf_of(readers.not_passing(db, row), page, ROWS)
        later = t.decisions.last(db, dataset=row.dataset, consumer=row.consumer)
    set_aside = row.quarantine and describe(row.quarantine)
    return show(request, "decision.html", decision=row, leaf=leaf, later=later != row and later, set_aside=set_aside)
