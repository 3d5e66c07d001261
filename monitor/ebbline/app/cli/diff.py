"""`diff` shows what a change would do to the data."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebbline.app.cli import options
from ebbline.app.cli.options import AsJson, ConfigPath, time_option
from ebbline.app.cli.terminal import print_json, print_stderr, print_table, progress, say
from ebbline.common.errors import EbblineError

if TYPE_CHECKING:
    from ebbline.config.model import Config
    from ebbline.evaluation.diff.report import DiffReport
    from ebbline.store.context import Context

DIFFERENT = 2  # the exit code
EXAMPLES = 3  # on a terminal, unless another number is asked for
SIDE = "A file, SOURCE:TABLE, a dataset, or a dbt manifest."
app = typer.Typer()


@app.command()
def diff(
    base: Annotated[str, typer.Argument(help=SIDE)],
    head: Annotated[str, typer.Argument(help="The same, after the change.")],
    key: Annotated[list[str] | None, typer.Option(help="Its columns, with commas. Default: one is found.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="Columns whose values are not compared.")] = None,
    where: Annotated[str | None, typer.Option(help="Compare only the rows that meet this SQL.")] = None,
    period: Annotated[
        str | None, typer.Option(help="Such as 2026-03-01, 2026-03-01..2026-03-07 or 2026-03-01..")
    ] = None,
    time: Annotated[str | None, typer.Option(help="The column that dates a row. Default: the first time.")] = None,
    source: Annotated[str | None, typer.Option(help="Where the manifests' tables are. Default: it is found.")] = None,
    examples: Annotated[
        int | None, typer.Option(min=0, max=1000, help="Rows to show. Default: 3, and none in JSON or Markdown.")
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a comment for a pull request.")] = False,
    accept: Annotated[bool, typer.Option("--accept", help="Record the head's SQL as reviewed.")] = False,
    author: Annotated[str, typer.Option(help="Who accepts. Default: the login name.", show_default=False)] = "",
    as_of: Annotated[datetime | None, time_option("When the checks are tried. Default: at their last run.")] = None,
    delimiter: options.Delimiter = None,
    decimal: options.DecimalMark = None,
    date_format: options.DateFormat = None,
    header_row: options.HeaderRow = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Compare two files, tables or dbt manifests. It exits 0 for the same, and 2 for different."""
    from ebbline.evaluation.diff.narrowing import Narrowing
    from ebbline.evaluation.diff.request import DiffRequest
    from ebbline.evaluation.diff.running import run_diff

    if as_json and markdown:
        raise typer.BadParameter("give one of --json and --markdown")
    loaded, context, is_broken = _config_and_store(
        config, needs_none=all(Path(side).is_file() for side in (base, head))
    )
    shown = 0 if is_broken else EXAMPLES * (not (as_json or markdown)) if examples is None else examples
    with progress("Comparing") as advance:
        request = DiffRequest(
            base=base,
            head=head,
            now=datetime.now(UTC),
            key=_names(key),
            ignore=_names(ignore),
            narrowing=Narrowing(where, period, time),
            examples=shown,
            source=source,
            read=options.read_options(delimiter, decimal, date_format, header_row, sheet, encoding),
            as_of=options.in_zone(as_of, loaded) if loaded else None,
            accepted_by=options.or_login_name(author) if accept else None,
            config=loaded,
            context=context,
            progress=advance,
        )
        report = run_diff(request)
    if as_json:
        print_json(report)
    elif markdown:
        from ebbline.app.diffs.markdown import as_markdown

        typer.echo(as_markdown(report))
    else:
        _print_report(report)
    if not report["same"]:
        raise typer.Exit(DIFFERENT)


def _names(given: list[str] | None) -> list[str]:
    return [name.strip() for names in given or () for name in names.split(",")]


def _config_and_store(path: Path | None, needs_none: bool) -> tuple["Config | None", "Context | None", bool]:
    """Return the config and its store, as far as they exist, and whether there is a config that cannot be used."""
    if not (path or os.environ.get("EBBLINE_CONFIG") or Path("ebbline.yml").exists()):
        return None, None, False
    from ebbline.config import loader
    from ebbline.store.connection import has_store
    from ebbline.store.context import Context

    try:
        config = loader.load(path)
        context = Context.open(config) if has_store(config.home) else None
    except EbblineError as error:
        if path or not needs_none:
            raise
        print_stderr([f"warning: the config is left out, and no rows are shown, since it may redact some. {error}"])
        return None, None, True
    return context.config if context else config, context, False


def _print_report(report: "DiffReport") -> None:
    from ebbline.app.diffs import wording

    for table in report["tables"]:
        tone = {"same": "pass", "not_built": "unknown", "failed": "unknown"}.get(table["status"], "warn")
        say(f"{table['dataset']}: {wording.headline(table)}", hanging="  ", tone=tone, bold=True)
        if rows := wording.column_rows(table):
            width = len(wording.COLUMN_HEADINGS) if any(row[2] for row in rows) else 2
            print_table(wording.COLUMN_HEADINGS[:width], [row[:width] for row in rows])
        for heading, text in wording.facts(table):
            say(f"{heading}: {text}", hanging="  ", tone="fail" if heading == "Would fail" else "")
        for example in table.get("examples", ()):
            say(wording.example_line(example), indent="  ", hanging="      ")
        if len(report["tables"]) > 1:
            say()
    for note in report["notes"]:
        say(note)
    if len(report["tables"]) > 1:
        say(wording.verdict(report), bold=True)
