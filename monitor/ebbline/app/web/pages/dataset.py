"""The pages of one dataset: itself, its lineage, and a decision of its gates."""

from datetime import datetime

from fastapi import Request
from fastapi.responses import Response

from ebbline.app.datasets.calendar import calendar_page
from ebbline.app.datasets.consumers import Consumers, not_passing
from ebbline.app.datasets.filling import usual_filling
from ebbline.app.datasets.health import Estate
from ebbline.app.datasets.history import PERIODS, as_judged
from ebbline.app.datasets.lineage import lineage_of
from ebbline.app.datasets.relations import stated_relations
from ebbline.app.datasets.trust import judge_trust
from ebbline.app.incidents.groups import by_cause
from ebbline.app.web.access import Current
from ebbline.app.web.chart import Chart, draw_result
from ebbline.app.web.pages.frame import CARDS, ROWS, PageNumber, QueryText, page_router, paginate, show
from ebbline.config.model import Dataset
from ebbline.evaluation.gates.explanation import find_decision
from ebbline.evaluation.gates.quarantine import describe
from ebbline.store import tables as t
from ebbline.store.lineage import current_graph
from ebbline.store.record_table import Between, Db

SHOWN_DECISIONS, SHOWN_CHANGES = 6, 10
router = page_router()


@router.get("/dataset")
def dataset(
    request: Request, context: Current, name: QueryText, period: QueryText = "", until: QueryText = ""
) -> Response:
    """Show a dataset, with the results of `period` and a calendar that ends at `until`."""
    config, now = context.config, context.clock()
    spec = config.dataset(name)
    with context.store.read() as db:
        newest = max(spec.newest_period(now), 0)
        if judged := t.period_results.last(db, "period_start", dataset=name):  # a gate may judge an open period
            newest = max(newest, min(spec.period_at(judged.period_start), spec.period_at(now)))
        last = min(max(spec.named_period(until), 0), newest) if until else newest
        chosen = min(max(spec.named_period(period), 0), newest) if period else None
        estate = Estate(db, config, [name], now)
        (card,) = estate.cards([name])
        holds = estate.current.consumers.holds(name)
        unrepaired = {label for entry in card.unrepaired for label in entry.periods}
        summaries = [] if chosen is None else t.period_results.find(db, dataset=name, period_start=spec.starts(chosen))
        of_period = {row.check: row for row in t.results.find(db, id=[summary.result_id for summary in summaries])}
        lineage, state = current_graph(db, config).lineage, t.dataset_states.last(db, dataset=name)
        values = {
            "trust": judge_trust(estate.current, name),
            "period": "" if chosen is None else spec.period.label(chosen),
            "results": card.checks if chosen is None else of_period,
            "calendar": calendar_page(db, name, spec, last, unrepaired, holds),
            "charts": _rows_chart(db, name, spec, chosen, last, now),
            "open": by_cause(t.incidents.find(db, dataset=name, resolved_at=None)),
            "holds": [(offer, not_passing(db, offer)) for offer in holds],
            "quarantined": estate.current.consumers.open_quarantines(name),
            "relations": stated_relations(config, name),
            "filling": usual_filling(db, name, spec) if state else None,  # Only runs learn it.
            "noun": spec.period.noun,
            "changes": t.changes.newest_first(db, SHOWN_CHANGES, dataset=name),
            "columns": (state and state.columns) or _accepted_columns(db, name),
            "parents": lineage.parents.get(name, []),
            "children": sorted(lineage.children.get(name, [])),
            "decisions": t.decisions.newest_first(db, SHOWN_DECISIONS, dataset=name).rows,
            "misses": t.misses.newest_first(db, CARDS, dataset=name).rows,
        }
    return show(request, "dataset.html", name=name, card=card, **values)


def _accepted_columns(db: Db, name: str) -> list[str]:
    """Return the columns of a dataset that only gates have read, if a check of its schema knows them."""
    return [column for rule in t.rules.find(db, dataset=name) for column in rule.accepted_schema or ()]


def _rows_chart(db: Db, name: str, dataset: Dataset, chosen: int | None, last: int, now: datetime) -> list[Chart]:
    """Draw the dataset's rows, if a check counts them as a whole."""
    whole = [
        key
        for key, check in dataset.checks.items()
        if check.metric.kind == "row_count" and not (check.by or check.where)
    ]
    up_to = Between(None, dataset.starts(last if chosen is None else chosen))
    summary = (
        t.period_results.last(db, "period_start", dataset=name, check=whole[:1], period_start=up_to) if whole else None
    )
    if not (summary and (result := t.results.last(db, id=summary.result_id))):
        return []
    if as_judged(dataset, t.rule_versions.one(db, id=result.rule_version_id)) is not dataset:
        return []
    end = last if chosen is None else min(max(last, chosen), chosen + PERIODS // 2)
    return draw_result(db, dataset, result, range(end - PERIODS + 1, end + 1), now)


@router.get("/lineage")
def lineage(request: Request, context: Current, dataset: QueryText, column: QueryText = "") -> Response:
    found = lineage_of(context, dataset, column, nearest=ROWS)
    name, above = found["dataset"], found["made_from"]
    with context.store.read() as db:
        names = [name, *(entry["dataset"] for entry in (*above[:ROWS], *found["reaches"]))]
        overviews = Estate(db, context.config, names, context.clock()).overviews
        below = current_graph(db, context.config).lineage.descendants(name)
    further = {"made_from": len(above[ROWS:]), "reaches": len(below[ROWS:])}
    return show(
        request, "lineage.html", found=found | {"made_from": above[:ROWS]}, overviews=overviews, further=further
    )


@router.get("/decisions/gate-{number}")
def decision(request: Request, context: Current, number: int, page: PageNumber = 1) -> Response:
    config = context.config
    with context.store.read() as db:
        row = find_decision(db, number)
        paged = paginate(not_passing(db, row), page, ROWS)
        later = t.decisions.last(db, dataset=row.dataset, consumer=row.consumer)
        consumers = (
            Consumers(db, config, [row.dataset], context.clock()).of(row.dataset)
            if row.dataset in config.datasets
            else []
        )
        values = {
            "later": later != row and later,
            "consumer": next((each for each in consumers if each.name == row.consumer), None),
            "set_aside": row.quarantine and describe(row.quarantine),
            "quarantines": t.quarantines.find(db, decision_id=row.id),
        }
    return show(request, "decision.html", decision=row, paged=paged, **values)
