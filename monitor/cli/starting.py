"""The commands of the first minutes."""

import shlex
from collections import defaultdict
from datetime import UTC
from pathlib import Path
from typing import Annotated

import typer

from monitor import words
from monitor.cli import options
from monitor.cli.options import ConfigPath
from monitor.cli.terminal import command, print_report, progress, say
from monitor.errors import EbblineError

SHOWN_ALARMS = 5
app = typer.Typer()


@app.command()
def demo() -> None:
    """Build a sample shop in this folder, run it through faults, and tell the story."""
    from monitor.context import wall_clock
    from monitor.onboarding.demo import Demo, Heading, Quoted

    for part in Demo(Path.cwd(), wall_clock()).story():
        if not isinstance(part, str):
            print_report(part)
        elif isinstance(part, Quoted):
            say(part, indent="  | ", hanging="  |   ")
        else:
            say(f"\n{part}" if isinstance(part, Heading) else part, bold=isinstance(part, Heading))
    say("\nThe config and the store stay in this folder. Try:", bold=True)
    for example in ("status", "incidents", "report coverage", "serve"):
        command(f"ebbline {example}")


@app.command()
def init(
    source: Annotated[str, typer.Argument(help="A file, a pattern of files, or a database's URL.")],
    table: Annotated[list[str] | None, typer.Option(help="Only this table; may be repeated.")] = None,
    schema: Annotated[str | None, typer.Option(help="The database's schema.")] = None,
    time: Annotated[str | None, typer.Option(help="The time column. Default: the likeliest.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Where days begin. Default: UTC.")] = None,
    holidays: Annotated[str | None, typer.Option(help="A country code, such as US.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing config.")] = False,
    config: ConfigPath = None,
    delimiter: options.Delimiter = None,
    decimal: options.DecimalMark = None,
    date_format: options.DateFormat = None,
    header_row: options.HeaderRow = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
) -> None:
    """Inspect a file or a database, and write a config of proposed checks."""
    from pydantic import ValidationError

    from monitor.config import loader
    from monitor.context import wall_clock
    from monitor.onboarding.init import init as propose

    if (target := loader.locate(config)).exists() and not force:
        raise EbblineError(f"{target} exists. Name another with --config, or replace it with --force.")
    reading = options.read_options(delimiter, decimal, date_format, header_row, sheet, encoding).model_dump(
        exclude_unset=True
    )
    settings = {"time": time, "timezone": timezone, "holidays": holidays, "read": reading}
    try:
        with progress("Profiling"):
            proposals, notes = propose(
                source, target, {k: v for k, v in settings.items() if v}, table or [], schema, wall_clock()
            )
    except ValidationError as error:
        raise typer.BadParameter(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    runs = defaultdict(list)
    for proposal in proposals:
        found, alarms = proposal.profile, proposal.past_alarms
        timed = f"by {found.period} of {found.time}" if found.time else "as a whole, having no time column"
        checks = words.count(len(found.checks) - len(proposal.failing), "check")
        say(f"{proposal.name}: {words.count(found.rows, 'row')}, {checks}, judged {timed}", hanging="  ", bold=True)
        for line in [*found.notes, *(f"Left off: {name}. {why}" for name, why in proposal.failing.items())]:
            say(line, indent="  ", hanging="    ")
        if "min" not in found.checks["rows"]:
            say(
                f"Its row count would have alerted in {len(alarms)} of "
                f"{words.count(proposal.replayed, found.period)}{':' if alarms else '.'}",
                indent="  ",
            )
        for line in alarms[-SHOWN_ALARMS:]:
            say(line, indent="    ", hanging="      ")
        runs[proposal.as_of].append(proposal.name)
    say(
        "\n".join(
            [
                "",
                *notes,
                f"Wrote {target}. {'The data ends in the past, so run it as of then' if any(runs) else 'Next'}:",
            ]
        )
    )
    for as_of, names in runs.items():
        flags = [
            *(["--as-of", f"{as_of.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"] if as_of else []),
            *(["--config", str(config)] if config else []),
        ]
        command(shlex.join(["ebbline", "run", *(names if len(runs) > 1 else []), *flags]))
