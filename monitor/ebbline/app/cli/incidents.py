"""The commands of on-call and owners."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ebbline.app.cli.options import (
    AsJson,
    Author,
    ConfigPath,
    NoteOption,
    ReasonOption,
    author_of,
    in_zone,
    open_context,
    span_option,
    time_option,
)
from ebbline.app.cli.terminal import print_json, say
from ebbline.common import words
from ebbline_router.message import CLOSED_AS

if TYPE_CHECKING:
    from ebbline.store.context import Context

app = typer.Typer()
IncidentIds = Annotated[list[int], typer.Argument(metavar="ID...", help="From an alert, or `ebbline incidents`.")]


def _tell_channels(context: "Context") -> None:
    """With no service running, whatever is due goes out now, so say what did."""
    from ebbline.alerting.alerts.dispatch import dispatch
    from ebbline.app.cli.views import sent_lines, undelivered_lines

    notices = dispatch(context, context.clock(), context.clock())
    for line in [] if notices.left_to_service else [*sent_lines(notices.sent), *undelivered_lines(notices.undelivered)]:
        typer.echo(line, err=True)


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
    from ebbline_router.incidents import title_of

    listed = list_incidents(open_context(config), resolved_too)
    if as_json:
        return print_json(listed)
    for incident in listed:
        said = [incident.status]
        if incident.closed_as and incident.closed_as != "recovered":
            said = [f"resolved: {CLOSED_AS[incident.closed_as]}"]
        if incident.notice == "silenced":
            said.append("silenced")
        if incident.cause:
            said.append(f"caused by {incident.cause}")
        if incident.verdict:
            said.append(f"verdict {incident.verdict}")
        title = title_of(incident.dataset, incident.check, incident.consumer)
        heading = f"{incident.id:>4}  {incident.severity:<8} {title} ({', '.join(said)})"
        say(heading, hanging=" " * 15, tone="" if incident.resolved_at else incident.severity, bold=True)
        say(f"{incident.snapshot}: {incident.message}" if incident.snapshot else incident.message, indent=" " * 6)
        if incident.unrepaired:
            say(f"Still bad: {words.listing(incident.unrepaired)}.", indent=" " * 6)
        if incident.opened_with:
            say(f"It opened with {incident.opened_with}", indent=" " * 6)
    return None if listed else say("No incidents." if resolved_too else "No open incidents.")


@app.command()
def ack(
    numbers: IncidentIds,
    author: Author = None,
    note: NoteOption = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Say that you are on it: no more reminders, and no escalation."""
    from ebbline.alerting.incidents import responses

    context = open_context(config)
    acknowledged = responses.acknowledge(context, responses.with_folded(context, numbers), author_of(author), note)
    _tell_channels(context)
    if as_json:
        return print_json(acknowledged)
    for incident in (each for each in acknowledged if each.id in numbers):
        late = " It had already resolved, and stays so." if incident.resolved_at else ""
        taken = incident.acknowledged_by != author_of(author)
        said = f"was already acknowledged by {incident.acknowledged_by}" if taken else "is acknowledged"
        say(f"Incident {incident.id} {said}.{late}")
    return _say_folded(len(acknowledged) - len(set(numbers)))


@app.command()
def verdict(
    numbers: IncidentIds,
    given: Annotated[
        Literal["real", "false-alarm", "expected", "new-normal", "undo"],
        typer.Argument(metavar="VERDICT", help="real, false-alarm, expected (a one-off), new-normal, or undo."),
    ],
    author: Author = None,
    note: NoteOption = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Say whether an incident was right. It measures the rule, and teaches the baseline."""
    from ebbline.alerting.incidents import responses

    context = open_context(config)
    covered = responses.with_folded(context, numbers)
    judged = responses.give_verdict(context, covered, None if given == "undo" else given, author_of(author), note)
    _tell_channels(context)
    if as_json:
        return print_json(judged)
    for incident in (each for each in judged if each.id in numbers or each.edit_needed):
        said = f"Incident {incident.id}" + (" has no verdict now." if given == "undo" else f": {given}.")
        if given == "new-normal" and incident.resolved_at:
            said += " The baseline moves to it."
        elif incident.edit_needed:
            said += f" {incident.edit_needed}"
        say(said)
    return _say_folded(len(judged) - len(set(numbers)))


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
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Tell nobody for a while. What still fails at the end is sent then."""
    from ebbline.alerting.incidents import silences

    if not listing and end is None and not (target and reason and (length is None) != (until is None)):
        raise typer.BadParameter("a silence needs a target, --reason, and one of --for and --until")
    context = open_context(config)
    if end is not None:
        silences.end(context, [end], author_of(author))
        _tell_channels(context)
    if listing or end is not None:
        listed = silences.not_ended(context)
    else:
        scope = silences.scope_of(context, None if target == "*" else target, check, consumer)
        begins = in_zone(start, context) or context.clock()
        ends = in_zone(until, context) or begins + (length or timedelta())
        listed = silences.add(context, [scope], begins, ends, author_of(author), reason or "")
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
def missed(dataset: str, note: ReasonOption, author: Author = None, config: ConfigPath = None) -> None:
    """Report a fault that raised no incident. It shows in the coverage report."""
    from ebbline.alerting.incidents import misses

    misses.report(open_context(config), dataset, note, author_of(author))
    say("Recorded. See `ebbline report coverage`.")
