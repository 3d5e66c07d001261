"""`backtest`, of a file of series, of a configured check, or of everything."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ebbline.app.cli import options
from ebbline.app.cli.options import AsJson
from ebbline.app.cli.terminal import print_json, progress, say
from ebbline.common import words
from ebbline.common.projections import Json

SHOWN_SERIES, SHOWN_CAUSES = 10, 3
A_YEAR = timedelta(days=365)
app = typer.Typer()


def _column(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Columns")


@app.command()
def backtest(
    file: Annotated[
        Path | None, typer.Argument(help="Columns: timestamp, value, and optionally series and country.")
    ] = None,
    check: Annotated[
        str | None, typer.Option(metavar="DATASET.CHECK", help="Replay this check, in place of a file.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Replay every dataset, and show the alerts that would have been sent.")
    ] = False,
    since: Annotated[timedelta | None, options.span_option("With --all, how far back. Default: 365d.")] = None,
    html: Annotated[Path | None, typer.Option(help="With --all, write a page with a chart for each alert.")] = None,
    output: Annotated[Path | None, typer.Option(help="Write a CSV row for each input row.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Write a chart (.png, .svg or .pdf).")] = None,
    min_effect: Annotated[
        list[str] | None, typer.Option(help="Such as 30% or 500; twice for both. Default: 15%.")
    ] = None,
    direction: Annotated[Literal["both", "down", "up"], typer.Option(help="Which changes fail.")] = "both",
    period: Annotated[
        Literal["5m", "10m", "15m", "30m", "hour", "day", "week", "month", "quarter"] | None,
        typer.Option(help="Default: from the timestamps."),
    ] = None,
    holidays: Annotated[str | None, typer.Option(help="A country code, for series that have none.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Where days begin. Default: times as written.")] = None,
    as_json: AsJson = False,
    timestamp_column: Annotated[str, _column("The time of each value.")] = "timestamp",
    value_column: Annotated[str, _column("The metric.")] = "value",
    series_column: Annotated[str | None, _column("Default: series, if there is one.")] = None,
    country_column: Annotated[str | None, _column("Default: country, if there is one.")] = None,
    delimiter: options.Delimiter = None,
    decimal: options.DecimalMark = None,
    date_format: options.DateFormat = None,
    header_row: options.HeaderRow = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    as_of: options.AsOf = None,
    config: options.ConfigPath = None,
) -> None:
    """Replay a file of series, a configured check or every dataset, and see what it would catch."""
    from ebbline.evaluation.backtest import reading, replaying, summary

    if sum(map(bool, (file, check, everything))) != 1:
        raise typer.BadParameter("give a FILE of series, or --check DATASET.CHECK, or --all")
    if not everything and (since is not None or html):
        raise typer.BadParameter("--since and --html go with --all")
    if everything and (output or plot):
        raise typer.BadParameter("--output and --plot go with a FILE or --check; --all has --json and --html")
    if not file and (min_effect or period or holidays or timezone or direction != "both"):
        raise typer.BadParameter("a check is replayed with its own settings; change them in the config")
    read_options = options.read_options(delimiter, decimal, date_format, header_row, sheet, encoding)
    columns = reading.InputColumns(timestamp_column, value_column, series_column, country_column)
    if not file and (read_options.model_fields_set or columns != reading.InputColumns()):
        raise typer.BadParameter("the options for columns and for reading go with a FILE")
    if file and as_of:
        raise typer.BadParameter("--as-of goes with --check or --all; a FILE is replayed whole")
    if everything:
        _replay_all(config, as_of, A_YEAR if since is None else since, html, as_json)
        return
    try:
        settings = replaying.BacktestSettings.of(period, holidays, timezone, min_effect or [], direction)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None

    with progress("Replaying"):
        if file:
            with replaying.workers_for(file) as pool:
                series = reading.read_file(file, columns, read_options, timezone)
                judged, wall = replaying.replay(series, settings, pool), series.wall
        else:
            from ebbline.evaluation.backtest.configured import replay_check

            context = options.open_context(config)
            judged, wall = replay_check(context, check or "", options.time_or_now(as_of, context))
        if output:
            options.refuse_overwrite(output, *([file] if file else options.dataset_files(context.config)))
            summary.write_csv(judged, output)
        summaries = summary.summarise(judged, wall) if as_json or plot or not output else []
        if plot:
            from ebbline.evaluation.backtest.plot import plot as draw

            draw(judged, wall, [entry["series"] for entry in summaries], plot)

    if as_json:
        print_json({"series": summaries})
        return
    alarms = int((judged["state"] == "fail").sum())
    closing = f"{words.count(alarms, 'alarm')} in {words.count(len(judged), 'period')}."
    if not output:
        for entry in summaries[:SHOWN_SERIES]:
            _print_series(entry)
        if len(summaries) > SHOWN_SERIES:
            weak = sum(entry["can_hardly_fire"] for entry in summaries)
            closing += f" {SHOWN_SERIES} of {len(summaries):,} series are shown; {weak:,} can hardly fire."
    if written := [str(path) for path in (output, plot) if path]:
        closing += f" Wrote {' and '.join(written)}."
    say(closing, bold=True)


def _replay_all(path: Path | None, as_of: datetime | None, span: timedelta, html: Path | None, as_json: bool) -> None:
    from ebbline.app import replays
    from ebbline.config import loader
    from ebbline.service.replay import replay_all
    from ebbline.store.context import wall_clock

    config = loader.load(path)
    if html:
        options.refuse_overwrite(html, loader.locate(path), *options.dataset_files(config))
        html.write_text("")  # A path that cannot be written should not cost a whole replay.
    now = options.in_zone(as_of, config) or wall_clock()
    with progress("Replaying", without_terminal=True) as advance, replay_all(config, now, span, advance) as replay:
        if html:
            html.write_text(replays.as_page(replay), encoding="utf-8")
    if as_json:
        print_json(replays.as_data(replay))
        return
    for alert in replay.alerts:
        say(f"{alert.period}  [{alert.severity.upper()}] {alert.summary}", hanging="  ", tone=alert.severity)
        others = [cause["message"] for cause in alert.causes if cause["message"] not in alert.summary]
        for message in others[:SHOWN_CAUSES]:
            say(message, indent="  ", hanging="    ")
    for line in replays.not_replayed_lines(replay):
        say(f"Not replayed: {line}", hanging="  ")
    say(f"{replays.headline(replay)}{f' Wrote {html}.' if html else ''}", bold=True)


def _print_series(entry: Json) -> None:
    alarms = f"{words.count(entry['alarms'], 'alarm')} in {words.count(entry['periods'], 'period')}"
    say(f"{entry['series']}: {alarms}, {entry['unknown']:,} unknown", bold=True)
    for alarm in entry["latest_alarms"]:
        cause = alarm["reason_code"].replace("_", " ")
        value = "no value" if alarm["value"] is None else words.number(alarm["value"])
        expected = "" if alarm["expected"] is None else f", expected about {words.about(alarm['expected'])}"
        say(f"{alarm['timestamp']}  {value}{expected} ({cause})", indent="  ")
    if entry["level_changes"]:
        moved = f"The baseline moved to a new level {words.count(entry['level_changes'], 'time')}."
        say(f"{moved} Where that halves or doubles it, `run` waits for the verdict `new-normal`.", indent="  ")
    drops = [
        f"{day.title()} {'none' if drop >= 1 else f'{drop:.0%}'}"
        for day, drop in entry["smallest_drop"].items()
        if drop is not None
    ]
    if drops:
        say(f"Smallest drop it would catch:\n{', '.join(drops)}.", indent="  ")
    if entry["can_hardly_fire"]:
        warning = "This check can hardly fire: the series is too small or too noisy. Try a longer period."
        say(warning, indent="  ", tone="warn")
    say()
