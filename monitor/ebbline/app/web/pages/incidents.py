"""The pages of incidents: the lists, and the page of one alert."""

from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from fastapi import Query, Request
from fastapi.responses import Response

from ebbline.alerting.alerts.facts import Facts
from ebbline.alerting.incidents.groups import IncidentGroup, groups_of, judged_together, whole_alert
from ebbline.alerting.incidents.silences import batches, recent_silences
from ebbline.alerting.incidents.story import story_of
from ebbline.app.datasets.history import PERIODS, last_judged
from ebbline.app.datasets.search import terms_of
from ebbline.app.datasets.status import dataset_states
from ebbline.app.web.access import Current
from ebbline.app.web.addresses import non_empty
from ebbline.app.web.chart import Chart, draw
from ebbline.app.web.pages.frame import ROWS, PageNumber, QueryText, fetch_page, page_router, show
from ebbline.config.model import Dataset
from ebbline.store import lists
from ebbline.store import tables as t
from ebbline.store.incidents import find_incident
from ebbline.store.lineage import current_graph
from ebbline.store.record_table import NOT_NULL, Db, Page
from ebbline_router.incidents import IncidentRecord
from ebbline_router.lineage import Lineage
from ebbline_router.terms import Severity, Verdict

LATEST_VERDICTS, CHARTS = 40, 3
NEIGHBOURS = 6  # on each side of a dataset in the lineage
MARGIN = 10  # periods that are drawn on each side of an incident
Id = Annotated[int | None, Query(ge=0, le=2**62)]
router = page_router()


@router.get("/")
def open_incidents(request: Request, context: Current, page: PageNumber = 1) -> Response:
    def fetch(limit: int, offset: int) -> Page[IncidentGroup]:
        causes, children = lists.open_by_cause(db, limit, offset)
        return Page(groups_of(causes.rows, children), causes.total)

    config, now = context.config, context.clock()
    with context.store.read() as db:
        paged = fetch_page(fetch, page, ROWS)
        severities = t.incidents.count_by(db, "severity", resolved_at=None)
        unknown = list(dataset_states(db, config, now, config.datasets.keys()).values()).count("unknown")
        silences = batches(recent_silences(db, now))
    return show(request, "incidents.html", paged=paged, severities=severities, unknown=unknown, silences=silences)


@router.get("/incidents")
def past_incidents(
    request: Request,
    context: Current,
    page: PageNumber = 1,
    cause: Id = None,
    alert: QueryText = "",
    find: QueryText = "",
    owner: QueryText = "",
    dataset: QueryText = "",
    severity: Severity | Literal[""] = "",
    verdict: Verdict | Literal["none", ""] = "",
    status: Literal["resolved", "any", ""] = "",
) -> Response:
    """List the resolved incidents. Those of a cause or of an alert are listed whether they are open or not."""
    wanted = non_empty(cause_id=cause, owner=owner, dataset=dataset, severity=severity)
    if verdict:
        wanted["verdict"] = None if verdict == "none" else verdict
    resolved_only = status == "resolved" or not (status or cause or alert)
    if resolved_only:
        wanted["resolved_at"] = NOT_NULL
    with context.store.read() as db:
        if alert:
            wanted["id"] = [member.incident_id for member in t.members.find(db, alert_id=alert)]
        paged = fetch_page(lambda limit, offset: lists.search(db, limit, offset, terms_of(find), **wanted), page, ROWS)
    owners = {"": "Any"} | {name: name for name in context.config.owners}
    return show(request, "past_incidents.html", paged=paged, resolved_only=resolved_only, owners=owners)


@router.get("/verdicts")
def awaiting_verdicts(
    request: Request, context: Current, owner: QueryText = "", page: PageNumber = 1, seen: Id = None
) -> Response:
    """List what awaits a verdict. What was judged after the verdict `seen` stays, so that no button moves."""

    def fetch(limit: int, offset: int) -> Page[IncidentGroup]:
        causes, children = lists.verdict_queue(db, limit, offset, seen or 0, owner)
        return Page(groups_of(causes.rows, children), causes.total)

    with context.store.read() as db:
        seen = (t.verdicts.last_id(db) or 0) if seen is None else seen
        paged = fetch_page(fetch, page, ROWS)
        owners = dict.fromkeys(context.config.owners, 0) | lists.queue_lengths(db)
        recent = judged_together(lists.judged_last(db, LATEST_VERDICTS, **non_empty(owner=owner)))
    return show(request, "verdicts.html", paged=paged, owners=owners, owner=owner, recent=recent, kept={"seen": seen})


@router.get("/incidents/{number}")
def alert(request: Request, context: Current, number: int, only: bool = False) -> Response:
    """Show the whole alert that an incident is a part of, or with `only`, that part alone."""
    with context.store.read() as db:
        incident = find_incident(db, number)
        graph = current_graph(db, context.config)
        whole, others = whole_alert(db, incident)
        group = IncidentGroup([incident]) if only else whole
        story = story_of(Facts(db, context.config, graph, context.clock()), group)
        cause = t.incidents.last(db, id=group.lead.cause_id) if group.lead.cause_id else None
        dataset = context.config.datasets.get(incident.dataset)
        charts, hops = {}, []
        if dataset:
            for check, (first, *_) in list(group.by_check.items())[:CHARTS]:
                if first.dataset in context.config.datasets:
                    charts[check] = _chart(db, context.config.datasets[first.dataset], first)
            hops = _hops(db, graph.lineage, incident.dataset, group.lead.latest)
    groups = {"group": group, "whole": whole, "others": others, "cause": cause and IncidentGroup([cause])}
    return show(request, "alert.html", **groups, story=story, charts=charts, hops=hops, watched=bool(dataset))


def _chart(db: Db, dataset: Dataset, incident: IncidentRecord) -> Chart | None:
    """Draw the metric that the incident was about, whatever the check has measured since."""
    version = t.rule_versions.last(db, id=incident.rule_version_id)
    if not version or version.definition.get("dataset", {}).get("period", dataset.period) != dataset.period:
        return None
    until = incident.latest + MARGIN * dataset.period.nominal
    last = max(last_judged(db, incident.dataset, dataset, incident.check, until), dataset.period_at(incident.latest))
    first = min(last - PERIODS + 1, dataset.period_at(incident.since) - MARGIN)
    return draw(db, dataset, version, [incident.quoted_slice], first, last)[incident.quoted_slice]


class _Hop(NamedTuple):
    dataset: str
    side: str
    rows: int | None
    open_incidents: int


def _hops(db: Db, lineage: Lineage, name: str, period_start: datetime) -> list[_Hop]:
    """Return a dataset and its neighbours from upstream to downstream, with their rows in one period."""
    above, below = lineage.ancestors(name)[:NEIGHBOURS], lineage.descendants(name)[:NEIGHBOURS]
    sides = dict.fromkeys(reversed(above), "upstream") | {name: "here"} | dict.fromkeys(below, "downstream")
    rows = {row.dataset: row.rows for row in t.snapshots.find(db, dataset=sides.keys(), period_start=period_start)}
    counts = t.incidents.count_by(db, "dataset", dataset=sides.keys(), resolved_at=None)
    return [_Hop(hop, side, rows.get(hop), counts.get(hop, 0)) for hop, side in sides.items()]
