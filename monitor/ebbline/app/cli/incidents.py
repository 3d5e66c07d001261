"""The commands of on-call and owners."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ebbline.app.cli import options, views
from ebbline.app.cli.options import AsJson, Author, ConfigPath, NoteOption, open_context, span_option, time_option
from ebbline.app.cli.terminal import print_json, print_stderr, say
from ebbline.common import words
from ebbline_router.incidents import ACCEPTING, title_of
from ebbline_router.message import CLOSED_AS

if TYPE_CHECKING:
    from ebbline.alerting.incidents.listing import Incident
    from ebbline.store.context import Context

app = typer.Typer()
IncidentIds = Annotated[list[int], typer.Argument(metavar="ID...", help="From an alert, or `ebbline incidents`.")]


def _send_due(context: "Context") -> None:
    """Send the messages that are due and say so, unless a running service sends them."""
    from ebbline.alerting.alerts.dispatch import dispatch

    outcome = dispatch(context, context.clock(), context.clock())
    if not outcome.left_to_service:
        print_stderr([*views.sent_lines(outcome.sent), *views.undelivered_lines(outcome.undelivered)])


def _say_folded(count: int) -> None:
    if count:
        say(f"That covers {words.count(count, 'incident')} downstream too.")


@app.command()
def incidents(
    resolved_too: Annotated[bool, typer.Option("--all", help="Resolved ones too.")] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """List the open incidents, gravest first."""
    from ebbline.alerting.incidents.listing import list_incidents

    listed = list_incidents(open_context(config), resolved_too)
    if as_json:
        print_json(listed)
    elif listed:
        for incident in listed:
            _print_incident(incident)
    else:
        say("No incidents." if resolved_too else "No open incidents.")


def _print_incident(incident: "Incident") -> None:
    tags = [incident.status]
    if incident.closed_as and incident.closed_as != "recovered":
        tags = [f"resolved: {CLOSED_AS[incident.closed_as]}"]
    if incident.notice == "silenced":
        tags.append("silenced")
    if incident.cause:
        tags.append(f"caused by {incident.cause}")
    elif incident.origin and incident.origin["dataset"] != incident.dataset:
        tags.append(f"{'perhaps ' if incident.origin.get('guess') else ''}from {incident.origin['dataset']}")
    if incident.verdict:
        tags.append(f"verdict {incident.verdict}")
    heading = f"{incident.id:>4}  {incident.severity:<8} {title_of(incident)} ({', '.join(tags)})"
    say(heading, hanging=" " * 15, tone="" if incident.resolved_at else incident.severity, bold=True)
    say(f"{incident.snapshot}: {incident.message}" if incident.snapshot else incident.message, indent=" " * 6)
    if incident.unrepaired:
        say(f"Still bad: {words.listing(incident.unrepaired)}.", indent=" " * 6)
    if incident.opened_with:
        say(f"It opened with {incident.opened_with}", indent=" " * 6)


@app.command()
def ack(
    numbers: IncidentIds,
    author: Author = "",
    note: NoteOption = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Say that you are on it: no more reminders, and no escalation."""
    from ebbline.alerting.incidents import responses

    context = open_context(config)
    acknowledged = responses.acknowledge(context, responses.with_folded(context, numbers), author, note)
    _send_due(context)
    if as_json:
        print_json(acknowledged)
        return
    for incident in acknowledged:
        if incident.id in numbers:
            by = incident.acknowledged_by
            outcome = "is acknowledged" if by == author else f"was already acknowledged by {by}"
            late = " It had already resolved, and stays so." if incident.resolved_at else ""
            say(f"Incident {incident.id} {outcome}.{late}")
    _say_folded(len(acknowledged) - len(set(numbers)))


@app.command()
def verdict(
    numbers: IncidentIds,
    given: Annotated[
        Literal["real", "false-alarm", "expected", "new-normal", "undo"],
        typer.Argument(metavar="VERDICT", help="real, false-alarm, expected (a one-off), new-normal, or undo."),
    ],
    author: Author = "",
    note: NoteOption = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Say whether an incident was right. It measures the rule, and teaches the baseline."""
    from ebbline.alerting.incidents import responses

    context = open_context(config)
    covered = responses.with_folded(context, numbers)
    judged = responses.give_verdict(context, covered, None if given == "undo" else given, author, note)
    _send_due(context)
    if as_json:
        print_json(judged)
        return
    outcome = " has no verdict now." if given == "undo" else f": {given}."
    for incident in judged:
        if incident.id in numbers or incident.edit_needed:
            moves = incident.verdict == "new-normal" and incident.resolved_at
            is_relation = any(
                each[:2] == (incident.dataset, incident.check) for each in context.config.discovered.relations
            )
            effect = "The baseline moves to it." if moves else incident.edit_needed
            effect = "The relation is retired." if moves and is_relation else effect
            if incident.verdict in ACCEPTING and _is_of_deploy(context, incident):
                effect = "The change of SQL is accepted."
            say(f"Incident {incident.id}{outcome} {effect or ''}")
    _say_folded(len(judged) - len(set(numbers)))


def _is_of_deploy(context: "Context", incident: "Incident") -> bool:
    dataset = context.config.datasets.get(incident.dataset)
    return bool(dataset and incident.check in dataset.checks and dataset.checks[incident.check].type == "deploy")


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
    author: Author = "",
    listing: Annotated[bool, typer.Option("--list", help="Show the silences that have not ended.")] = False,
    end: Annotated[int | None, typer.Option(metavar="ID", help="End this silence now.")] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Tell nobody for a while. What still fails at the end is sent then."""
    from ebbline.alerting.incidents import silences

    is_new = not listing and end is None
    has_one_end = (length is None) != (until is None)
    if is_new and not (target and reason and has_one_end):
        raise typer.BadParameter("a silence needs a target, --reason, and one of --for and --until")
    context = open_context(config)
    if end is not None:
        silences.end(context, [end], author)
        _send_due(context)
    if is_new:
        scope = silences.scope_of(context, None if target == "*" else target, check, consumer)
        starts = options.time_or_now(start, context)
        ends = options.in_zone(until, context.config) or starts + (length or timedelta())
        entries = silences.add(context, [scope], starts, ends, author, reason or "")
    else:
        entries = silences.not_ended(context)
    if as_json:
        print_json(entries)
        return
    if not entries:
        say("No silence is in force.")
    for entry in entries:
        reach = ".".join(filter(None, (entry["dataset"] or "everything", entry["check"])))
        if entry["consumer"]:
            reach += f" for {entry['consumer']}"
        signed = f"{entry['author']}: {entry['reason']}"
        say(f"Silence {entry['id']}: {reach}, until {words.moment(entry['ends_at'])} ({signed})", hanging="  ")


@app.command()
def missed(dataset: str, note: options.ReasonOption, author: Author = "", config: ConfigPath = None) -> None:
    """Report a fault that raised no incident. It shows in the coverage report."""
    from ebbline.alerting.incidents import misses

    misses.report(open_context(config), dataset, note, author)
    say("Recorded. See `ebbline report coverage`.")
