"""An alert's page, which the address of any of its incidents opens."""

from fastapi import Request
from fastapi.responses import Response

from ebbline.alerting.alerts.facts import Facts
from ebbline.alerting.incidents.groups import IncidentGroup, whole_alert
from ebbline.alerting.incidents.story import story_of
from ebbline.app.datasets.history import PERIODS, last_judged, versions_of
from ebbline.app.datasets.lineage import hops
from ebbline.app.web.access import Current
from ebbline.app.web.chart import Chart
from ebbline.app.web.pages.drawing import draw
from ebbline.app.web.pages.frame import pages, show
from ebbline.config.model import Dataset
from ebbline.store import tables as t
from ebbline.store.incidents import find_incident
from ebbline.store.lineage import current_graph
from ebbline.store.table import Db
from ebbline_router.incidents import Incident

HOPS, AFTERMATH, CHARTS = 6, 10, 3
router = pages()


@router.get("/incidents/{number}")
def alert(request: Request, context: Current, number: int, only: bool = False) -> Response:
    config = context.config
    with context.store.read() as db:
        incident, graph = find_incident(db, number), current_graph(db, config)
        whole, others = whole_alert(db, incident)
        group = IncidentGroup([incident]) if only else whole
        story = story_of(Facts(db, config, graph, context.clock()), group)
        cause = t.incidents.last(db, id=group.lead.cause_id) if group.lead.cause_id else None
        charts, around = {}, []
        if dataset := config.datasets.get(incident.dataset):
            charts = {check: _chart(db, dataset, own[0]) for check, own in list(group.by_check.items())[:CHARTS]}
            around = hops(db, graph.lineage, incident.dataset, group.lead.latest, HOPS)
    values = {
        "group": group,
        "whole": whole,
        "others": others,
        "cause": cause and IncidentGroup([cause]),
        "story": story,
    }
    return show(request, "alert.html", **values, charts=charts, hops=around, watched=bool(dataset))


def _chart(db: Db, dataset: Dataset, incident: Incident) -> Chart | None:
    """Of the metric that the incident was about, whatever the check has measured since."""
    versions = versions_of(db, incident.dataset, incident.check)
    versions.sort(key=lambda version: version["id"] != incident.rule_version_id)
    if not versions or versions[0]["definition"].get("dataset", {}).get("period", dataset.period) != dataset.period:
        return None
    last = last_judged(
        db, incident.dataset, dataset, incident.check, incident.latest + AFTERMATH * dataset.period.nominal
    )
    last = max(last, dataset.period_at(incident.latest))
    first = min(last - PERIODS + 1, dataset.period_at(incident.since) - AFTERMATH)
    return draw(db, dataset, versions, [incident.quoted_slice], first, last)[incident.quoted_slice]
