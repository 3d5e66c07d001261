"""The commands of the first minutes."""

import shlex
from collections import defaultdict
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ebbline.app.cli import options
from ebbline.app.cli.options import ConfigPath
from ebbline.app.cli.terminal import command, print_report, progress, say
from ebbline.common import words
from ebbline.common.errors import EbblineError

if TYPE_CHECKING:
    from ebbline.app.onboarding.writing import Proposal

SHOWN_ALARMS = 5
app = typer.Typer()


@app.command()
def demo() -> None:
    """Build a sample shop in this folder, run it through faults, and tell the story."""
    from ebbline.app.onboarding.demo import Demo, Heading, Quoted
    from ebbline.store.context import wall_clock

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
    source: Annotated[
        str, typer.Argument(help="A file, a pattern of files, a database's URL, or a dbt project.")
    ] = ".",
    table: Annotated[list[str] | None, typer.Option(help="Only this table; may be repeated.")] = None,
    schema: Annotated[str | None, typer.Option(help="The database's schema.")] = None,
    time: Annotated[str | None, typer.Option(help="The time column. Default: the likeliest.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Where days begin. Default: UTC.")] = None,
    holidays: Annotated[str | None, typer.Option(help="A country code, such as US.")] = None,
    expand: Annotated[
        bool, typer.Option("--expand", help="Write every table and check, in place of `discover`.")
    ] = False,
    add: Annotated[bool, typer.Option("--add", help="Add to an existing config.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing config.")] = False,
    config: ConfigPath = None,
    delimiter: options.Delimiter = None,
    decimal: options.DecimalMark = None,
    date_format: options.DateFormat = None,
    header_row: options.HeaderRow = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
) -> None:
    """Inspect a file, a database or a dbt project, and write a config that watches it."""
    from pydantic import ValidationError

    from ebbline.app.onboarding.init import Request
    from ebbline.app.onboarding.init import init as propose
    from ebbline.app.onboarding.writing import ConfigDraft
    from ebbline.config import loader
    from ebbline.store.context import wall_clock

    target = loader.locate(config)
    if add and (force or target.is_dir()):
        raise typer.BadParameter("--add takes one config file, and no --force")
    if target.exists() and not (add or force):
        raise EbblineError(f"{target} exists. Add to it with --add, or replace it with --force.")
    draft = ConfigDraft(target, *loader.read_texts(target).values()) if add and target.exists() else ConfigDraft(target)
    reading = options.read_options(delimiter, decimal, date_format, header_row, sheet, encoding)
    given = {"time": time, "timezone": timezone, "holidays": holidays, "read": reading.model_dump(exclude_unset=True)}
    settings = {key: value for key, value in given.items() if value}
    try:
        with progress("Profiling"):
            outcome = propose(Request(source, settings, table or [], schema, expand), draft, wall_clock())
    except ValidationError as error:
        raise typer.BadParameter(error.errors()[0]["msg"].removeprefix("Value error, ")) from None

    runs = defaultdict(list)
    for proposal in outcome.proposals:
        _print_proposal(proposal)
        runs[proposal.as_of].append(proposal.name)
    then = "The data ends in the past, so run it as of then" if any(runs) else "Next"
    say("\n".join(["", *outcome.notes, f"Wrote {target}. {then}:"]))
    if outcome.variable:
        command(f"export {outcome.variable}='the URL that you gave'")
    if outcome.dbt_target:
        dbt = ["ebbline", "dbt", outcome.dbt_target, *(["--config", str(config)] if config else [])]
        command(f"{shlex.join(dbt)}    # after each `dbt build` or `dbt source freshness`")
    for as_of, names in runs.items():
        flags = ["--as-of", f"{as_of.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"] if as_of else []
        flags += ["--config", str(config)] if config else []
        command(shlex.join(["ebbline", "run", *(names if len(runs) > 1 or (add and as_of) else []), *flags]))


def _print_proposal(proposal: "Proposal") -> None:
    found, alarms = proposal.standard, sorted(proposal.past_alarms)
    timing = found.timing
    timed = f"by {timing.period} of {timing.time}" if timing.time else "as a whole, having no time column"
    checks = words.count(len(found.checks) - len(proposal.failing), "check")
    say(f"{proposal.name}: {words.count(found.rows, 'row')}, {checks}, judged {timed}", hanging="  ", bold=True)
    for line in found.notes:
        say(line, indent="  ", hanging="    ")
    for name, why in proposal.failing.items():
        advice = "If that is a real fault, take the check out of its comment to be alerted."
        say(f"{name} does not pass now, and is left off: {why} {advice}", indent="  ", hanging="    ", tone="warn")
    if "min" not in found.checks["rows"] and proposal.replayed:
        periods = f"{len(dict(alarms))} of {words.count(proposal.replayed, timing.period)}"
        say(f"Its learned checks would have alerted in {periods}{':' if alarms else '.'}", indent="  ")
    for period, message in alarms[-SHOWN_ALARMS:]:
        say(f"{period}: {message}", indent="    ", hanging="      ")
