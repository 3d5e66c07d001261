"""The commands of gates and publications."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from ebbline.app.cli.options import (
    AsJson,
    AsOf,
    Author,
    ConfigPath,
    ConsumerOption,
    ReasonOption,
    author_of,
    in_zone,
    open_context,
)
from ebbline.app.cli.results import HOLD
from ebbline.app.cli.terminal import command, print_json, progress, say
from ebbline.common import words

app = typer.Typer()
quarantine = typer.Typer(help="List, replay or discard rows that a gate set aside.", no_args_is_help=True)
app.add_typer(quarantine, name="quarantine")
SnapshotOption = Annotated[str, typer.Option(help="Your name for these exact contents, such as a run's id.")]
QuarantineId = Annotated[int, typer.Argument(metavar="ID", max=2**62)]


@app.command()
def gate(
    dataset: str,
    snapshot: SnapshotOption,
    consumer: ConsumerOption = "default",
    file: Annotated[
        Path | None, typer.Option(help="The candidate. With no file or table: the dataset's own period.")
    ] = None,
    table: Annotated[str | None, typer.Option(help="A table in the dataset's source.")] = None,
    period: Annotated[str | None, typer.Option(help="Such as 2026-03-01. Default: that of the newest row.")] = None,
    as_of: AsOf = None,
    author: Author = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Judge a candidate for one consumer: publish (exit 0) or hold (exit 2)."""
    from ebbline.app.cli.views import notice_lines, print_results, undelivered_lines
    from ebbline.service import runs

    if file and table:
        raise typer.BadParameter("give --file or --table, not both")
    context = open_context(config)
    with progress("Checking"):
        offer, as_of = runs.Offer(snapshot, file, table, period=period), in_zone(as_of, context, [dataset])
        decided, notices = runs.gate(context, dataset, consumer, offer, as_of, author_of(author))
    if as_json:
        print_json(decided)
        for line in undelivered_lines(notices.stuck):
            typer.echo(line, err=True)
    else:
        print_results(decided.results)
        is_placed = any(cause["segment"] or cause["hours"] for each in decided.results for cause in each.causes)
        for line in [
            *([decided.diagnosis["summary"]] if decided.diagnosis and not is_placed else []),
            *decided.notes,
            *notice_lines(notices, context.config),
        ]:
            say(line)
        reads = f"reads {decided.published_snapshot}" if decided.published_snapshot else "has nothing to read"
        say(
            f"\n{decided.decision.upper()} {snapshot} (quality {decided.quality}; {decided.id}). {consumer} {reads}.",
            tone=decided.decision,
            bold=True,
        )
    raise typer.Exit(0 if decided.published else HOLD)


@app.command()
def published(
    dataset: str,
    consumer: ConsumerOption = "default",
    as_of: AsOf = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Show what a consumer should read: where it is, its age and its quality."""
    from ebbline.common.errors import EbblineError
    from ebbline.evaluation.gates.publications import read_publication

    context = open_context(config)
    found = read_publication(context, dataset, consumer, in_zone(as_of, context, [dataset]) or context.clock())
    if as_json:
        print_json(found)
    else:
        age = words.duration(timedelta(seconds=round(found.age_seconds))) + (" (stale)" if found.stale else "")
        complete = "not measured" if found.completeness is None else words.percent(found.completeness, 4)
        say(f"{consumer} reads {found.snapshot} of {dataset} ({found.period})", bold=True)
        command(found.location)
        say(f"Age: {age}. Quality: {found.quality}. Completeness: {complete}.")
        for line in found.notes:
            say(line)
        if found.held_snapshot:
            say(f"A later offer, {found.held_snapshot}, is held.")
    if found.intact is False:
        raise EbblineError(f"{found.location} is no longer what was checked")


@app.command()
def override(
    dataset: str,
    snapshot: SnapshotOption,
    reason: ReasonOption,
    consumer: ConsumerOption = "default",
    author: Author = None,
    config: ConfigPath = None,
) -> None:
    """Publish one held snapshot, on your own authority."""
    from ebbline.evaluation.gates import publications

    number = publications.override(open_context(config), dataset, consumer, snapshot, author_of(author), reason)
    say(f"{consumer} now reads {snapshot} (gate-{number}). Its incidents stay open.")


@app.command()
def rollback(
    dataset: str,
    reason: ReasonOption,
    consumer: ConsumerOption = "default",
    author: Author = None,
    config: ConfigPath = None,
) -> None:
    """Move a consumer back to the previous publication."""
    from ebbline.evaluation.gates import publications

    snapshot = publications.rollback(open_context(config), dataset, consumer, author_of(author), reason)
    say(f"{consumer} reads {snapshot} again.")


@quarantine.command("list")
def list_quarantines(
    closed_too: Annotated[bool, typer.Option("--all", help="Replayed and discarded ones too.")] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Show what is set aside, and what its absence does."""
    from ebbline.evaluation.gates import review
    from ebbline.evaluation.gates.quarantine import describe

    listed = review.list_quarantines(open_context(config), closed_too)
    if as_json:
        return print_json(listed)
    for entry in listed:
        state = "OVERDUE" if entry["overdue"] else entry["status"]
        if state == "open":
            state = f"review by {words.moment(entry['review_by'])}"
        say(
            f"{entry['id']}: {words.count(entry['rows'], 'row')} of "
            f"{entry['dataset']} {entry['snapshot']} for {entry['consumer']} ({state})",
            hanging="   ",
            bold=True,
        )
        say(f"At the gate: {describe(entry['figures'])}.", indent="   ")
        command(entry["location"], "   ")
    return None if listed else say("Nothing is in quarantine.")


@quarantine.command()
def replay(
    number: QuarantineId,
    output: Annotated[Path, typer.Option(help="A new Parquet file, for your pipeline to load.")],
    everything: Annotated[
        bool, typer.Option("--all", help="Also the rows that still fail, to be mended elsewhere.")
    ] = False,
    author: Author = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Check the rows again, and write out those that now pass."""
    from ebbline.evaluation.gates import review

    released, left = review.replay(open_context(config), number, output, author_of(author), everything)
    wrote = f"Wrote {words.count(released, 'row')} to {output}" if released else "No row passes yet"
    if as_json:
        return print_json({"replayed": released, "still_quarantined": left})
    return say(f"{wrote}; {left:,} stay in quarantine.")


@quarantine.command()
def discard(
    number: QuarantineId,
    reason: ReasonOption,
    author: Author = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Give the rows up."""
    from ebbline.evaluation.gates import review

    rows = review.discard(open_context(config), number, author_of(author), reason)
    print_json({"discarded": rows}) if as_json else say(f"Discarded {words.count(rows, 'row')}.")
