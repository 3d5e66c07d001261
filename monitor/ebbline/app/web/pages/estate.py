"""The pages across all datasets: the estate, and the search."""

from collections import Counter
from typing import Literal

from fastapi import Request
from fastapi.responses import Response

from ebbline.app.datasets.health import WORST_HEALTH_FIRST, DatasetHealth, Estate
from ebbline.app.datasets.search import checks_named, is_named, search, terms_of
from ebbline.app.datasets.trust import WORST_TRUST_FIRST, TrustLevel, trust_levels
from ebbline.app.incidents.groups import by_cause
from ebbline.app.incidents.search import find_alerts
from ebbline.app.web.access import Current
from ebbline.app.web.pages.frame import CARDS, PageNumber, QueryText, page_router, paginate, show
from ebbline.common.projections import grouped
from ebbline.store import tables as t
from ebbline.store.record_table import Page
from ebbline_router.owners import each_owner

SHOWN_INCIDENTS, SHOWN_RECENT = 10, 5
router = page_router()


@router.get("/datasets")
def datasets(
    request: Request,
    context: Current,
    find: QueryText = "",
    owner: QueryText = "",
    schema: QueryText = "",
    state: DatasetHealth | Literal[""] = "",
    trust: TrustLevel | Literal[""] = "",
    page: PageNumber = 1,
) -> Response:
    config, terms = context.config, terms_of(find)
    with context.store.read() as db:
        estate = Estate(db, config, list(config.datasets), context.clock())
        entries = [
            entry
            for entry in estate.overviews.values()
            if owner in ("", entry.owner, *each_owner(entry.owner))
            and schema in ("", entry.schema)
            and (is_named(config, entry.name, terms) or checks_named(config, entry.name, terms))
        ]
        levels = trust_levels(estate.current, [entry.name for entry in entries])
        chosen = [entry for entry in entries if state in ("", *entry.states) and trust in ("", levels[entry.name])]
        paged, names = paginate(chosen, page, CARDS), [entry.name for entry in chosen]
        incidents = t.incidents.newest_first(
            db, SHOWN_RECENT * CARDS, dataset=names, cause_id=None, severity=("critical", "warn")
        )
        states, trusted = Counter(each for entry in entries for each in entry.states), Counter(levels.values())
        by_owner = grouped(chosen, lambda entry: entry.owner)
        values = {
            "cards": estate.cards([entry.name for entry in paged.rows]),
            "total": len(config.datasets),
            "states": {each: states[each] for each in WORST_HEALTH_FIRST if states[each] or each == state},
            "trusted": {each: trusted[each] for each in WORST_TRUST_FIRST if trusted[each] or each == trust},
            "owners": {name: grouped(owned, lambda entry: entry.schema) for name, owned in by_owner.items()},
            "changes": t.changes.newest_first(db, SHOWN_RECENT, dataset=names).rows,
            "alerts": by_cause(incidents.rows)[:SHOWN_RECENT],
        }
    return show(request, "datasets.html", paged=paged, **values)


@router.get("/search")
def search_everything(request: Request, context: Current, q: QueryText = "") -> Response:
    config, terms = context.config, terms_of(q)
    found = search(config, terms)
    with context.store.read() as db:
        entries = list(Estate(db, config, found.datasets, context.clock()).overviews.values()) if found.datasets else []
        alerts = find_alerts(db, SHOWN_INCIDENTS, 0, q) if terms else Page([], 0)
    return show(request, "search.html", found=found, datasets=entries, alerts=alerts, most=CARDS, config=config)
