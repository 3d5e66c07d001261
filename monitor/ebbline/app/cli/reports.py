"""The commands that report on the checks: as they are, and as an edited config would make them."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

import typer

from ebbline.app.cli.options import AsJson, AsOf, ConfigPath, in_zone, open_context, span_option
from ebbline.app.cli.terminal import print_json, print_report, say

app = typer.Typer()


@app.command()
def report(
    name: Annotated[
        Literal["noise", "budget", "coverage", "slo", "cost"],
        typer.Argument(help="noise, budget, coverage, slo or cost."),
    ],
    since: Annotated[timedelta | None, span_option("For noise: only incidents this recent, such as 30d.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the main table as CSV.")] = False,
    table: Annotated[str | None, typer.Option(help="With --csv: another table, by its key in --json, or all.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write one self-contained HTML file.")] = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Precision and recommendations, the alarm budget, blind spots, objectives, or the cost of scans."""
    from ebbline.service.reports import formats
    from ebbline.service.reports.report import Window

    if as_csv and as_json:
        raise typer.BadParameter("give --csv or --json, not both")
    if table and not as_csv:
        raise typer.BadParameter("--table is for --csv")
    if since and name != "noise":
        raise typer.BadParameter("--since is for noise")
    context = open_context(config)
    until = in_zone(as_of, context.config)
    now = until or context.clock()
    built = formats.build(name, context, now, Window(now - since if since else None, until))
    if html:
        from ebbline.app.web.templating import report_file

        html.write_text(report_file(built, now), encoding="utf-8")
    if as_csv:
        typer.echo(formats.as_csv(built, table), nl=False)
    elif as_json:
        print_json(formats.as_data(built))
    elif html:
        say(f"Wrote {html}.")
    else:
        print_report(built)


@app.command()
def preview(
    edited: Annotated[Path, typer.Argument(help="The edited config.")],
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Replay an edited config on stored history and past verdicts, before it is applied."""
    from ebbline.config import loader
    from ebbline.service.reports import formats
    from ebbline.service.reports.preview import preview_report

    context = open_context(config)
    changed = loader.parse(loader.read_texts(edited), context.config.home)
    changed = loader.with_discovered(changed, context.config.discovered)
    with context.store.read() as db:
        built = preview_report(db, context.config, changed, context.clock())
    print_json(formats.as_data(built)) if as_json else print_report(built)
