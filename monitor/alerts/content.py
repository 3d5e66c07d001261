"""Writes an alert's message from its incidents."""

from collections.abc import Sequence

from monitor import words
from monitor.alerts.facts import Facts
from monitor.evaluation.outages import SOURCE_PREFIX
from monitor.evaluation.results import as_number, gravity
from monitor.store.connection import Record, fields
from router.message import CLOSED_AS, Event, Item, Message, clip
from router.severity import highest


def _item(row: Record) -> Item:
    return Item(
        **fields(row, "id", "dataset", "check", "consumer", "state", "severity", "status", "verdict"),
        **fields(row, "value_exact", "expected"),
        value=as_number(row.value_exact),
        message=clip(row.message, 1200),
    )


def compose(facts: Facts, alert: Record, event: Event, members: Sequence[Record], folded: Sequence[Record]) -> Message:
    """`folded` are the downstream incidents that this alert speaks for."""
    members = sorted(members, key=lambda row: (not row.resolved_at, gravity(row.state, row.severity)), reverse=True)
    lead, config = members[0], facts.config
    names = list(dict.fromkeys(row.dataset for row in members))
    if alert.kind == "source":
        names = [name for name, spec in config.datasets.items() if SOURCE_PREFIX + str(spec.source) == lead.dataset]
    consumers = facts.consumers(names)
    said = _standing(members)
    if alert.kind == "source":
        said["Datasets"] = f"Their checks are unknown and their gates hold: {words.listing(names, 10)}."
    elif alert.kind == "incident" and event != Event.RESOLVED:
        said |= facts.about(members)
    if folded:
        below = words.listing(dict.fromkeys(row.dataset for row in folded), 10)
        said["Also failing"] = f"{words.count(len(folded), 'incident')} downstream, not paged apart: {below}."
    said["Affects"] = words.listing((name.removesuffix(": default") for name in consumers), 12)
    said["Owner"] = ", ".join(dict.fromkeys(row.owner for row in members))
    if not config.public_url and event != Event.RESOLVED:
        said["Next"] = f"ebbline explain {lead.id}, ebbline ack {lead.id}"
    return Message(
        alert=alert.id,
        kind=alert.kind,
        event=event,
        timestamp=facts.now.isoformat(),
        severity=highest([alert.severity, *(row.severity for row in members)]),
        summary=clip(_summary(alert.kind, event, members), 500),
        dataset=lead.dataset if alert.kind == "incident" else None,
        snapshot=lead.snapshot if alert.kind == "incident" else None,
        owner=alert.owner,
        url=config.public_url and f"{config.public_url.rstrip('/')}/incidents/{lead.id}",
        incidents=[_item(row) for row in members],
        consumers=consumers,
        facts={heading: text for heading, text in said.items() if text},
    )


def _standing(members: Sequence[Record]) -> dict[str, str]:
    return {
        "Acknowledged by": ", ".join({row.acknowledged_by: 0 for row in members if row.status == "acknowledged"}),
        "Verdict": ", ".join({row.verdict: 0 for row in members if row.verdict}),
    }


def _summary(kind: str, event: Event, members: Sequence[Record]) -> str:
    lead = members[0]
    checks = list(dict.fromkeys(row.check for row in members))
    if kind == "digest":
        return f"{words.count(len(members), 'warning')} for {lead.owner} to decide on"
    if kind == "source":
        name = lead.dataset.removeprefix(SOURCE_PREFIX)
        return f"The source {name} answers again." if event == Event.RESOLVED else str(lead.message)
    if event == Event.RESOLVED:
        endings = dict.fromkeys(CLOSED_AS[row.closed_as] for row in members)
        return f"{lead.dataset}: {words.listing(checks, 3)} closed ({', '.join(endings)})"
    others = f" (and {words.count(len(checks) - 1, 'more check')})" if len(checks) > 1 else ""
    verb = "fails" if lead.state == "fail" else "is unknown"
    return f"{lead.dataset}: {lead.check} {verb} on {lead.snapshot}{others}. {lead.message}"
