"""The commands of on-call and owners."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from monitor import words
from monitor.cli.options import (
    Author,
    ConfigPath,
    Json,
    Note,
    Reason,
    author_of,
    in_zone,
    open_context,
    span_option,
    time_option,
)
from monitor.cli.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from monitor.context import Context

app = typer.Typer()
IncidentId = Annotated[int, typer.Argument(metavar="ID", help="From `ebbline incidents`.")]


def _tell_channels(context: "Context") -> None:
    from monitor.alerts.dispatch import dispatch
    from monitor.cli.views import undelivered_lines

    notices = dispatch(context, context.clock(), context.clock())
    for line in [] if notices.left_to_service else undelivered_lines(notices.undelivered):
        typer.echo(line, err=True)


@app.command()
def incidents(
    resolved_too: Annotated[bool, typer.Option("--all", help="Resolved ones too.")] = False,
    as_json: Json = False,
    config: ConfigPath = None,
) -> None:
    """List the open incidents, gravest first."""
    from monitor.services.incidents import list_incidents

    listed = list_incidents(open_context(config), resolved_too)
    if as_json:
        return print_json(listed)
    for incident in listed:
        whom = "" if incident.consumer == "default" else f" for {incident.consumer}"
        said = [
            incident.status
            if incident.closed_as in (None, "recovered")
            else f"resolved: {incident.closed_as}".replace("_", " ")
        ]
        said += [f"caused by {incident.cause}"] * bool(incident.cause) + [f"verdict {incident.verdict}"] * bool(
            incident.verdict
        )
        heading = (
            f"{incident.id:>4}  {incident.severity:<8} {incident.dataset}.{incident.check}{whom} ({', '.join(said)})"
        )
        say(heading, hanging=" " * 15, tone="" if incident.resolved_at else incident.severity, bold=True)
        say(f"{incident.snapshot}: {incident.message}" if incident.snapshot else incident.message, indent=" " * 6)
    return None if listed else say("No incidents." if resolved_too else "No open incidents.")


@app.command()
def explain(
    number: Annotated[
        str, typer.Argument(metavar="ID", help="An incident, such as 12, or a gate's decision, such as gate-7.")
    ],
    as_json: Json = False,
    config: ConfigPath = None,
) -> None:
    """Show why an incident did or did not page, or replay a gate's decision."""
    from monitor.services.explaining import explain_decision, explain_incident

    if not (digits := number.removeprefix("gate-")).isdecimal():
        raise typer.BadParameter(f"{number!r} is not an id, such as 12 or gate-7")
    context = open_context(config)
    with context.store.read() as db:
        found = explain_incident(db, context, int(digits)) if digits == number else explain_decision(db, int(digits))
    (print_json if as_json else _print_incident if digits == number else _print_decision)(found)


def _print_incident(found: dict[str, Any]) -> None:
    from monitor.cli.views import print_details

    say("Incident {id}: {dataset}.{check} for {consumer}, {severity}, {status}".format(**found), bold=True)
    say(f"{found['message']}\n{found['paged']} {found['silence'] or ''}\n")
    for heading, text in found["facts"].items():
        say(f"{heading}: {text}".replace("?:", "?", 1), hanging="  ")
    if found["folded"]:
        say(
            "Folded under it: "
            + words.listing(("{dataset}.{check} ({id})".format(**child) for child in found["folded"]), 10),
            hanging="  ",
        )
    print_details(found["details"])
    say("\nTimeline (UTC)", bold=True)
    for event in found["timeline"]:
        say(
            f"{event['at']:%Y-%m-%d %H:%M}  {event['text']}" + (f" ({event['author']})" if event["author"] else ""),
            hanging=" " * 18,
        )
    if found["deliveries"]:
        say("\nDeliveries", bold=True)
        rows = [
            [
                d["channel"],
                d["event"],
                d["status"],
                str(d["attempts"]),
                d["error"] or (words.moment(d["sent_at"]) if d["sent_at"] else ""),
            ]
            for d in found["deliveries"]
        ]
        print_table(["Channel", "Event", "Status", "Tries", "When, or why not"], rows)


def _print_decision(found: dict[str, Any]) -> None:
    say("{id}: {decision} {snapshot} of {dataset} ({period}) for {consumer}".format(**found), bold=True)
    say(
        f"Decided by {found['author']} at {words.moment(found['decided_at'])}; "
        f"response {found['response']}, quality {found['quality']}."
    )
    say(f"Replayed under the rule versions of that time: {found['replayed_decision']}.")
    for line in found["notes"]:
        say(line)
    rows = [
        [result["check"], str(result["rule_version"]), result["state"], result["severity"], result["message"]]
        for result in found["results"]
    ]
    print_table(
        ["Check", "Version", "State", "Severity", "Evidence"], sorted(rows, key=lambda row: row[2] == "pass")[:60]
    )


@app.command()
def ack(
    number: IncidentId, author: Author = None, note: Note = None, as_json: Json = False, config: ConfigPath = None
) -> None:
    """Say that you are on it: no more reminders, and no escalation."""
    from monitor.services.incidents import acknowledge

    context = open_context(config)
    (incident,) = acknowledge(context, [number], author_of(author), note)
    _tell_channels(context)
    late = " It had already resolved, and stays so." if incident.resolved_at else ""
    print_json(incident) if as_json else say(f"Incident {number} is acknowledged.{late}")


@app.command()
def verdict(
    number: IncidentId,
    given: Annotated[
        Literal["real", "false-alarm", "expected", "new-normal", "undo"],
        typer.Argument(metavar="VERDICT", help="real, false-alarm, expected (a one-off), new-normal, or undo."),
    ],
    author: Author = None,
    note: Note = None,
    as_json: Json = False,
    config: ConfigPath = None,
) -> None:
    """Say whether an incident was right. It measures the rule, and teaches the baseline."""
    from monitor.services.incidents import give_verdict

    context = open_context(config)
    (incident,) = give_verdict(context, [number], None if given == "undo" else given, author_of(author), note)
    _tell_channels(context)
    said = f"Incident {number} has no verdict now." if given == "undo" else f"Incident {number}: {given}."
    if given == "new-normal":
        said += (
            " The baseline moves to it."
            if incident.resolved_at
            else " Its limit is fixed, so it stays open until the config changes."
        )
    print_json(incident) if as_json else say(said)


@app.command()
def silence(
    target: Annotated[
        str | None, typer.Argument(help="An incident's id, a dataset, source:NAME, or * for everything.")
    ] = None,
    check: Annotated[str | None, typer.Option(help="Only this check.")] = None,
    consumer: Annotated[str | None, typer.Option(help="Only this consumer.")] = None,
    length: Annotated[timedelta | None, span_option("Such as 2h.", "--for")] = None,
    start: Annotated[datetime | None, time_option("Default: now.", "--from")] = None,
    until: Annotated[datetime | None, time_option("In place of --for.")] = None,
    reason: Annotated[str | None, typer.Option("--reason", "--note", help="Kept on the record.")] = None,
    author: Author = None,
    listing: Annotated[bool, typer.Option("--list", help="Show the silences that have not ended.")] = False,
    end: Annotated[int | None, typer.Option(metavar="ID", help="End this silence now.")] = None,
    as_json: Json = False,
    config: ConfigPath = None,
) -> None:
    """Tell nobody for a while. What still fails at the end is sent then."""
    from monitor.services import silences

    if not listing and end is None and not (target and reason and (length is None) != (until is None)):
        raise typer.BadParameter("a silence needs a target, --reason, and one of --for and --until")
    context = open_context(config)
    if end is not None:
        silences.end(context, end, author_of(author))
        _tell_channels(context)
    if listing or end is not None:
        listed = silences.not_ended(context)
    else:
        scope, begins = (
            silences.scope_of(context, None if target == "*" else target, check, consumer),
            in_zone(start, context) or context.clock(),
        )
        listed = [
            silences.add(
                context,
                scope,
                begins,
                in_zone(until, context) or begins + (length or timedelta()),
                author_of(author),
                reason or "",
            )
        ]
    if as_json:
        return print_json(listed)
    for entry in listed:
        what = ".".join(filter(None, (entry["dataset"] or "everything", entry["check"]))) + (
            f" for {entry['consumer']}" if entry["consumer"] else ""
        )
        say(
            f"Silence {entry['id']}: {what}, "
            f"until {words.moment(entry['ends_at'])} ({entry['author']}: {entry['reason']})",
            hanging="  ",
        )
    return None if listed else say("No silence is in force.")


@app.command()
def missed(dataset: str, note: Reason, author: Author = None, config: ConfigPath = None) -> None:
    """Report a fault that raised no incident. It shows in the coverage report."""
    from monitor.services.incidents import report_miss

    report_miss(open_context(config), dataset, note, author_of(author))
    say("Recorded. See `ebbline report coverage`.")
