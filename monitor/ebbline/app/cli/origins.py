"""`changes` lists what has changed in how tables are made. `lineage` shows what a table or a column is made from."""

from datetime import datetime
from typing import Annotated

import typer

from ebbline.app.cli.options import AsJson, Author, ConfigPath, NoteOption, in_zone, open_context, time_option
from ebbline.app.cli.terminal import print_code, print_json, say
from ebbline.common import words
from ebbline.common.projections import Json

app = typer.Typer()


@app.command()
def changes(
    dataset: Annotated[str | None, typer.Argument(help="Default: all, without their diffs.")] = None,
    add: Annotated[str | None, typer.Option(metavar="DATASET", help="Record a deploy of anything but SQL.")] = None,
    note: NoteOption = None,
    at: Annotated[datetime | None, time_option("When that was deployed. Default: now.", "--at", "--as-of")] = None,
    author: Author = "",
    limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 50,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """List the changes of SQL and of columns, and the deploys that were recorded, the newest first."""
    from ebbline.app.datasets.changes import add_event, list_changes

    if bool(add) != bool(note) or (add and dataset) or (at and not add):
        raise typer.BadParameter("to record a deploy, give --add DATASET and --note TEXT")
    context = open_context(config)
    if add:
        event = add_event(context, add, note or "", author, in_zone(at, context.config))
        print_json(event) if as_json else say(f"Recorded. An alert that begins in {add} soon after will name it.")
        return
    page = list_changes(context, dataset, limit)
    if as_json:
        print_json(page.rows)
        return
    for change in page.rows:
        _print_change(change, with_diff=bool(dataset))
    if not page.rows:
        say("No change is on record.")
    elif page.total > len(page.rows):
        say(f"And {page.total - len(page.rows):,} earlier. See --limit.")


def _print_change(change: Json, with_diff: bool) -> None:
    tags = [change["kind"], *filter(None, [change["author"], change["accepted"] and "accepted"])]
    say(f"{words.moment(change['at'])}  {change['dataset']} ({', '.join(tags)})", bold=True)
    say(change["summary"], indent="  ")
    if with_diff and change["diff"]:
        print_code(change["diff"])


@app.command()
def lineage(
    target: Annotated[str, typer.Argument(metavar="DATASET[.COLUMN]")],
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Show what a dataset or a column is made from, and what it reaches, as of the last run."""
    from ebbline.app.datasets.lineage import lineage_of

    found = lineage_of(open_context(config), target)
    if as_json:
        print_json(found)
        return
    for heading, key in (("is made from", "made_from"), ("reaches", "reaches")):
        say(f"{target} {heading}{':' if found[key] else ' no other dataset that is known.'}", bold=True)
        for entry in found[key]:
            say(_describe(entry, of_column=bool(found["column"])), indent="  ", hanging="    ")
    if found["exposures"]:
        say(f"Exposures: {', '.join(found['exposures'])}")


def _describe(entry: Json, of_column: bool) -> str:
    parts = [", ".join(entry["columns"])] if entry["columns"] else []
    if not entry["followed"]:
        parts = ["any column, since there is no SQL that can be followed"]
    elif entry["columns"] is None and of_column:
        parts = ["every column"]
    if entry.get("keys"):
        parts.append(f"rows by {', '.join(entry['keys'])}")
    return f"{entry['dataset']}: {'; '.join(parts)}" if parts else str(entry["dataset"])
