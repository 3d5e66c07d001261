"""The commands of gates and publications."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from ebbline.app.cli import options, views
from ebbline.app.cli.options import AsJson, AsOf, Author, ConfigPath, ConsumerOption, ReasonOption, open_context
from ebbline.app.cli.terminal import print_code, print_json, print_stderr, progress, say
from ebbline.common import words
from ebbline.common.errors import EbblineError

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
    author: Author = "",
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Judge a candidate for one consumer: publish (exit 0) or hold (exit 2)."""
    from ebbline.service import runs

    if file and table:
        raise typer.BadParameter("give --file or --table, not both")
    context = open_context(config)
    offer = runs.Offer(snapshot, file, table, period=period)
    as_of = options.in_zone(as_of, context.config, [dataset])
    with progress("Checking"):
        decision, dispatch = runs.gate(context, dataset, consumer, offer, as_of, author)
    if as_json:
        print_json(decision)
        print_stderr(views.undelivered_lines(dispatch.stuck))
    else:
        views.print_results(decision.results)
        # A cause that names a segment or some hours says more than the diagnosis does.
        is_located = any(cause["segment"] or cause["hours"] for result in decision.results for cause in result.causes)
        if decision.diagnosis and not is_located:
            say(decision.diagnosis["summary"])
        for note in decision.notes:
            say(note)
        views.print_dispatch(dispatch, context.config)
        outcome = f"{decision.decision.upper()} {snapshot} (quality {decision.quality}; {decision.id})"
        reads = f"reads {decision.published_snapshot}" if decision.published_snapshot else "has nothing to read"
        say(f"\n{outcome}. {consumer} {reads}.", tone=decision.decision, bold=True)
    raise typer.Exit(0 if decision.published else options.HOLD)


@app.command()
def published(
    dataset: str,
    consumer: ConsumerOption = "default",
    as_of: AsOf = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Show what a consumer should read: where it is, its age and its quality."""
    from ebbline.evaluation.gates.publications import read_publication

    context = open_context(config)
    publication = read_publication(context, dataset, consumer, options.time_or_now(as_of, context, [dataset]))
    if as_json:
        print_json(publication)
    else:
        age = words.duration(timedelta(seconds=round(publication.age_seconds)))
        stale = " (stale)" if publication.stale else ""
        complete = "not measured" if publication.completeness is None else words.percent(publication.completeness, 4)
        say(f"{consumer} reads {publication.snapshot} of {dataset} ({publication.period})", bold=True)
        print_code(publication.location)
        say(f"Age: {age}{stale}. Quality: {publication.quality}. Completeness: {complete}.")
        for note in publication.notes:
            say(note)
        if publication.held_snapshot:
            say(f"A later offer, {publication.held_snapshot}, is held.")
    if publication.intact is False:
        raise EbblineError(f"{publication.location} is no longer what was checked")


@app.command()
def override(
    dataset: str,
    snapshot: SnapshotOption,
    reason: ReasonOption,
    consumer: ConsumerOption = "default",
    author: Author = "",
    config: ConfigPath = None,
) -> None:
    """Publish one held snapshot, on your own authority."""
    from ebbline.evaluation.gates import publications

    number = publications.override(open_context(config), dataset, consumer, snapshot, author, reason)
    say(f"{consumer} now reads {snapshot} (gate-{number}). Its incidents stay open.")


@app.command()
def rollback(
    dataset: str,
    reason: ReasonOption,
    consumer: ConsumerOption = "default",
    author: Author = "",
    config: ConfigPath = None,
) -> None:
    """Move a consumer back to the previous publication."""
    from ebbline.evaluation.gates import publications

    snapshot = publications.rollback(open_context(config), dataset, consumer, author, reason)
    say(f"{consumer} reads {snapshot} again.")


@quarantine.command("list")
def list_quarantines(
    closed_too: Annotated[bool, typer.Option("--all", help="Replayed and discarded ones too.")] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Show what is set aside, and what its absence does."""
    from ebbline.evaluation.gates import quarantine_review
    from ebbline.evaluation.gates.quarantine import describe

    entries = quarantine_review.list_quarantines(open_context(config), closed_too)
    if as_json:
        print_json(entries)
        return
    if not entries:
        say("Nothing is in quarantine.")
    for entry in entries:
        state = "OVERDUE" if entry["overdue"] else entry["status"]
        if state == "open":
            state = f"review by {words.moment(entry['review_by'])}"
        rows = f"{words.count(entry['rows'], 'row')} of {entry['dataset']} {entry['snapshot']}"
        say(f"{entry['id']}: {rows} for {entry['consumer']} ({state})", hanging="   ", bold=True)
        say(f"At the gate: {describe(entry['figures'])}.", indent="   ")
        print_code(entry["location"], "   ")


@quarantine.command()
def replay(
    number: QuarantineId,
    output: Annotated[Path, typer.Option(help="A new Parquet file, for your pipeline to load.")],
    everything: Annotated[
        bool, typer.Option("--all", help="Also the rows that still fail, to be mended elsewhere.")
    ] = False,
    author: Author = "",
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Check the rows again, and write out those that now pass."""
    from ebbline.evaluation.gates import quarantine_review

    released, left = quarantine_review.replay(open_context(config), number, output, author, everything)
    wrote = f"Wrote {words.count(released, 'row')} to {output}" if released else "No row passes yet"
    if as_json:
        print_json({"replayed": released, "still_quarantined": left})
    else:
        say(f"{wrote}; {left:,} stay in quarantine.")


@quarantine.command()
def discard(
    number: QuarantineId,
    reason: ReasonOption,
    author: Author = "",
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Give the rows up."""
    from ebbline.evaluation.gates import quarantine_review

    rows = quarantine_review.discard(open_context(config), number, author, reason)
    print_json({"discarded": rows}) if as_json else say(f"Discarded {words.count(rows, 'row')}.")
