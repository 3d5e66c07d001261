"""Shows `router` the scene, and stores what it decides."""

from datetime import datetime

from ebbline.alerting.alerts.content import compose
from ebbline.alerting.alerts.facts import Facts
from ebbline.alerting.alerts.outbox import new_alert_id, parcelled
from ebbline.store import alerts, jobs
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.incidents import save_all
from ebbline.store.lineage import current_graph
from ebbline.store.locks import ALERTS, take_the_free
from ebbline.store.table import Between, Db
from ebbline_router.lineage import Lineage
from ebbline_router.message import LOUD, Event
from ebbline_router.notices import MayWaitFor
from ebbline_router.routing import plan_routing
from ebbline_router.routing_input import Destination, RoutingInput, RoutingPlan
from ebbline_router.silences import Silence


def route(context: Context, now: datetime | None = None, may_wait_for: MayWaitFor = MayWaitFor.UPSTREAM) -> int:
    """Return the number of notices that still wait."""
    with context.store.write(ALERTS) as db:
        if not alerts.has_routing_to_do(db):
            return 0
        graph = current_graph(db, context.config)
        scene = _scene(db, context, graph.lineage, now or context.clock(), may_wait_for)
        plan = plan_routing(scene, new_alert_id)
        _carry_out(db, Facts(db, context.config, graph, scene.now), scene, plan)
        return plan.waiting


def silences_in_force(db: Db, *moments: datetime) -> list[Silence]:
    unended = t.silences.find(db, ends_at=Between(min(moments)))
    return [silence for silence in unended if any(silence.starts_at <= at < silence.ends_at for at in moments)]


def _scene(db: Db, context: Context, lineage: Lineage, now: datetime, may_wait_for: MayWaitFor) -> RoutingInput:
    config, wall = context.config, context.clock()
    # The jobs are read first: an evaluation that commits meanwhile is then seen as owed, or by its incidents.
    being_judged = {job.dataset for job in jobs.unfinished(db)}
    judged = {state.dataset: state.period_start for state in t.dataset_states.find(db)}
    locked, unsent = take_the_free(db, t.incidents.count_by(db, "dataset", to_route=True)), alerts.unsent(db)
    channels = {name: Destination(channel.fallback, channel.rings_once) for name, channel in config.channels.items()}
    stuck = {message.alert_id for message in unsent if channels.get(message.channel, Destination()).fallback}
    incidents, own_alerts, members = alerts.to_route(db, stuck)
    names = {incident.dataset for incident in incidents.values()}
    above = {each: config.datasets[each] for name in names for each in lineage.ancestors(name)}
    related = [each for each in incidents.values() if each.dataset in above or lineage.parents.get(each.dataset)]
    behind = (name for name, dataset in above.items() if dataset.is_behind(judged.get(name), now))
    return RoutingInput(
        now=now,
        wall=wall,
        may_wait_for=may_wait_for,
        incidents=incidents,
        harm=alerts.outstanding_harm(db, related) if related else {},
        alerts=own_alerts,
        members=members,
        unsent=unsent,
        silences=silences_in_force(db, now, wall),  # under --as-of, whether set in that time or in the real one
        maintenance={name: why for name in names if (why := config.maintenance_of(name, now))},
        owners={n: config.owner_of(i.dataset, i.check) for n, i in incidents.items() if i.dataset in config.datasets},
        routes={name: owner.routes for name, owner in config.owners.items()},
        channels=channels,
        lineage=lineage,
        sources={name: dataset.source for name, dataset in config.datasets.items()},
        being_judged=being_judged,
        unjudged={name for name in (*behind, *being_judged) if name in above and above[name].measured_checks},
        being_written=names - locked,
    )


def _carry_out(db: Db, facts: Facts, scene: RoutingInput, plan: RoutingPlan) -> None:
    config, stored, messages = facts.config, {alert.id: alert for alert in scene.alerts}, []
    changed = [
        (before, after) for number, after in plan.incidents.items() if after != (before := scene.incidents[number])
    ]
    incidents = plan.incidents | {each.id: each for each in save_all(db, changed)}
    t.alerts.put(db, [alert for alert in plan.alerts.values() if alert != stored.get(alert.id)])
    t.members.put(db, plan.joined)
    for alert, event, numbers, folded in plan.letters:
        if (channel := config.channels.get(alert.channel)) and event in channel.events:
            members = [incidents[number] for number in numbers]
            untold = {number: scene.incidents[number].untold or [] for number in numbers if event in LOUD}
            message = compose(facts, alert, event, members, [incidents[number] for number in folded], untold)
            dataset = config.datasets.get(members[0].dataset) if event is Event.OPENED else None
            closed_at = members[0].until + dataset.due_after if dataset else None
            messages.append(parcelled(alert.channel, message, scene.wall, closed_at))
    t.deliveries.add_all(db, messages)
    jobs.request(db, {name: scene.sources[name] for name in sorted(plan.to_judge)}, None, scene.wall)
