"""The commands that judge data, and those that read the outcome."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebbline.app.cli import options
from ebbline.app.cli.options import AsJson, AsOf, Author, ConfigPath, author_of, in_zone, open_context
from ebbline.app.cli.terminal import print_json, progress, say
from ebbline.common import words
from ebbline.common.views import pick

if TYPE_CHECKING:
    from ebbline.service.runs import Run
    from ebbline.store.context import Context

HOLD = 2
UNSENT = "channel event status error"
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
        done = runs.run(context, datasets or (), in_zone(as_of, context, datasets), advance)
    loaded = context.config
    _finish(context, done, [*loaded.graph.warnings, *source_warnings(loaded), *replacement_warnings(loaded)], as_json)


@app.command()
def dbt(
    target: Annotated[Path, typer.Argument(help="dbt's target folder.")] = Path("target"),
    as_of: AsOf = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Take dbt's tests, builds and source freshness as results, route them, and deliver what is due."""
    from ebbline.service.dbt import take_results

    context, notes = open_context(config), list[str]()
    done = take_results(context, target.parent if target.is_file() else target, in_zone(as_of, context), notes)
    _finish(context, done, notes, as_json)


def _finish(context: "Context", done: "Run", warnings: list[str], as_json: bool) -> None:
    from ebbline.app.cli.views import notice_lines, print_earlier, print_results, undelivered_lines

    for line in dict.fromkeys(warnings):
        typer.echo(f"warning: {line}", err=True)
    if as_json:
        undelivered = [pick(row, UNSENT) for row in done.notices.undelivered]
        print_json(
            {
                "results": done.results,
                "earlier": done.earlier,
                "sent": len(done.notices.sent),
                "undelivered": undelivered,
            }
        )
        for line in undelivered_lines(done.notices.stuck):
            typer.echo(line, err=True)
    else:
        print_earlier(done.earlier)
        print_results(done.results)
        for name, consumer in done.awaiting_gate:
            say(f"{name} passes now. Its incidents for {consumer} stay open until a gate publishes a new snapshot.")
        say("\n".join(notice_lines(done.notices, context.config)))
    raise typer.Exit(HOLD if any(result.holds for result in done.results) else 0)


@app.command()
def status(
    datasets: DatasetsArgument = None, as_of: AsOf = None, as_json: AsJson = False, config: ConfigPath = None
) -> None:
    """Show each check's newest result, without measuring."""
    from ebbline.alerting.incidents.listing import list_incidents
    from ebbline.app.cli.views import print_results, undelivered_lines
    from ebbline.app.datasets.status import current_results, unrepaired
    from ebbline.store.alerts import unsent
    from ebbline.store.timestamps import CONFIG_REFUSED, read_timestamps

    context = open_context(config)
    names = [name for name in datasets or context.config.datasets if context.config.dataset(name)]
    with context.store.read() as db:
        results = current_results(db, context.config, names, in_zone(as_of, context, names) or context.clock())
        stuck, refused = unsent(db), read_timestamps(db).get(CONFIG_REFUSED)
        bad = unrepaired(db, context.config, names)
    unresolved = len(list_incidents(context))
    if as_json:
        listed = [pick(row, UNSENT) for row in stuck]
        return print_json(
            {"results": results, "open_incidents": unresolved, "unrepaired_checks": bad, "undelivered": listed}
        )
    print_results(results)
    for entry in bad:
        numbers = words.listing(map(str, entry.incidents))
        say(
            f"Still bad: {words.listing(entry.periods)} of {entry.dataset}.{entry.check} (incident {numbers}).",
            tone="warn",
        )
    say(f"{words.count(unresolved, 'open incident')}{'; see `ebbline incidents`' if unresolved else ''}.")
    for line in undelivered_lines(stuck) + ([f"The service refused the config: {refused.note}"] if refused else []):
        say(line, tone="fail")
    return None


@app.command()
def push(
    file: Annotated[
        Path, typer.Argument(help="Columns: dataset, check, timestamp, value, and any that a check slices by.")
    ],
    dataset: Annotated[str | None, typer.Option(help="For a file with no dataset column.")] = None,
    check: Annotated[str | None, typer.Option(help="For a file with no check column.")] = None,
    author: Author = None,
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
    stored = store_pushes(context, read_pushes(context.config, file, reading, dataset, check), author_of(author))
    if as_json:
        return print_json({"stored": stored})
    return say(f"Stored {words.count(stored, 'value')}. `ebbline run`, or the running service, judges them.")
