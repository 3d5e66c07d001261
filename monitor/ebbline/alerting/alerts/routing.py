"""Fills the outbox: loads what the router needs to know, and stores what it decides."""

import uuid
from collections.abc import Iterable
from dataclasses import asdict, replace
from datetime import datetime

from ebbline.alerting.alerts.content import compose, urgency
from ebbline.alerting.alerts.facts import Facts
from ebbline.alerting.alerts.tracing import accepted_for, known_ties, recent_changes
from ebbline.config.lineage.graph import Graph
from ebbline.config.model import Config
from ebbline.config.tracing.guesses import STAGES, guess_parents, stage_of
from ebbline.evaluation.verdicts import apply_verdict
from ebbline.store import alerts, jobs
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.incidents import UNRESOLVED, save_all, with_past
from ebbline.store.lineage import current_graph, sql_lineage
from ebbline.store.lists import folded_under
from ebbline.store.locks import ALERTS, try_lock_datasets
from ebbline.store.record_table import Between, Db
from ebbline.store.records import Delivery
from ebbline_router.incidents import NEW, IncidentRecord
from ebbline_router.message import NOTIFYING_EVENTS, Event, Message
from ebbline_router.routing import UNDECIDED, plan_routing
from ebbline_router.routing_input import Alert, ChannelTraits, MayWaitFor, RoutingInput, RoutingPlan


def new_alert_id() -> str:
    return f"alert_{uuid.uuid4().hex}"


def new_delivery(channel: str, message: Message, wall: datetime, period_closed_at: datetime | None = None) -> Delivery:
    """Freeze a message for the outbox, so that every attempt sends the same."""
    return Delivery(
        id=NEW,
        uid=f"msg_{uuid.uuid4().hex}",
        alert_id=message.alert,
        channel=channel,
        event=Event(message.event),
        message=asdict(message),
        created_at=wall,
        due_at=wall,
        period_closed_at=period_closed_at,
    )


def announce(db: Db, channels: Iterable[str], message: Message, wall: datetime) -> None:
    """Send a message that stands alone, with no incident to follow."""
    for channel in channels:
        alert = Alert(new_alert_id(), message.kind, message.kind, channel, "", message.severity, wall, wall)
        t.alerts.put(db, [alert._replace(resolved_at=wall, to_route=False)])
        t.deliveries.add(db, new_delivery(channel, replace(message, alert=alert.id), wall))


def route(context: Context, now: datetime | None = None, may_wait_for: MayWaitFor = MayWaitFor.UPSTREAM) -> int:
    """Run one routing pass in one transaction. Return the number of incidents that still wait."""
    with context.store.write(ALERTS) as db:
        if not alerts.has_routing_to_do(db):
            return 0
        config, graph = context.config, current_graph(db, context.config)
        given = _load_input(db, config, graph, now or context.clock(), context.clock(), may_wait_for)
        plan = plan_routing(given, new_alert_id)
        _carry_out(db, config, graph, given, plan)
        return plan.waiting


def _load_input(
    db: Db, config: Config, graph: Graph, now: datetime, wall: datetime, may_wait_for: MayWaitFor
) -> RoutingInput:
    lineage = graph.lineage
    # The jobs are read first: an evaluation that commits meanwhile is then seen as pending, or by its incidents.
    pending = jobs.unfinished(db)
    being_judged = {job.dataset for job in pending}
    judged = {state.dataset: state.period_start for state in t.dataset_states.find(db)}
    locked = try_lock_datasets(db, t.incidents.count_by(db, "dataset", to_route=True))

    unsent = alerts.unsent(db)
    channels = {name: ChannelTraits(channel.fallback, channel.rings_once) for name, channel in config.channels.items()}
    stuck = {message.alert_id for message in unsent if channels.get(message.channel, ChannelTraits()).fallback}
    incidents, their_alerts, members = alerts.to_route(db, stuck)

    names = {incident.dataset for incident in incidents.values()}
    above = {parent: config.datasets[parent] for name in names for parent in lineage.ancestors(name)}
    behind = {name for name, dataset in above.items() if dataset.is_behind(judged.get(name), now)}
    untraced = [
        i for i in incidents.values() if i.to_route and (not i.notice.is_final or not i.origin or _has_silent_origin(i))
    ]
    in_lineage = [i for i in incidents.values() if untraced or i.dataset in above or lineage.parents.get(i.dataset)]
    damage = alerts.outstanding_damage(db, in_lineage) if in_lineage else {}
    is_new = any(incident.notice in UNDECIDED or _has_silent_origin(incident) for incident in untraced)
    guessed_parents = guess_parents(config, lineage, names) if is_new else {}
    unjudged = {name for name in behind | being_judged if name in above and above[name].measured_checks}
    # A guess may name many tables, and one of those would nearly always be on the service's beat.
    unjudged |= {job.dataset for job in pending if not job.is_recheck} & set().union(*guessed_parents.values())
    changes = recent_changes(db, config, untraced)
    unended = t.silences.find(db, ends_at=Between(min(now, wall)))
    owners = {n: config.owner_of(i.dataset, i.check) for n, i in incidents.items() if i.dataset in config.datasets}
    dataset_owners = {name: config.owner_of(name) for name in config.datasets} if untraced else {}
    return RoutingInput(
        now=now,
        wall=wall,
        may_wait_for=may_wait_for,
        incidents=incidents,
        damage=damage,
        alerts=their_alerts,
        members=members,
        unsent=unsent,
        # Under --as-of, a silence counts whether it was set for that time or for the real one.
        silences=[silence for silence in unended if silence.is_active(now) or silence.is_active(wall)],
        maintenance={name: why for name in names if (why := config.maintenance_of(name, now))},
        owners=owners,
        routes=config.routes_of([*owners.values(), *dataset_owners.values(), *(i.owner for i in incidents.values())]),
        channels=channels,
        columns=sql_lineage(db, config, graph).columns,
        changes=changes,
        accepted_for=accepted_for(db, changes),
        ties=known_ties(db, config, damage) if is_new else (),
        guessed_parents=guessed_parents,
        early_stages={name for name in config.datasets if stage_of(name) < len(STAGES)} if is_new else (),
        dataset_owners=dataset_owners,
        sources={name: dataset.source for name, dataset in config.datasets.items()},
        being_judged=being_judged,
        unjudged=unjudged,
        being_written=names - locked,
    )


def _has_silent_origin(incident: IncidentRecord) -> bool:
    return bool(incident.is_handed_over and not incident.origin_id)


def _carry_out(db: Db, config: Config, graph: Graph, given: RoutingInput, plan: RoutingPlan) -> None:
    """Store the incidents and alerts that have changed, and put the notifications into the outbox."""
    changes = [(given.incidents[n], after) for n, after in plan.incidents.items() if after != given.incidents[n]]
    incidents = plan.incidents | {incident.id: incident for incident in save_all(db, changes)}
    for incident in with_past(db, [incidents[number] for number in plan.accepted]):
        apply_verdict(
            db, incident, "new-normal", "Ebbline", "It follows from a change of SQL that was accepted.", given.wall
        )
    stored = {alert.id: alert for alert in given.alerts}
    t.alerts.put(db, [alert for alert in plan.alerts.values() if alert != stored.get(alert.id)])
    t.members.put(db, plan.joined)

    deliveries = []
    for alert, event, numbers, folded in plan.notifications:
        if (channel := config.channels.get(alert.channel)) and event in channel.events:
            # Routing has cleared `untold`, and a message that notifies has to quote those failures.
            untold = {number: given.incidents[number].untold for number in numbers if event in NOTIFYING_EVENTS}
            members = [incidents[number]._replace(untold=untold.get(number)) for number in numbers]
            children = folded_under(db, members, UNRESOLVED)
            facts = Facts(
                db, config, graph, given.columns, given.now, sorted(members, key=urgency, reverse=True), children
            )
            message = compose(facts, alert, event, [incidents[number] for number in folded])
            dataset = config.datasets.get(members[0].dataset) if event is Event.OPENED else None
            period_closed_at = members[0].until + dataset.due_after if dataset else None
            deliveries.append(new_delivery(alert.channel, message, given.wall, period_closed_at))
    t.deliveries.add_all(db, deliveries)
    jobs.request(db, {name: given.sources[name] for name in sorted(plan.to_judge)}, None, given.wall)
