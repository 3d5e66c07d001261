"""Writes an alert's message from its incidents."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ebbline.alerting.alerts.facts import Facts, Nothing
from ebbline.common import words
from ebbline.common.readings import NO_ROWS_SAID
from ebbline.common.views import view_of
from ebbline.config.model import Config
from ebbline.evaluation.results import as_number
from ebbline_router.incidents import Incident
from ebbline_router.message import CLOSED_AS, Event, Item, Message, clip, is_over
from ebbline_router.routing_input import Alert
from ebbline_router.terms import DEFAULT_CONSUMER, SOURCE_PREFIX, gravity, highest


def _item(row: Incident) -> Item:
    shortened = {"message": clip(row.message, 1200), "unrepaired": (row.unrepaired or [])[-100:]}
    return view_of(Item, row, value=as_number(row.value_exact), **shortened)


def _urgency(row: Incident) -> tuple[object, ...]:
    """What nobody has answered comes first, since that is what a message is sent for."""
    return not row.resolved_at, not row.awaits_gate, not row.is_answered, gravity(row.state, row.severity), row.owed_at


def compose(
    facts: Facts,
    alert: Alert,
    event: Event,
    members: Sequence[Incident],
    folded: Sequence[Incident],
    untold: Mapping[int, Sequence[int]],
) -> Message:
    """`folded` are the downstream incidents that it speaks for. `untold` has, by incident, the snapshots to tell of."""
    members = sorted(members, key=_urgency, reverse=True)
    lead, config = members[0], facts.config
    names = facts.datasets_of(members)
    consumers = facts.consumers(names)
    said = _standing(members)
    # What is said of an alert that is over does not depend on why it is sent again.
    stage = Event.RESOLVED if is_over(event, [row.status for row in members]) else event
    if stage == Event.RESOLVED:
        said["Still bad"] = _still_bad(members)
        said["Still bad downstream"] = facts.bad_downstream(members)
        said["Still open"] = facts.still_open(names) if alert.kind == "incident" else ""
    elif stage != Event.REOPENED:
        said["Still bad"] = _still_bad(members)
        about = {} if alert.kind == "digest" else facts.about(members)
        said["Also failed"] = facts.other_failures(members, untold, about.get("Period", ""))
        said |= about
        if folded:
            below = words.listing(dict.fromkeys(row.dataset for row in folded), 10)
            said["Also failing"] = f"{words.count(len(folded), 'incident')} downstream, not paged apart: {below}."
        alone = consumers == [f"{lead.dataset}: {DEFAULT_CONSUMER}"] and alert.kind == "incident"
        said["Affects"] = "" if alone else affected(consumers)
        said["Next"] = "" if config.public_url else _commands(members)
    said["Owner"] = ", ".join(dict.fromkeys(row.owner for row in members))
    page = f"/incidents?alert={alert.id}" if alert.kind == "digest" else f"/incidents/{lead.id}"
    return Message(
        alert=alert.id,
        kind=alert.kind,
        event=event,
        timestamp=facts.now.isoformat(),
        severity=highest([alert.severity, *(row.severity for row in members)]),
        summary=clip(_summary(alert.kind, stage, members, _is_watch(config, lead)), 500),
        dataset=lead.dataset if alert.kind == "incident" else None,
        snapshot=lead.snapshot if alert.kind == "incident" else None,
        owner=alert.owner,
        url=config.public_url and config.public_url.rstrip("/") + page,
        incidents=[_item(row) for row in members],
        consumers=consumers,
        facts={heading: text for heading, text in said.items() if text and not isinstance(text, Nothing)},
    )


def affected(consumers: Sequence[str]) -> str:
    readers: dict[str, list[str]] = defaultdict(list)
    for name, _, consumer in (entry.rpartition(": ") for entry in consumers):
        readers[name] += [] if consumer == DEFAULT_CONSUMER else [consumer]
    named = (f"{name} (read by {words.listing(own)})" if own else name for name, own in readers.items())
    return words.listing(named, 12)


def _commands(members: Sequence[Incident]) -> str:
    unanswered = " ".join(str(row.id) for row in members if not row.is_answered)
    explain = f"For details: `ebbline explain {members[0].id}`. Was it right? Say so with `ebbline verdict`."
    return f"To take it on: `ebbline ack {unanswered}`. {explain}" if unanswered else explain


def _still_bad(members: Sequence[Incident]) -> str:
    if not (left := [row for row in members if row.unrepaired]):
        return ""
    periods = sorted({period for row in left for period in row.unrepaired or ()})
    verb, them = ("is", "it") if len(periods) == 1 else ("are", "them")
    accept = f"`ebbline verdict {' '.join(str(row.id) for row in left)} expected`"
    return f"{words.listing(periods, 10)} failed, and {verb} not repaired. Reload {them}, or accept {them}: {accept}."


def _standing(members: Sequence[Incident]) -> dict[str, str]:
    return {
        "Acknowledged by": ", ".join({str(row.acknowledged_by): 0 for row in members if row.status == "acknowledged"}),
        "Verdict": ", ".join({row.verdict: 0 for row in members if row.verdict}),
        "Edit needed": " ".join({row.edit_needed: 0 for row in members if row.edit_needed and not row.resolved_at}),
    }


def _is_watch(config: Config, incident: Incident) -> bool:
    checks = config.datasets[incident.dataset].checks if incident.dataset in config.datasets else {}
    return incident.check in checks and checks[incident.check].metric.profiles_table


def _summary(kind: str, event: Event, members: Sequence[Incident], is_watch: bool) -> str:
    lead = members[0]
    checks = list(dict.fromkeys(row.check for row in members))
    if kind == "digest":
        return f"{words.count(len(members), 'warning')} for {lead.owner} to decide on"
    if kind == "source":
        name = lead.dataset.removeprefix(SOURCE_PREFIX)
        return f"The source {name} answers again." if event == Event.RESOLVED else str(lead.message)
    named = words.listing(dict.fromkeys(row.consumer for row in members if row.consumer != DEFAULT_CONSUMER), 3)
    whom = f" for {named}" if named else ""
    if event == Event.REOPENED:
        return f"{lead.dataset}: {words.listing(checks, 3)} is no longer accepted{whom}, and has a new alert."
    if event == Event.RESOLVED:
        endings = dict.fromkeys(CLOSED_AS[row.closed_as] for row in members if row.closed_as)
        periods = words.listing(sorted({period for row in members for period in row.unrepaired or ()}), 3)
        left = f"; still bad: {periods}" if periods else ""
        return f"{lead.dataset}: {words.listing(checks, 3)} closed{whom} ({', '.join(endings)}){left}"
    # An empty table is one fault, however many checks it leaves without rows.
    idle = {row.check for row in members if row.message == NO_ROWS_SAID} - {lead.check}
    more = len(checks) - 1 - len(idle)
    others = f" (and {words.count(more, 'more check')})" if more else ""
    empty = f" For {words.count(len(idle), 'more check')}: {NO_ROWS_SAID}" if idle else ""
    empty = f" So it is for {words.count(len(idle), 'more check')}." if idle and lead.message == NO_ROWS_SAID else empty
    verb = "waits for its gate" if lead.awaits_gate else "fails" if lead.state == "fail" else "is unknown"
    # Such a check is often named `everything`, and "everything fails" reads as an outage.
    subject = f"the check `{lead.check}`" if is_watch else lead.check
    return f"{lead.dataset}: {subject} {verb}{whom} on {lead.snapshot}{others}. {lead.message}{empty}"
