"""Writes an alert's message from its incidents."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ebbline.alerting.alerts.facts import DatasetConsumer, Facts, Topic, held_fact, join_distinct
from ebbline.alerting.alerts.holds import GateState, held_consumers
from ebbline.alerting.alerts.origins import changes_of, origin_of
from ebbline.checks.base import Check
from ebbline.checks.types.coverage import Coverage
from ebbline.common import words
from ebbline.common.projections import grouped, view_of
from ebbline.common.readings import NO_ROWS_MESSAGE
from ebbline.evaluation.results import as_number
from ebbline.store import tables as t
from ebbline.store.incidents import with_past
from ebbline.store.record_table import NOT_NULL, Between, Db
from ebbline_router.incidents import IncidentRecord, snapshot_line, title_of, unrepaired_labels
from ebbline_router.message import CLOSED_AS, NOTIFYING_EVENTS, Event, Item, Message, clip, is_over
from ebbline_router.owners import each_owner
from ebbline_router.routing_input import Alert
from ebbline_router.terms import DEFAULT_CONSUMER, SOURCE_PREFIX, gravity, highest

OTHER_FAILURES = 5


def compose(facts: Facts, alert: Alert, event: Event, folded: Sequence[IncidentRecord]) -> Message:
    """Word one notification. `folded` are the downstream incidents that it covers."""
    members, lead, consumers = facts.members, facts.lead, facts.consumers
    # What is said of an alert that is over does not depend on why it is sent again.
    stage = Event.RESOLVED if is_over(event, [member.status for member in members]) else event

    lines = _response_lines(members)
    if stage == Event.RESOLVED:
        lines[Topic.HELD.value] = held_fact([state for state in facts.gates if state.is_held]).text
        lines["Still bad"] = _still_bad(members)
        lines["Still bad downstream"] = still_bad_downstream(facts)
        lines["Still open"] = _still_open(facts) if alert.kind == "incident" else ""
    elif stage != Event.REOPENED:
        about = {} if alert.kind == "digest" else facts.by_topic()
        has_no_other_reader = consumers == [(lead.dataset, DEFAULT_CONSUMER)] and alert.kind == "incident"
        lines["Still bad"] = _still_bad(members)
        if not lead.is_deploy:  # That has its effect on every period.
            lines["Also failed"] = _other_failures(facts.db, members, shows_opening=Topic.PERIOD in about)
        lines |= {topic.value: fact.text for topic, fact in about.items() if not fact.is_routine}
        lines["Also failing"] = _folded(folded, lead.owner)
        if Topic.REACHES in about:  # That names the tables, and leaves out those that the fault cannot reach.
            lines["Affects"] = affected(_named_consumers(facts))
        else:
            lines["Affects"] = "" if has_no_other_reader else affected(consumers)
        lines["Next"] = "" if facts.config.public_url else _commands(members)
    lines["Owner"] = join_distinct((name for member in members for name in each_owner(member.owner)), ", ")

    page = f"/incidents?alert={alert.id}" if alert.kind == "digest" else f"/incidents/{lead.id}"
    return Message(
        alert=alert.id,
        kind=alert.kind,
        event=event,
        timestamp=facts.now.isoformat(),
        severity=highest([alert.severity, *(member.severity for member in members)]),
        summary=clip(_summary(facts, alert, stage), 500),
        dataset=lead.dataset if alert.kind == "incident" else None,
        snapshot=lead.snapshot if alert.kind == "incident" else None,
        owner=alert.owner,
        url=facts.config.public_url and facts.config.public_url.rstrip("/") + page,
        incidents=[_item(member) for member in members],
        consumers=[str(consumer) for consumer in consumers],
        facts={heading: text for heading, text in lines.items() if text},
        origin=origin_of(members) if alert.kind == "incident" else None,
        changes=changes_of(members) if alert.kind == "incident" else [],
        mentions=_mentions(facts) if event in NOTIFYING_EVENTS and stage != Event.RESOLVED else [],
    )


def _mentions(facts: Facts) -> list[str]:
    """Return whom Slack is to call: the owners of the critical incidents that nobody has answered."""
    urgent = (m for m in facts.members if m.severity == "critical" and not (m.is_answered or m.resolved_at))
    owners = (facts.config.owners.get(name) for member in urgent for name in each_owner(member.owner))
    return list(dict.fromkeys(mention for owner in owners if owner for mention in owner.mention))


def urgency(member: IncidentRecord) -> tuple[object, ...]:
    """Return a key that puts what nobody has answered highest, since that is what a message is sent for."""
    needs_person = not member.resolved_at, not member.awaits_gate, not member.is_answered
    return needs_person, gravity(member.state, member.severity), member.precedence, member.owed_at


def _item(member: IncidentRecord) -> Item:
    shortened = {
        "message": clip(member.what_broke if member.resolved_at else member.message, 1200),
        "unrepaired": (member.unrepaired or [])[-100:],
    }
    return view_of(Item, member, value=as_number(member.value_exact), **shortened)


def _summary(facts: Facts, alert: Alert, stage: Event) -> str:
    members, lead = facts.members, facts.lead
    if alert.kind == "digest":
        return f"{words.count(len(members), 'warning')} for {lead.owner} to decide on"
    if alert.kind == "source":
        name = lead.dataset.removeprefix(SOURCE_PREFIX)
        return f"The source {name} answers again." if stage == Event.RESOLVED else lead.message
    checks = list(dict.fromkeys(m.check if m.dataset == lead.dataset else f"{m.dataset}.{m.check}" for m in members))
    named = words.listing(dict.fromkeys(m.consumer for m in members if m.consumer != DEFAULT_CONSUMER), 3)
    whom = f" for {named}" if named else ""
    if stage == Event.REOPENED:
        return f"{lead.dataset}: {words.listing(checks, 3)} is no longer accepted{whom}, and has a new alert."
    if stage == Event.RESOLVED:
        periods = words.listing(unrepaired_labels(members), 3)
        left = f"; still bad: {periods}" if periods else ""
        ending = describe_ending(members, facts.gates)
        return f"{lead.dataset}: {words.listing(checks, 3)} closed{whom} ({ending}){left}"

    if lead.is_deploy:
        return f"{lead.dataset}: {lead.message}"
    # An empty table is one fault, however many checks it leaves without rows.
    without_rows = _without_rows(facts) if len(checks) > 1 else []
    idle = len({(member.dataset, member.check) for member in without_rows} - {(lead.dataset, lead.check)})
    if not idle:
        empty = ""
    elif lead in without_rows:
        empty = f" So it is for {words.count(idle, 'more check')}."
    else:
        empty = f" For {words.count(idle, 'more check')}: {NO_ROWS_MESSAGE}"
    more = len(checks) - 1 - idle
    others = f" (and {words.count(more, 'more check')})" if more else ""
    if lead.awaits_gate:
        verb = "waits for its gate" if lead.only_gate_remains else "is still open"
    else:
        verb = "fails" if lead.state == "fail" else "is unknown"
    # A check of the whole table is often named `everything`, and "everything fails" reads as an outage.
    check = _check_of(facts, lead)
    subject = f"the check `{lead.check}`" if check and check.metric.kind == "profile" else lead.check
    return f"{lead.dataset}: {subject} {verb}{whom} on {lead.snapshot}{others}. {lead.message}{empty}"


def describe_ending(members: Sequence[IncidentRecord], states: Sequence[GateState]) -> str:
    """Say why incidents closed. Nothing has recovered while a consumer is held."""
    endings = [member.closed_as for member in members if member.closed_as]
    if not (held := held_consumers(states)):
        return join_distinct((CLOSED_AS[ending] for ending in endings), ", ")
    why = join_distinct(("passes again" if ending == "recovered" else CLOSED_AS[ending] for ending in endings), ", ")
    return f"{why}, but still held from {held}"


def _without_rows(facts: Facts) -> list[IncidentRecord]:
    """Return the incidents whose check found no rows to look at. For `coverage`, that code is about its manifest."""
    unknown = [m for m in facts.members if m.state == "unknown" and not isinstance(_check_of(facts, m), Coverage)]
    ids = [member.quoted_result_id for member in unknown]
    empty = t.results.find(facts.db, id=ids, slice="", reason_code="no_rows", denominator=0) if ids else []
    empty_ids = {result.id for result in empty}
    return [member for member in unknown if member.quoted_result_id in empty_ids]


def _check_of(facts: Facts, member: IncidentRecord) -> Check | None:
    dataset = facts.config.datasets.get(member.dataset)
    return dataset.checks.get(member.check) if dataset else None


def _response_lines(members: Sequence[IncidentRecord]) -> dict[str, str]:
    return {
        "Acknowledged by": join_distinct((m.acknowledged_by for m in members if m.status == "acknowledged"), ", "),
        "Verdict": join_distinct((member.verdict for member in members), ", "),
        "Edit needed": join_distinct(member.edit_needed for member in members if not member.resolved_at),
    }


def _still_bad(members: Sequence[IncidentRecord]) -> str:
    if not (periods := unrepaired_labels(members)):
        return ""
    verb, them = ("is", "it") if len(periods) == 1 else ("are", "them")
    accept = f"`ebbline verdict {' '.join(str(member.id) for member in members if member.unrepaired)} expected`"
    return f"{words.listing(periods, 10)} failed, and {verb} not repaired. Reload {them}, or accept {them}: {accept}."


def still_bad_downstream(facts: Facts) -> str:
    """Name the bad periods below, so that a cause's recovery is not taken for that of the tables folded under it."""
    if not (below := set(facts.datasets_below)):
        return ""
    since = min(member.opened_at for member in facts.members)
    until = max(member.resolved_at or facts.now for member in facts.members)
    closed = t.incidents.find(facts.db, unrepaired=NOT_NULL, resolved_at=Between(since), opened_at=Between(None, until))
    by_dataset = grouped((i for i in closed if i.dataset in below and i.severity != "info"), lambda i: i.dataset)
    named = [f"{name} ({words.listing(unrepaired_labels(children), 3)})" for name, children in by_dataset.items()]
    return f"{words.listing(named, 10)}. Rebuild those periods." if named else ""


def _still_open(facts: Facts) -> str:
    """Name the dataset's other incidents, so that a recovery for one consumer is not taken as the all-clear."""
    others = t.incidents.find(facts.db, dataset=facts.datasets, resolved_at=None, severity=("critical", "warn"))
    others.sort(key=lambda incident: incident.severity != "critical")
    return words.listing(f"{title_of(i)} ({i.severity}, incident {i.id})" for i in others)


def _other_failures(db: Db, members: Sequence[IncidentRecord], shows_opening: bool) -> str:
    """Quote the failures that a catch-up or a silence has gathered, beyond those that the message has elsewhere."""
    opening = members[0].opened_with if shows_opening else None
    with_several = [member for member in members if member.untold and (member.opened_with or len(member.untold) > 1)]
    quotes = []
    for member in with_past(db, with_several):
        for o in member.unreported():
            message = member.quoting(o.quote["message"]) if o.quote else ""
            if message and o.snapshot != member.snapshot and snapshot_line(o.snapshot, message) != opening:
                quotes.append(snapshot_line(o.snapshot, clip(message, 600)))
    distinct = list(dict.fromkeys(quotes))
    more = f" And {len(distinct) - OTHER_FAILURES:,} more." if len(distinct) > OTHER_FAILURES else ""
    return " ".join(distinct[-OTHER_FAILURES:]) + more


def _named_consumers(facts: Facts) -> list[DatasetConsumer]:
    reached = {*facts.datasets, *facts.reached}
    named = (each for each in facts.consumers if each.dataset in reached and each.consumer != DEFAULT_CONSUMER)
    return [each for each in named if each.consumer in facts.config.datasets[each.dataset].consumers]


def _folded(children: Sequence[IncidentRecord], owner: str) -> str:
    named = (child.dataset if child.owner == owner else f"{child.dataset} (owner: {child.owner})" for child in children)
    below = words.listing(dict.fromkeys(named), 10)
    return f"{words.count(len(children), 'incident')} downstream, not paged apart: {below}." if children else ""


def affected(consumers: Iterable[DatasetConsumer]) -> str:
    """Name the datasets, each with those of its consumers that have a name."""
    readers: dict[str, list[str]] = defaultdict(list)
    for dataset, consumer in consumers:
        readers[dataset] += [] if consumer == DEFAULT_CONSUMER else [consumer]
    named = (f"{dataset} (read by {words.listing(names)})" if names else dataset for dataset, names in readers.items())
    return words.listing(named, 12)


def _commands(members: Sequence[IncidentRecord]) -> str:
    unanswered = " ".join(str(member.id) for member in members if not member.is_answered)
    explain = f"For details: `ebbline explain {members[0].id}`. Was it right? Say so with `ebbline verdict`."
    return f"To take it on: `ebbline ack {unanswered}`. {explain}" if unanswered else explain
