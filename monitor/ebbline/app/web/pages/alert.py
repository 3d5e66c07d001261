"""The page of one alert."""

from typing import NamedTuple

from fastapi import Request
from fastapi.responses import Response

from ebbline.alerting.alerts.facts import Facts
from ebbline.alerting.alerts.origins import changes_of
from ebbline.app.datasets.history import PERIODS, as_judged, last_judged
from ebbline.app.incidents.groups import IncidentGroup, whole_alert
from ebbline.app.incidents.story import facts_of, story_of
from ebbline.app.incidents.way import way_of
from ebbline.app.web.access import Current
from ebbline.app.web.chart import Chart, draw_result
from ebbline.app.web.pages.frame import page_router, show
from ebbline.store import tables as t
from ebbline.store.incidents import find_incident, with_past
from ebbline.store.records import StoredResult
from ebbline_router.incidents import IncidentRecord

CHARTED_CHECKS, SHOWN_DIFFS = 3, 2
MARGIN = 10  # periods that are drawn on each side of an incident
router = page_router()


class Exhibit(NamedTuple):
    """What a page shows of one failing check."""

    result: StoredResult | None  # None for an outage
    charts: list[Chart]


@router.get("/incidents/{number}")
def alert(request: Request, context: Current, number: int, only: bool = False) -> Response:
    """Show the whole alert that an incident is a part of, or with `only`, that part alone."""
    with context.store.read() as db:
        incident = find_incident(db, number)
        whole, others = whole_alert(db, incident)
        group = IncidentGroup([incident]) if only else whole
        facts = facts_of(db, context, whole.only(incident) if only else whole)
        diffs = [change["id"] for change in changes_of(group.parts) if change["diff"]][:SHOWN_DIFFS]
        values = {
            "story": story_of(facts, group),
            "way": way_of(facts, group),
            "diffs": t.changes.find(db, id=diffs)[::-1] if diffs else [],
            "exhibits": {
                check: _exhibit(facts, first, is_charted=place < CHARTED_CHECKS)
                for place, (check, (first, *_)) in enumerate(group.by_check.items())
            },
        }
    return show(
        request, "alert.html", group=group, whole=whole, others=others, watched=context.config.datasets, **values
    )


def _exhibit(facts: Facts, incident: IncidentRecord, is_charted: bool) -> Exhibit:
    """Return the failure that an incident is about, drawn as it was judged, whatever the check has measured since."""
    db, number = facts.db, incident.quoted_result_id
    if incident.awaits_gate:  # It quotes the pass.
        failures = [
            each for occurrence in with_past(db, [incident])[0].occurrences for each in occurrence.result_ids[:1]
        ]
        number = failures[-1] if failures else number
    result = t.results.last(db, id=number) if number else None
    dataset = facts.config.datasets.get(incident.dataset)
    # A diff, or a rewrite's before and after, says more than a count over time.
    if not (is_charted and result and dataset) or incident.is_deploy or (result.details or {}).get("rewrites"):
        return Exhibit(result, [])
    dataset = as_judged(dataset, t.rule_versions.one(db, id=result.rule_version_id))
    until = incident.latest + MARGIN * dataset.period.nominal
    last = max(last_judged(db, incident.dataset, dataset, incident.check, until), dataset.period_at(incident.latest))
    first = min(last - PERIODS + 1, dataset.period_at(incident.since) - MARGIN)
    origin = [incident.origin["dataset"]] if incident.origin else []
    return Exhibit(result, draw_result(db, dataset, result, range(first, last + 1), facts.now, origin)[:1])
