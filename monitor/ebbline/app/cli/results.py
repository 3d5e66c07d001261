"""The commands that judge data, and those that read the outcome."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebbline.app.cli import options, views
from ebbline.app.cli.options import HOLD, AsJson, AsOf, Author, ConfigPath, in_zone, open_context, time_or_now
from ebbline.app.cli.terminal import print_json, print_stderr, progress, say
from ebbline.common import words
from ebbline.common.projections import select_fields

if TYPE_CHECKING:
    from ebbline.config.model import Config
    from ebbline.service.runs import Run

UNDELIVERED_FIELDS = "channel event status error"
app = typer.Typer()
DatasetsArgument = Annotated[list[str] | None, typer.Argument(metavar="[DATASET]...", help="Default: all.")]


@app.command()
def run(
    datasets: DatasetsArgument = None, as_of: AsOf = None, as_json: AsJson = False, config: ConfigPath = None
) -> None:
    """Judge what has closed since the last run, route it, and deliver what is due."""
    from ebbline.config.references import replacement_warnings, source_warnings
    from ebbline.service import runs

    context = open_context(config)
    with progress("Measuring") as advance:
        outcome = runs.run(context, datasets or (), in_zone(as_of, context.config, datasets), advance)
    loaded = context.config
    _finish(outcome, loaded, [*loaded.graph.warnings, *source_warnings(loaded), *replacement_warnings(loaded)], as_json)


@app.command()
def dbt(
    target: Annotated[Path, typer.Argument(help="dbt's target folder.")] = Path("target"),
    as_of: AsOf = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Take dbt's tests, builds and source freshness as results, route them, and deliver what is due."""
    from ebbline.service.dbt import take_results

    context = open_context(config)
    warnings: list[str] = []
    folder = target.parent if target.is_file() else target
    outcome = take_results(context, folder, in_zone(as_of, context.config), warnings)
    _finish(outcome, context.config, warnings, as_json)


def _finish(outcome: "Run", config: "Config", warnings: list[str], as_json: bool) -> None:
    """Print a run's outcome, and exit with the code for a hold if any result calls for one."""
    print_stderr(dict.fromkeys(warnings), "warning: ")
    dispatch = outcome.notices
    if as_json:
        results = {"results": outcome.results, "earlier": outcome.earlier}
        undelivered = [select_fields(row, UNDELIVERED_FIELDS) for row in dispatch.undelivered]
        print_json({**results, "sent": len(dispatch.sent), "undelivered": undelivered})
        print_stderr(views.undelivered_lines(dispatch.stuck))
    else:
        views.print_earlier(outcome.earlier)
        views.print_results(outcome.results)
        for name, consumer in outcome.awaiting_gate:
            say(f"{name} passes now. Its incidents for {consumer} stay open until a gate publishes a new snapshot.")
        views.print_dispatch(dispatch, config)
    raise typer.Exit(HOLD if any(result.holds for result in outcome.results) else 0)


@app.command()
def status(
    datasets: DatasetsArgument = None, as_of: AsOf = None, as_json: AsJson = False, config: ConfigPath = None
) -> None:
    """Show each check's newest result, without measuring."""
    from ebbline.alerting.incidents.listing import list_incidents
    from ebbline.app.datasets.status import current_results, unrepaired_periods
    from ebbline.store.alerts import unsent
    from ebbline.store.timestamps import CONFIG_REFUSED, read_timestamps

    context = open_context(config)
    names = datasets or list(context.config.datasets)
    with context.store.read() as db:
        results = current_results(db, context.config, names, time_or_now(as_of, context, names))
        unrepaired = unrepaired_periods(db, context.config, names)
        stuck = unsent(db)
        refusal = read_timestamps(db).get(CONFIG_REFUSED)
    open_count = len(list_incidents(context))
    if as_json:
        incidents = {"open_incidents": open_count, "unrepaired_checks": unrepaired}
        print_json(
            {"results": results, **incidents, "undelivered": [select_fields(row, UNDELIVERED_FIELDS) for row in stuck]}
        )
        return
    views.print_results(results)
    for entry in unrepaired:
        periods, numbers = words.listing(entry.periods), words.listing(map(str, entry.incidents))
        say(f"Still bad: {periods} of {entry.dataset}.{entry.check} (incident {numbers}).", tone="warn")
    say(f"{words.count(open_count, 'open incident')}{'; see `ebbline incidents`' if open_count else ''}.")
    for line in views.undelivered_lines(stuck):
        say(line, tone="fail")
    if refusal:
        say(f"The service refused the config: {refusal.note}", tone="fail")


@app.command()
def push(
    file: Annotated[
        Path, typer.Argument(help="Columns: dataset, check, timestamp, value, and any that a check slices by.")
    ],
    dataset: Annotated[str | None, typer.Option(help="For a file with no dataset column.")] = None,
    check: Annotated[str | None, typer.Option(help="For a file with no check column.")] = None,
    author: Author = "",
    as_json: AsJson = False,
    config: ConfigPath = None,
    delimiter: options.Delimiter = None,
    decimal: options.DecimalMark = None,
    date_format: options.DateFormat = None,
    header_row: options.HeaderRow = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
) -> None:
    """Take metric values that were measured elsewhere."""
    from ebbline.app.datasets.pushes import read_pushes, store_pushes

    reading = options.read_options(delimiter, decimal, date_format, header_row, sheet, encoding)
    context = open_context(config)
    stored = store_pushes(context, read_pushes(context.config, file, reading, dataset, check), author)
    if as_json:
        print_json({"stored": stored})
    else:
        say(f"Stored {words.count(stored, 'value')}. `ebbline run`, or the running service, judges them.")
